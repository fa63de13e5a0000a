"""A real Slurm in a test's own namespaces."""

import shutil

from tests.cluster import BRIDGE
from tests.fakes.build import ROOT
from tests.fakes.machine import GIB, Machine
from tests.netns import preflight_on, script
from tests.support import need, until

CONF = """
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthInfo=socket=/run/socket
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
StateSaveLocation=/run/state
SlurmdSpoolDir=/run/spool-%n
SlurmdPidFile=/run/%n.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
ReturnToService=2
GresTypes=gpu
NodeName=n[1-3] NodeHostname=localhost NodeAddr=127.0.0.1 Port=[17001-17003] CPUs=2 Gres=gpu:2
PartitionName=p Nodes=ALL Default=YES State=UP
"""


def start_controller(netns):
    need("logger", "slurmctld", "slurmd", "munged", "srun")
    netns.run("mungekey", "-ck", "/run/key")
    files = (
        f"--{name}=/run/{name.partition('-')[0]}"
        for name in ("key-file", "socket", "pid-file", "seed-file")
    )
    netns.serve("munged", "-F", "--force", *files)
    until(lambda: netns.run("munge", "-n", "-S", "/run/socket").returncode == 0)
    netns.serve("slurmctld", "-D")
    netns.wait_for_port(6817)


class Cluster:
    """n1 is healthy, n2 has a device that miscomputes, and n3's are both in use."""

    def __init__(self, netns, libraries, hook="", settings=()):
        self.run, self.folder = netns.run, (folder := netns.folder)
        self.nodes = {f"n{i}": Machine(folder / f"n{i}", libraries).nvidia(2) for i in (1, 2, 3)}
        self.nodes["n2"].set("cuda:1", wrong="pf_add")
        self.nodes["n3"].set("cuda", hidden=70 * GIB)
        for machine in self.nodes.values():
            preflight_on(machine)
        self.program = script(
            folder / "preflight", f'exec {folder}/$SLURMD_NODENAME/preflight "$@"'
        )
        self.hook = shutil.copy(ROOT / "examples/slurm-hook.sh", folder)
        conf = netns.env["SLURM_CONF"] = str(folder / "slurm.conf")
        (folder / "preflight.conf").write_text(
            f"PREFLIGHT={self.program}\nexport SLURM_CONF={conf}\n"
        )
        self.configure(f"HISTORY={folder}/history/{{host}}.db", *settings)
        logger = script(folder / "logger", f"cat >>{folder}/log")
        self.run("mount", "--bind", logger, shutil.which("logger"))
        (folder / "slurm.conf").write_text(CONF + hook.format(self.hook))
        (folder / "gres.conf").write_text("Name=gpu File=/run/gpu[0-1]\n")
        self.run("sh", "-c", "mknod /run/gpu0 c 1 3; mknod /run/gpu1 c 1 3")
        start_controller(netns)
        for name in self.nodes:
            netns.serve("slurmd", "-D", "-N", name)
        until(lambda: {state for state, _ in self.states().values()} <= {"idle", "drained"})

    def configure(self, *settings):
        with open(self.folder / "preflight.conf", "a") as conf:
            print(*settings, sep="\n", file=conf)

    def log(self):
        return (self.folder / "log").read_text() if (self.folder / "log").exists() else ""

    def check(self, node):
        """Run the health check now, as slurmd does. Returns the node's reason afterwards."""
        assert self.run("env", "-i", f"SLURMD_NODENAME={node}", self.hook).returncode == 0
        return self.states()[node][1]

    def states(self):
        lines = self.run("sinfo", "-hN", "-o", "%N %T %E").stdout.splitlines()
        return {name: (state, why) for name, state, why in (line.split(" ", 2) for line in lines)}

    def job(self, node, *more):
        return self.run("srun", "-I20", "-w", node, *more, "true").returncode


def slurm_on(hosts):
    """Start a Slurm whose nodes are these hosts, each in its own network namespace."""
    netns = hosts.netns
    conf = CONF[: CONF.index("GresTypes")].replace("localhost(127.0.0.1)", f"hub({BRIDGE})")
    conf += f"NodeName={','.join(hosts.names)} CPUs=2\nPartitionName=p Nodes=ALL Default=YES\n"
    (path := netns.folder / "slurm.conf").write_text(conf)
    netns.env["SLURM_CONF"] = str(path)
    netns.run("hostname", "hub")
    start_controller(netns)
    for name in hosts.names:
        netns.serve(*hosts.on(name), "slurmd", "-D", "-N", name)
    until(lambda: set(netns.run("sinfo", "-hN", "-o", "%T").stdout.split()) == {"idle"})
