"""The real servers on which some guides run. Each public method is a `setup` note."""

import json
import os
import re

from tests.cluster import PYTHON, Hosts, faulty_python
from tests.fakes.build import ROOT
from tests.fakes.machine import COMMAND, Machine
from tests.kubernetes import NODE, OK, PROBLEM, TOOLS, ApiServer, Pod
from tests.manual.simulated_site import install, named
from tests.netns import script
from tests.slurm import Cluster, slurm_on
from tests.support import until


class _Site:
    def __init__(self, netns):
        self._netns, self._folder = netns, netns.folder
        (self._folder / "bin").mkdir()
        (self._folder / "examples").symlink_to(ROOT / "examples")
        folders = (self._folder / "bin", os.path.dirname(COMMAND), netns.env["PATH"])
        self._path = ":".join(map(str, folders))

    def run(self, commands):
        done = self._netns.run("env", f"PATH={self._path}", "sh", "-ec", commands)
        return done.returncode, done.stdout


class SlurmSite(_Site):
    """Slurm is real. The nodes share one file system, so ssh, scp and the journal are simulated."""

    def __init__(self, page, netns, libraries):
        super().__init__(netns)
        self._cluster, folder = Cluster(netns, libraries), self._folder
        for name, machine in self._cluster.nodes.items():
            install(named(machine, name, page), machine.folder)
        (folder / "history").mkdir()
        on_node = f'[ -z "$SLURMD_NODENAME" ] || exec {self._cluster.program} "$@"'
        script(folder / "bin/preflight", f'{on_node}\nexec {COMMAND} "$@"')
        script(folder / "bin/ssh", 'export SLURMD_NODENAME=$1; shift; exec sh -c "$*"')
        script(folder / "bin/scp", 'cp "${1#*:}" "$2"')
        script(folder / "bin/journalctl", f'grep "^$SLURMD_NODENAME," {folder}/log | sort -u')

    def _moved(self, text):
        text = text.replace("/opt/preflight/", f"{self._folder}/")
        text = text.replace("/var/lib/preflight/", f"{self._folder}/history/")
        return text.replace("/etc/slurm/", f"{self._folder}/")

    def write(self, name, content):
        with open(self._moved(name), "a") as file:
            file.write(self._moved(content))

    def run(self, commands):
        code, output = super().run(self._moved(commands))
        return code, output.replace(f"{self._folder}/history/", "/var/lib/preflight/")

    def health_checks(self):
        """Do not wait for Slurm's interval."""
        for node in self._cluster.nodes:
            self._cluster.check(node)
        until(
            lambda: {state for state, _ in self._cluster.states().values()} <= {"idle", "drained"}
        )

    def repair(self):
        self._cluster.nodes["n2"].set("cuda:1", wrong="")


class NetworkSite(_Site):
    """Three hosts with the real torch and gloo, under a real Slurm."""

    def __init__(self, page, netns, libraries):
        super().__init__(netns)
        slurm_on(Hosts(netns, 3))
        self._python = self._folder / "bin/python"
        netns.env.update(PREFLIGHT_DEVICE="cpu")
        self.healthy_hosts()

    def healthy_hosts(self):
        script(self._python, f'exec {PYTHON} "$@"')

    def second_host_gives_wrong_sums(self):
        fault = '[ "$SLURMD_NODENAME" != h2 ] || export TORCH_FAULT=wrong'
        script(self._python, f'{fault}\nexec {faulty_python(self._folder)} "$@"')


class KubernetesSite(_Site):
    """The API server and Helm are real. With no kubelet, this class runs the pod's commands."""

    def __init__(self, page, netns, libraries):
        super().__init__(netns)
        self._path = f"{TOOLS}:{self._path}"
        self._server = ApiServer(netns)
        self._server.create("Node", NODE)
        machine = Machine(self._folder / "node", libraries).nvidia(2, sms=4)
        self._pod = Pod(named(machine, NODE, page), netns)

    def run(self, commands):
        if " logs daemonset/preflight" in commands:
            return 0, self._pod.log
        if inside := re.search(r" exec POD -- (.*)", commands):
            line = inside[1].replace("/preflight/", f"{self._pod.root}/")
            return super().run(f"exec 2>&1; {line}")
        return super().run(commands)

    def first_run(self):
        self._pod.check()
        status = {OK: "False", PROBLEM: "True"}[self._pod.condition()[0]]
        change = {"status": {"conditions": [{"type": "AcceleratorProblem", "status": status}]}}
        self._server.kubectl(
            "patch", "node", NODE, "--subresource=status", "-p", json.dumps(change)
        )

    def job_finds_a_fault(self):
        self._pod.machine.set("cuda:1", wrong="pf_add")
        assert self._pod.start_job("1").returncode == 5


SITES = {
    "docs/guides/slurm.md": SlurmSite,
    "docs/guides/network.md": NetworkSite,
    "docs/guides/kubernetes.md": KubernetesSite,
}
