"""Runs the check on many hosts through ClusterShell."""

import shlex
from collections import defaultdict
from typing import Any

from preflight.commands.fleet.remote import Launch, report_of
from preflight.core import text, values
from preflight.core.errors import UsageError
from preflight.core.fleet import MAX_REPORT_BYTES
from preflight.core.report import Report
from preflight.process.run_context import TICK

try:
    from ClusterShell import Event, NodeSet, NodeUtils, Task
except ImportError:
    raise UsageError("--nodes: it needs ClusterShell; install preflight's [fleet] extra") from None


def expand(pattern: str) -> list[str]:
    try:
        nodes = NodeSet.NodeSet(pattern)
    except (NodeSet.NodeSetException, NodeUtils.GroupResolverError, NodeUtils.GroupSourceError):
        nodes = []
    names = list(nodes)
    if not names or any(name.startswith("-") for name in names):  # ssh would read it as a flag
        raise values.usage_error("--nodes", pattern, "write hosts as in gpu[01-64],login1")
    return names


class _Listener(Event.EventHandler):  # type: ignore[misc]
    def __init__(self, task: Any, launch: Launch, total: int) -> None:
        super().__init__()
        self._task = task
        self._launch = launch
        self._total = total
        self._output: dict[tuple[str, str], bytearray] = defaultdict(bytearray)
        self.hosts: dict[str, Report] = {}

    def ev_read(self, worker: Any, node: str, sname: str, msg: bytes) -> None:
        if len(received := self._output[node, sname]) <= MAX_REPORT_BYTES:
            received += msg + b"\n"

    def ev_hup(self, worker: Any, node: str, rc: int) -> None:
        out, err = (bytes(self._output.pop((node, name), b"")) for name in ("stdout", "stderr"))
        self.hosts[node] = report_of(node, out, err, f"ssh {text.describe_exit(rc)}")
        self._launch.on_output(node, out)
        self._launch.context.waiting["hosts:"] = f"{len(self.hosts)} of {self._total}"

    def ev_timer(self, timer: Any) -> None:
        if self._launch.is_over():
            self._task.abort()


def gather(nodes: list[str], launch: Launch) -> list[Report]:
    task = Task.task_self()
    for stream in ("stdout", "stderr"):  # or it would keep every host's output
        task.set_default(f"{stream}_msgtree", False)
    task.set_info("fanout", launch.fanout)
    task.set_info("ssh_options", shlex.join(launch.options))
    listener = _Listener(task, launch, len(nodes))
    task.timer(TICK, listener, interval=TICK, autoclose=True)
    settings = {"handler": listener, "timeout": launch.seconds, "stderr": True, "stdin": False}
    by_command = defaultdict(list)
    for node in nodes:
        by_command[shlex.join(launch.command(node))].append(node)
    for command, group in by_command.items():
        task.shell(command, nodes=NodeSet.NodeSet.fromlist(group), **settings)
    task.resume()
    return [listener.hosts[n] if n in listener.hosts else launch.no_answer(n) for n in nodes]
