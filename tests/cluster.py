"""Hosts in network namespaces of their own, joined by a bridge, that run the real torch."""

import json
import subprocess
from typing import NamedTuple

from tests.fakes.build import HERE, VENDOR
from tests.fakes.machine import COMMAND
from tests.netns import script
from tests.support import need

PYTHON = VENDOR / "frameworks/bin/python"
BRIDGE = "10.0.0.254"


def faulty_python(folder):
    need(PYTHON)
    return script(folder / "python", f'exec {PYTHON} {HERE / "faulty_torch.py"} "$@"')


class Result(NamedTuple):
    codes: dict  # by host
    out: dict
    err: dict
    fleet: dict  # rank 0's JSON

    @property
    def named(self):
        """As {host: cause}."""
        hosts = self.fleet["hosts"]
        return {host["host"]: each["cause"] for host in hosts for each in host["findings"]}

    @property
    def words(self):
        return " ".join(self.out["h1"].split())

    def __repr__(self):
        return f"{self.codes}\n{''.join(self.out.values())}{''.join(self.err.values())}"


class Hosts:
    """h1, h2 and so on, at 10.0.0.1, 10.0.0.2 and so on. Each has one link, with jumbo frames."""

    def __init__(self, netns, count=6, command=None):
        """`command` starts another install of preflight, which has torch in its own Python."""
        need(PYTHON, "tc")
        self.netns, self.names = netns, [f"h{number}" for number in range(1, count + 1)]
        self.faults = {}
        self._command = command
        self._python = faulty_python(netns.folder)
        netns.env.update(GLOO_SOCKET_IFNAME="eth0", STANDIN_DIR=str(netns.folder))
        lines = ["ip link add br0 mtu 9000 up type bridge", f"ip addr add {BRIDGE}/24 dev br0"]
        for name in self.names:
            lines += [
                f"ip netns add {name}",
                f"ip link add {name} mtu 9000 type veth peer eth0 mtu 9000 netns {name}",
                f"ip link set {name} master br0 up",
                f"ip -n {name} addr add 10.0.0.{name[1:]}/24 dev eth0",
                f"ip -n {name} link set eth0 up",
                f"ip -n {name} link set lo up",
            ]
        addresses = "".join(f"10.0.0.{name[1:]} {name}\n" for name in self.names)
        (netns.folder / "hosts").write_text(f"127.0.0.1 localhost\n{BRIDGE} hub\n{addresses}")
        self.shell(*lines, "mount --bind hosts /etc/hosts")

    def shell(self, *lines):
        done = self.netns.run("sh", "-ec", "\n".join(lines))
        assert done.returncode == 0, done.stderr

    def throttle(self, name):
        limit = "root tbf rate 150mbit burst 256kb latency 50ms"
        self.shell(f"tc -n {name} qdisc add dev eth0 {limit}", f"tc qdisc add dev {name} {limit}")

    def lower_mtu(self, name):
        """Its switch port drops jumbo frames without a word, which the host cannot see."""
        self.shell(f"ip link set {name} mtu 1500", f"ip -n {name} link set eth0 gso_max_segs 1")

    def on(self, name):
        """Return the words that run a command on that host, under its name."""
        rename = f'hostname {name}; exec "$@"'
        # `ip netns exec` would hide /sys/fs/cgroup, which slurmd needs.
        return ["nsenter", f"--net=/run/netns/{name}", "unshare", "--uts", "sh", "-c", rename, "sh"]

    def preflight(self, name):
        python = self._python if name in self.faults else PYTHON
        start = (
            [*self._command, "cluster"]
            if self._command
            else [COMMAND, "cluster", "--python", python]
        )
        return [*start, "-d", "cpu", "--report", "json=fleet.json"]

    def run(self, *options, absent=(), launcher=None):
        """Start `cluster` on the hosts. With no launcher, they are given each other's names."""
        stored, processes = self.netns.folder / "fleet.json", {}
        stored.unlink(missing_ok=True)
        for name in (name for name in self.names if name not in absent):
            place = [] if launcher else ["--nodes", f"h[1-{len(self.names)}]"]
            fault = ["env", f"TORCH_FAULT={self.faults.get(name, '')}"]
            before = [*self.on(name), *fault, *(launcher(name) if launcher else ())]
            pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
            processes[name] = self.netns.start(
                *before, *self.preflight(name), *place, *options, **pipes
            )
        said = {name: process.communicate(timeout=600) for name, process in processes.items()}
        out, err = ({name: streams[n] for name, streams in said.items()} for n in (0, 1))
        codes = {name: process.returncode for name, process in processes.items()}
        return Result(codes, out, err, json.loads(stored.read_text()) if stored.exists() else None)
