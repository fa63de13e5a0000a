"""This host's ranks of an all-reduce: one process for each device, under a deadline."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from preflight.core import text
from preflight.frameworks import script
from preflight.frameworks.collectives import LIBRARIES
from preflight.frameworks.runner import Failure, memory_file
from preflight.frameworks.script import Script
from preflight.process.run_context import RunContext
from preflight.process.stopwatch import Stopwatch

ALL_REDUCE_SECONDS = 120.0  # NCCL has taken 55 s to start on eight B200
_POLL = 0.02


class Placement(NamedTuple):
    """Where this host's ranks stand in one all-reduce."""

    name: str  # the same on all of its hosts, and new for each all-reduce
    first_rank: int
    size: int
    seed: int
    address: tuple[str, int] | None = None  # of the store; None if only this host takes part


class Outcome(NamedTuple):
    """How an all-reduce went on this host. At most one of the three problems is set."""

    seconds: Sequence[float] = ()  # of each timed pass, on the slowest rank
    network: str | None = None  # as NCCL calls it, such as `IB` or `Socket`
    wrong: str | None = None
    failure: Failure | None = None
    unfinished: str | None = None
    step: str | None = None  # the one that was unfinished
    device: str | None = None  # where the problem was seen first


class Ranks:
    """The processes are used again, since importing torch is slow, unless one has failed."""

    def __init__(
        self, backend: str, ordinals: Mapping[str, int], python: str | None, context: RunContext
    ) -> None:
        self.library = LIBRARIES[backend]
        self.version = ""
        self._ordinals = ordinals
        self._python = python
        self._context = context
        self._scripts: dict[str, Script] = {}
        self._replies: dict[str, dict[str, Any]] = {}

    def _wait(self, seconds: float, is_cancelled: Callable[[], bool]) -> Outcome | None:
        """Wait for every rank's reply. At the first problem, end them all and return it."""
        watch = Stopwatch()
        while waiting := [name for name in self._scripts if name not in self._replies]:
            failed = next((name for name in waiting if self._scripts[name].failure), None)
            step = self._context.waiting["all-reduce:"] = self._scripts[waiting[0]].step
            if failed:
                problem = Outcome(failure=self._scripts[failed].failure, device=failed)
            elif watch.counted > seconds:
                overran = f"`{step}` did not end within {text.duration(seconds)}"
                problem = Outcome(unfinished=overran, step=step, device=waiting[0])
            elif is_cancelled() or not self._context.remaining():
                problem = Outcome(unfinished=f"it was stopped in `{step}`", device=waiting[0])
            else:
                time.sleep(_POLL)
                watch.advance()
                continue
            self.close()
            return problem
        self._context.waiting.pop("all-reduce:", None)
        return None

    def start(self, is_cancelled: Callable[[], bool]) -> Outcome | None:
        """Start the processes, unless they are running. Returns the problem, if there is one."""
        if self._scripts:
            return None
        self._replies, library = {}, self.library
        with memory_file() as file:
            store = file.fileno()
            setup = {"library": library.name.lower(), "kind": library.kind, "bytes": library.nbytes}
            for name, ordinal in self._ordinals.items():
                keep = partial(self._replies.__setitem__, name)
                with memory_file() as log:
                    files = [store, log.fileno()]
                    self._scripts[name] = Script("all_reduce_script.py", self._python, keep, files)
                    self._scripts[name].send(**setup, ordinal=ordinal, store=store, log=files[1])
        problem = self._wait(script.START_SECONDS, is_cancelled)
        self.version = next((reply["version"] for reply in self._replies.copy().values()), "")
        return problem

    def all_reduce(
        self, place: Placement, seconds: float, is_cancelled: Callable[[], bool] = lambda: False
    ) -> Outcome:
        if problem := self.start(is_cancelled):
            return problem
        self._replies.clear()
        for rank, each in enumerate(self._scripts.values(), place.first_rank):
            each.send(**place._asdict(), rank=rank)
        if problem := self._wait(seconds, is_cancelled):
            return problem
        replies = {name: self._replies[name] for name in self._ordinals}
        wrong = next((name for name in replies if replies[name]["wrong"]), None)
        slowest = [max(times) for times in zip(*(each["seconds"] for each in replies.values()))]
        network = next(iter(replies.values()))["network"]
        return Outcome(slowest, network, wrong and replies[wrong]["wrong"], device=wrong)

    def close(self) -> None:
        for each in self._scripts.values():
            each.kill()  # all at once, since a process on a GPU may be slow to end
        for each in self._scripts.values():
            each.close()
        self._scripts = {}
        self._context.waiting.pop("all-reduce:", None)
