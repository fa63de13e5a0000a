"""Checks a node for Slurm, logs each problem, and drains or resumes the node."""

from __future__ import annotations

import contextlib
import copy
import os
import random
import re
import time
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from preflight.commands.slurm_hook import decisions
from preflight.core import limits, text
from preflight.core.errors import HistoryError
from preflight.core.options import Options
from preflight.core.report import DeviceReport, Report, host_name
from preflight.core.selector import Selector, Want
from preflight.core.vendors import ACCELERATORS, BACKENDS, VARIABLES
from preflight.formats import summary
from preflight.history import repairs, store
from preflight.history.recorder import Recorder
from preflight.history.state import HostState, SlurmState, State
from preflight.host import slurm, slurm_nodes
from preflight.host.slurm_nodes import Node, SlurmError
from preflight.process.launcher import Launcher
from preflight.process.run_context import RunContext
from preflight.runner import session

_PREFIX = "preflight: "  # of the reason for each of our drains
_REASON_LENGTH = 90
_REBOOT_NOTES = r"( : reboot [a-z ]+)*"  # `scontrol reboot` adds these to a reason
_SLURM_SECONDS = 10
_DRAIN_TRIES, _MAX_PAUSE = 3, 2.0


class Policy(NamedTuple):
    """What the site allows the hook to do."""

    max_drains: int  # across the cluster
    may_resume: bool


def _our_drains(nodes: dict[str, Node], but: str) -> int:
    others = (node for name, node in nodes.items() if name != but)
    return sum((node.reason or "").startswith(_PREFIX) for node in others)


def _reason(problem: summary.Problem) -> str:
    words = summary.describe(problem).encode("ascii", "backslashreplace").decode()
    return text.clip(_PREFIX + text.printable(words), _REASON_LENGTH)


def _with_host_ids(report: Report) -> Report:
    """Name the devices as the node does. In a job's prolog, they are numbered from 0."""

    def on_host(device: DeviceReport) -> DeviceReport:
        backend, _, index = device.id.partition(":")
        lists = (os.environ[name] for name in BACKENDS[backend].variables if name in os.environ)
        entry = "".join(next(lists, "").split(",")[int(index) :][:1]).strip()
        return replace(device, id=f"{backend}:{entry}" if entry.isdecimal() else entry or device.id)

    return replace(report, devices=tuple(map(on_host, report.devices)))


def _for_job(options: Options) -> Options:
    """If Slurm has set the variable of only a second-choice vendor, the job has its devices."""
    given = [name for name in ACCELERATORS if BACKENDS[name].variables[0] in os.environ]
    if len(given) == 1 and BACKENDS[given[0]].second_choice_node and "device" not in options.given:
        options = replace(options, device=Selector((Want(given[0]),)))
    return replace(options, expect=1, is_for_job=True)


