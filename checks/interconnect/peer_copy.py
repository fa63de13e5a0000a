"""Check that copies between every two devices are exact, and find the faulty device."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from preflight.checks.support.group import UNFINISHED, Group
from preflight.checks.support.peer_rates import Path, Rates
from preflight.core import text
from preflight.core.finding import Finding, failed, passed, skipped
from preflight.core.options import Options
from preflight.core.severity import severity
from preflight.core.vendors import BACKENDS

if TYPE_CHECKING:
    from preflight.backends.base.protocol import Device

# Stop after three pairs have hung or crashed. A hang costs two call time-outs, and three are
# enough to tell one bad device from a host-wide fault.
_MAX_LOST_PAIRS = 3
_FIX_TOGETHER = (
    "Run the check again. If this happens again, look for link errors in the kernel log (`sudo "
    "dmesg`)."
)


def _copy(ends: Sequence[Device], options: Options) -> list[Finding]:
    from preflight.checks.support import peer_transfer

    return peer_transfer.transfer(ends, options)


def _ratings(devices: Sequence[Device], options: Options) -> list[Finding]:
    from preflight.checks.support import peer_transfer

    return peer_transfer.ratings(devices, options)


def rounds(ids: Sequence[str]) -> Iterator[list[Path]]:
    """Yield every pair once. The pairs of a round share no device, as in a tournament."""
    places: list[str | None] = [*ids, *[None] * (len(ids) % 2)]
    for _ in places[1:]:
        pairs = zip(places[: len(places) // 2], reversed(places))
        yield [(one, other) for one, other in pairs if one and other]
        places.insert(1, places.pop())


class _Trial:
    """Tries every path, and keeps the results."""

    def __init__(self, group: Group) -> None:
        self._group = group
        self._losses: Counter[str] = Counter()  # the pairs of each device that hung or crashed
        self.tried: dict[Path, Finding] = {}
        self.unclear: dict[str, Finding] = {}  # for a device with a path that has no result

    def _may_try(self, path: Path) -> bool:
        is_lost = path[::-1] in self.tried and self.tried[path[::-1]].halts
        if is_lost or any(self._losses[end] > 1 for end in path):  # that has failed already
            return False
        cause = self._group.context.stop_cause()
        if cause or sum(self._losses.values()) >= 2 * _MAX_LOST_PAIRS:
            why = "the run was stopped" if cause else "other paths hung"
            summary = f"its path to another device was not tested, since {why}"
            self.unclear.update(dict.fromkeys(path, failed(cause or "timeout", summary, ran=False)))
            return False
        return True

    def _try_alone(self, path: Path) -> None:
        if self._may_try(path):
            found = self._group.run_many(_copy, *path)
            self.tried[path] = found if isinstance(found, Finding) else found[0]
            if self.tried[path].halts:
                self._losses.update(path)

    def _try_together(self, paths: list[Path]) -> None:
        """If the paths fail as a whole, as in a hang, try each alone to find the one at fault."""
        ends = [end for path in paths for end in path]
        while not isinstance(found := self._group.run_many(_copy, *ends), Finding):
            self.tried.update(pair for pair in zip(paths, found) if pair[1] != UNFINISHED)
            if UNFINISHED not in found:
                return
        for path in paths:
            if path not in self.tried:
                self._try_alone(path)
        if found.is_failure and not any(self.tried.get(path, found).is_failure for path in paths):
            summary = f"copies failed when several ran together, but not alone: {found.summary}"
            self.unclear.update(dict.fromkeys(ends, failed("inconclusive", summary, _FIX_TOGETHER)))

    def run(self) -> None:
        for pairs in rounds(self._group.ids):
            for paths in (pairs, [(other, one) for one, other in pairs]):
                together = [path for path in paths if not any(self._losses[end] for end in path)]
                together = list(filter(self._may_try, together))
                if len(together) > 1:
                    self._try_together(together)
                for path in paths:
                    if len(together) < 2 or path not in together:
                        self._try_alone(path)


def _culprits(tried: dict[Path, Finding]) -> set[str]:
    """Return the devices whose copies fail with several other devices."""
    links = set(map(frozenset, tried))
    bad = {frozenset(path) for path, finding in tried.items() if finding.is_failure}
    failures = Counter(end for link in bad for end in link)
    working = {end for link in links - bad for end in link}
    return {
        end
        for end, count in failures.items()
        if count > 1 and (count == len(bad) or (working and end not in working))
    }


def _host_fix(backend: str) -> str:
    fix = (
        "No copy between devices works, so the host is the likely cause. Turn off PCIe ACS and "
        "the IOMMU"
    )
    setting = BACKENDS[backend].without_peer_access
    return f"{fix}, or run the job without peer access ({setting})." if setting else f"{fix}."


def _judge(device: str, tried: dict[Path, Finding], culprits: set[str], rates: Rates) -> Finding:
    """Combine the results of a device's paths into one finding."""
    ours = {path: finding for path, finding in tried.items() if device in path}
    bad = {
        path: finding
        for path, finding in ours.items()
        if finding.is_failure and (device in culprits or not culprits & set(path))
    }
    if bad:
        path = max(bad, key=lambda path: severity(bad[path]))
        summary = f"from {path[0]} to {path[1]}, {bad[path].summary}"
        summary += f". {len(bad)} of its {len(ours)} paths failed" if len(bad) > 1 else ""
        summary += (
            ""
            if device in culprits
            else ". Either of the two devices, or the link between them, may be faulty"
        )
        return replace(bad[path], summary=summary, subject=" to ".join(path), signature=None)
    good = {path: finding for path, finding in ours.items() if finding.status == "pass"}
    if not good:
        reasons = (finding.summary for finding in ours.values() if not finding.ran)
        return skipped(next(reasons, "no path to a healthy device could be tested"))
    peers = sorted({end for path in good for end in path} - {device})
    direct = sum(finding.metrics["direct"] or 0 for finding in good.values())
    summary = f"copies with {text.truncated_list(peers)} are exact"
    summary += f"; {direct} of {len(good)} paths are direct"
    return rates.added_to(passed(summary, peers=peers).with_metrics(direct=direct), device)


def _rates(group: Group, tried: dict[Path, Finding]) -> tuple[Rates, str | None]:
    """The check can do without the ratings. If reading them fails, also return the reason."""
    good = {path: finding for path, finding in tried.items() if finding.status == "pass"}
    ids = [name for name in group.ids if any(name in path for path in good)]
    found = group.run_many(_ratings, *ids) if ids and group.context.remaining() else []
    if isinstance(found, Finding):
        return Rates(good, {}), f"the links' theoretical rate could not be read: {found.summary}"
    return Rates(good, dict(zip(ids, found))), None


def run(group: Group, options: Options) -> dict[str, Finding]:
    trial = _Trial(group)
    trial.run()
    tried, findings = trial.tried, {}
    culprits = _culprits(tried)
    rates, why_unrated = _rates(group, tried)
    any_copy_works = any(finding.status == "pass" for finding in tried.values())
    for device in group.ids:
        finding = _judge(device, tried, culprits, rates)
        if finding.verdict() == "faulty" and not any_copy_works:
            finding = replace(finding, status="error", fix=_host_fix(group.backend))
        if why_unrated and finding.status == "pass":
            summary = f"{finding.summary}. But {why_unrated}"
            finding = replace(finding, status="warn", cause="driver-error", summary=summary)
        findings[device] = max(finding, trial.unclear.get(device, finding), key=severity)
    return findings
