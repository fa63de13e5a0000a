"""Runs the check on many hosts through ClusterShell."""

from __future__ import annotations

import shlex
from collections import defaultdict
from typing import Any

from preflight.commands.fleet import remote
from preflight.commands.fleet.host import Host
from preflight.core import text, values
from preflight.core.errors import UsageError
from preflight.process.run_context import TICK, RunContext

_MAX_NODES = 1 << 20

try:
    from ClusterShell import Event, NodeSet, NodeUtils, Task
except ImportError:
    raise UsageError("--nodes: it needs ClusterShell; install preflight's [fleet] extra") from None


def expand(pattern: str) -> list[str]:
    try:
        nodes = NodeSet.NodeSet(pattern)
    except (NodeSet.NodeSetException, NodeUtils.GroupResolverError, NodeUtils.GroupSourceError):
        nodes = []
    names = list(nodes) if len(nodes) <= _MAX_NODES else []
    if not names or any(name.startswith("-") for name in names):  # which ssh would obey
        raise values.usage_error("--nodes", pattern, "write hosts as in gpu[01-64],login1")
    return names


class _Listener(Event.EventHandler):  # type: ignore[misc]
    def __init__(self, task: Any, context: RunContext, total: int) -> None:
        super().__init__()
        self._task = task
        self._context = context
        self._total = total
        self._said: dict[tuple[str, str], bytearray] = defaultdict(bytearray)
        self.hosts: dict[str, Host] = {}

    def ev_read(self, worker: Any, node: str, sname: str, msg: bytes) -> None:
        if len(said := self._said[node, sname]) < remote.MAX_BYTES:
            said += msg + b"\n"

    def conclude(self, node: str, ending: str) -> None:
        out, err = (bytes(self._said.pop((node, name), b"")) for name in ("stdout", "stderr"))
        self.hosts[node] = remote.host_of(node, out, err, ending)
        self._context.waiting["hosts:"] = f"{len(self.hosts)} of {self._total}"

    def ev_hup(self, worker: Any, node: str, rc: int) -> None:
        self.conclude(node, f"ssh {text.describe_exit(rc)}")

    def ev_timer(self, timer: Any) -> None:
        if self._context.interrupted:
            self._task.abort()


def gather(
    nodes: list[str],
    command: list[str],
    more: list[str],
    fanout: int,
    limit: float,
    context: RunContext,
) -> list[Host]:
    task = Task.task_self()
    for stream in ("stdout", "stderr"):  # or it would keep every host's output
        task.set_default(f"{stream}_msgtree", False)
    task.set_info("fanout", fanout)
    task.set_info("ssh_options", shlex.join(more))
    listener = _Listener(task, context, len(nodes))
    task.timer(TICK, listener, interval=TICK, autoclose=True)
    settings = {"handler": listener, "timeout": limit, "stderr": True, "stdin": False}
    task.shell(shlex.join(command), nodes=NodeSet.NodeSet.fromlist(nodes), **settings)
    task.resume()
    why = "the run was interrupted" if context.interrupted else f"{text.duration(limit)} ran out"
    for node in nodes:
        if node not in listener.hosts:
            listener.conclude(node, why)
    return [listener.hosts[node] for node in nodes]
