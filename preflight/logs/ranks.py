"""A job's ranks in its logs: where each ran, which failed, and which printed no error."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from preflight.logs import place as places
from preflight.logs.place import HOST, Place
from preflight.logs.result import Ranks

_BLOCK = 600  # bytes of torchrun's description of one failure
_TORCHRUN = re.compile(
    rf"time +: (\S+)\s.{{0,80}}?host +: ({HOST})\s.{{0,80}}?"
    r"rank +: (\d{1,6}) \(local_rank: (\d{1,3})\)",
    re.ASCII | re.DOTALL,
)
_SRUN = re.compile(rf"srun: error: ({HOST}): tasks? ([\d,-]{{1,200}}):", re.ASCII)
_SPAN = re.compile(r"(\d{1,5})(?:-(\d{1,5}))?")
_MAX_TASKS_OF_A_HOST = 512


@dataclass
class Processes:
    """A set of processes, as the lines of a log label them."""

    ranks: set[int] = field(default_factory=set)
    tasks: set[int] = field(default_factory=set)
    has_others: bool = False  # with no label

    def add(self, place: Place) -> None:
        if place.rank is not None:
            self.ranks.add(place.rank)
        if place.task is not None:
            self.tasks.add(place.task)

    def has(self, place: Place) -> bool:
        """Tell whether `add` would change nothing."""
        has_rank = place.rank is None or place.rank in self.ranks
        return has_rank and (place.task is None or place.task in self.tasks)

    def update(self, other: Processes) -> None:
        self.ranks |= other.ranks
        self.tasks |= other.tasks
        self.has_others |= other.has_others


class Job:
    """Gathers what the launchers say, over all logs of one job."""

    def __init__(self) -> None:
        self.seen = Processes()  # those that printed anything, or have a log of their own
        self.raised = Processes()  # those that printed a traceback
        self.ranks_with_bugs: set[int] = set()  # an ordinary exception, before any time-out
        self.has_local_labels = False  # then each task of srun is a launcher of several ranks
        self.is_ctest = False  # which numbers its tests as srun numbers its tasks
        self._by_rank: dict[int, Place] = {}
        self._host_of_task: dict[int, str] = {}
        self._firsts: dict[int, Place] = {}  # the first failure that each torchrun saw

    def read_launcher(self, data: bytes, start: int, own: Place) -> None:
        """Read a line that tells about a process. `own` is the place that the file's name gives."""
        before = data[max(start - _BLOCK // 2, 0) : start].decode("ascii", "replace")
        words = data[start : start + _BLOCK].decode("ascii", "replace")
        if srun := _SRUN.match(words):
            for low, high in _SPAN.findall(srun[2]):
                tasks = range(int(low), int(high or low) + 1)[:_MAX_TASKS_OF_A_HOST]
                self._host_of_task.update(dict.fromkeys(tasks, srun[1]))
        elif words.startswith("Traceback"):
            self.raised.add(places.labels_at(data, start).filled_from(own))
        elif words.startswith("Test command:"):
            self.is_ctest = True
        elif blocks := list(_TORCHRUN.finditer(before + words[: words.find(")") + 1])):
            time, host, rank, local_rank = blocks[-1].groups()
            place = Place(host, int(rank), local_rank, time=places.time_in(time))
            self._by_rank[int(rank)] = place
            self.seen.add(place)
            # SIGTERM means that another rank's failure stopped this one.
            was_stopped = re.match(r" *: -15\b", words.partition("exitcode")[2])
            if "first observed failure" in before and not was_stopped:
                self._firsts[int(rank)] = place

    @property
    def _tasks_are_ranks(self) -> bool:
        return not (self.seen.ranks or self.is_ctest or self.has_local_labels)

    def _numbers(self, processes: Processes) -> set[int]:
        return processes.tasks if self._tasks_are_ranks else processes.ranks

    def locate(self, place: Place, failed: Processes, is_ordered: bool) -> Place:
        """Complete the place of a fault. Unless `is_ordered`, it need not be the first of them."""
        firsts = sorted(self._firsts.values(), key=lambda each: each.time or "")
        if place.rank is None and len(firsts) == 1:
            if place.may_be(firsts[0]):
                place = place.filled_from(firsts[0])
        elif not is_ordered:
            first = next((each for each in firsts if each.rank in failed.ranks), place)
            place = place if first.rank == place.rank else first
        if place.rank is not None:
            place = place.filled_from(self._by_rank.get(place.rank, Place()))
        if self.is_ctest or (place.task is None and place.rank is not None):
            return place
        failed_tasks = self._host_of_task  # srun names only those
        task = place.task
        if task is None and len(failed_tasks) == 1:
            [task] = failed_tasks
        hosts = set(failed_tasks.values()) if task is None else {failed_tasks.get(task)}
        host = hosts.pop() if len(hosts) == 1 else None
        return place.filled_from(Place(host, task if self._tasks_are_ranks else None))

    def ranks(self, failed: Processes, followers: Iterable[Processes]) -> Ranks | None:
        """Sort the ranks by what they printed. Returns None if fewer than two are known."""
        own = self._numbers(failed)
        with_errors = own.union(self._numbers(self.raised), *map(self._numbers, followers))
        every = with_errors | self._numbers(self.seen)
        if not own or len(every) < 2:
            return None
        if failed.has_others:  # any rank may be one of those
            every = with_errors
        elif 2 * len(every) > max(every) + 1:  # with most of them here, a gap is a rank too
            every |= set(range(min(every), max(every)))
        return Ranks(
            *(tuple(sorted(each)) for each in (own, with_errors - own, every - with_errors))
        )