class Hook:
    """One call by Slurm. `log` gets one line at a time."""

    def __init__(self, options: Options, policy: Policy, log: Callable[[str], None]) -> None:
        self._stage = os.environ.get("SLURM_SCRIPT_CONTEXT", "").partition("_")[0]
        self._name = host_name() if "SLURMD_NODENAME" in os.environ else host_name().split(".")[0]
        self._is_for_job = self._stage in ("prolog", "epilog")
        # A job has only some of the node's devices, so the node's own number does not apply.
        options = _for_job(options) if self._is_for_job else options
        self._options, self._policy, self._log = replace(options, on_busy="skip"), policy, log
        self._history = Recorder(options, RunContext())

    def _say(self, words: str) -> None:
        job = f" of job {os.environ.get('SLURM_JOB_ID')}" if self._is_for_job else ""
        self._log(f"{self._name}, {self._stage or 'health check'}{job}: {words}")

    def _nodes(self) -> dict[str, Node]:
        nodes = slurm_nodes.nodes(_SLURM_SECONDS, with_hidden=True)
        if self._name not in nodes:
            raise SlurmError(f"sinfo does not list {self._name}")
        return nodes

    def _update(self, state: str, reason: str | None = None) -> None:
        slurm_nodes.update(_SLURM_SECONDS, self._name, state, reason)

    def _log_problems(self, report: Report) -> None:
        for problem in summary.problems(report):
            check = problem.check
            if check.cause != "device-occupied":
                kind = "warning" if check.status == "warn" else "failure"
                self._say(f"{kind}: {summary.describe(problem)}")
            elif self._stage == "epilog":
                # Without a variable, the device may belong to another job.
                state = "left" if any(name in os.environ for name in VARIABLES) else "still running"
                user = os.environ.get("SLURM_JOB_USER")
                self._say(f"{state} on {problem.who} after the job of {user}: {check.summary}")
            elif self._stage == "prolog":  # during a health check, devices are in use all the time
                self._say(f"{problem.who} is already in use: {check.summary}")

    def _drain(self, nodes: dict[str, Node], reason: str, memory: SlurmState) -> bool:
        """Return whether the node is drained now.

        Slurm starts the health check on all nodes at once, so each may count too few drains.
        Therefore a node counts again after its drain, and takes it back if there are too many.
        """
        most = self._policy.max_drains
        for _ in range(_DRAIN_TRIES):
            if (node := nodes[self._name]).reason is not None:
                self._say(f"it is {node.state} already: {node.reason}")
                memory.owed_drain = None
                return True
            if _our_drains(nodes, self._name) >= most:
                break
            self._update("drain", reason)
            if _our_drains(nodes := self._nodes(), self._name) < most:
                self._say(f"drained: {reason}")
                memory.drain_reason, memory.owed_drain = nodes[self._name].reason, None
                return True
            self._update("undrain")
            time.sleep(random.uniform(0, _MAX_PAUSE))
            nodes = self._nodes()
        self._say(f"not drained, since the limit is {text.pluralize(most, 'drained node')}")
        return False

    def _resume(self, report: Report, state: State, memory: SlurmState) -> None:
        """Resume the node if this hook has drained it, and it has been repaired."""
        node, ours = self._nodes()[self._name], re.escape(memory.drain_reason or "")
        if not re.fullmatch(ours + _REBOOT_NOTES, node.reason or ""):
            memory.drain_reason = None  # a person has resumed it, or has taken it over
        elif reasons := list(decisions.reasons_to_stay(report, state)):
            self._say(f"not resumed: {'; '.join(reasons)}")
        elif node.state.startswith("reboot"):
            self._say("not resumed: it is waiting for a reboot")
        else:
            self._update("resume")
            self._say("resumed, since it has been repaired and has passed")
            memory.drain_reason = None

    def _act(self, report: Report, state: State, host: HostState) -> bool:
        """Drain or resume the node, and update `host.slurm`. True means drained for a fault."""
        memory = host.slurm
        if not self._is_for_job:
            memory.stalls = {
                s: memory.stalls.get(s, 0) + 1 for s in decisions.stalled_steps(report)
            }
        if memory.owed_drain and not any(decisions.open_faults(report, state)):
            memory.owed_drain = None
        facts = decisions.Facts(True, host.driver, memory.stalls)
        # Ask the controller only if that may matter, since every job calls this twice.
        if (problem := decisions.reason_to_drain(report, facts)) or memory.owed_drain:
            if problem and repairs.needs_repair(problem.check):
                memory.owed_drain = _reason(problem)
            nodes = self._nodes()
            facts = facts._replace(has_gres=bool(nodes[self._name].devices))
            problem = decisions.reason_to_drain(report, facts)
            if reason := _reason(problem) if problem else memory.owed_drain:
                return self._drain(nodes, reason, memory)
        if self._policy.may_resume and memory.drain_reason and not self._is_for_job:
            self._resume(report, state, memory)
        return False

    def _act_and_remember(self, report: Report) -> bool:
        """Without a history the hook still drains, but it could not tell a repair later."""
        state, is_recorded, must_stop = State(), False, False
        if decisions.is_recorded(report):
            with contextlib.suppress(HistoryError):
                state, is_recorded = self._history.read(store.load), True
        host = state.hosts.setdefault(report.host, HostState())
        before = copy.deepcopy(host.slurm)
        try:
            must_stop = self._act(report, state, host)
        except SlurmError as error:
            self._say(str(error))

        def remember(stored: State) -> None:
            stored.hosts[report.host].slurm = host.slurm
            if before.drain_reason and not host.slurm.drain_reason:
                for device in decisions.cards_of(report, stored):  # only a new fault blocks again
                    device.episodes = min(device.episodes, 1)

        if is_recorded and host.slurm != before:
            with contextlib.suppress(HistoryError):  # then only a person resumes the node
                self._history.change(remember)
        return must_stop

    def run(self, launcher: Launcher, context: RunContext) -> bool:
        """Return whether this is a prolog whose job must not start here."""
        if self._is_for_job and slurm.gave_no_gpus():
            return False
        report = _with_host_ids(session.run(self._options, launcher, context))
        self._log_problems(report)
        with limits.in_force(self._options.policy.limits):
            return self._act_and_remember(report) and self._stage == "prolog"
