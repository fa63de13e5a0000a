"""Judges the rates of the copies between devices. Each direction is judged by itself."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace

from preflight.checks.support import slowness
from preflight.core import limits, metrics, text
from preflight.core.finding import Finding

Path = tuple[str, str]  # (sender, receiver)

_MIN_OTHERS = 3  # two may be a pair on one board
_DIRECTIONS = ("sends", "receives")  # by a device's place in a path
_FIX = (
    "Stop the host's jobs. Then restart the fabric manager (`sudo systemctl restart "
    "nvidia-fabricmanager`), or reset the device. If the device stays slow, check its links."
)


class Rates:
    """`good` has the paths whose copies were exact. `ratings` is from `peer_transfer.ratings`."""

    def __init__(self, good: Mapping[Path, Finding], ratings: Mapping[str, Finding]) -> None:
        self._good = good
        self._shared = {name for name in ratings if ratings[name].metrics.get(metrics.SHARED)}
        self._rated = {name: each.metrics.get("gb_per_s") or 0 for name, each in ratings.items()}
        self._rates = {
            path: rate
            for path, finding in good.items()
            if (rate := finding.metrics.get("gb_per_s"))
        }
        self._switched = [path for path in good if self._expected(path)]
        self._bad = set(filter(self._is_bad, self._switched))
        # A device is to blame if all that it sends through the switch is slow, or all it receives.
        self._culprits = {
            name
            for name in ratings
            for place in range(2)
            if (own := {p for p in self._switched if p[place] == name}) and own <= self._bad
        }

    def _expected(self, path: Path) -> float:
        """Return the theoretical rate of a path through a switch, or 0 for any other path."""
        return min(self._rated.get(end, 0) for end in path)

    def _is_bad(self, path: Path) -> bool:
        if not self._good[path].metrics["direct"]:
            return True
        is_judged = path in self._rates and not self._shared.intersection(path)
        return is_judged and self._rates[path] < limits.MIN_SWITCHED_COPY.value * self._expected(
            path
        )

    def _through_switch(self, device: str) -> Iterator[str]:
        ours = (path for path in self._switched if device in path and path in self._bad)
        bad = [path for path in ours if device in self._culprits or not self._culprits & set(path)]
        if indirect := [path for path in bad if not self._good[path].metrics["direct"]]:
            peers = sorted({end for path in indirect for end in path} - {device})
            names = text.truncated_list(peers)
            yield f"its links to the switch are up, but it has no direct path with {names}"
        for place, verb in enumerate(_DIRECTIONS):
            if slow := [path for path in bad if path[place] == device and path not in indirect]:
                best = max(slow, key=self._rates.__getitem__)
                rate, expected = self._rates[best], self._expected(best)
                yield (
                    f"on {text.pluralize(len(slow), 'path')} it {verb} at {rate:.1f} GB/s or less, "
                    f"which is {rate / expected:.0%} of its links' {expected:g} GB/s"
                )

    def _against_other_links(self, device: str) -> Iterator[str]:
        """Compare a device's best link with the others' worst, since links differ by design."""
        links = {
            path: rate
            for path, rate in self._rates.items()
            if self._good[path].metrics.get("own_link") and not self._shared.intersection(path)
        }
        others = {path: rate for path, rate in links.items() if device not in path}
        if len(set().union(*others)) < _MIN_OTHERS:
            return
        worst = min(others.values())
        for place, verb in enumerate(_DIRECTIONS):
            best = max(
                (rate for path, rate in links.items() if path[place] == device), default=None
            )
            if best and best < limits.MIN_PEER_LINK.value * worst:
                yield f"it {verb} at up to {best:.1f} GB/s, while all other links reach {worst:.1f}"

    def _why_not_judged(self, device: str) -> str | None:
        if device in self._shared:
            return slowness.not_judged(slowness.SHARED)
        if not any(device in path for path in self._switched):
            return slowness.not_judged("the peak of its links is not known")
        return None

    def added_to(self, finding: Finding, device: str) -> Finding:
        """Add a device's rates to its pass, and turn that into a warning if they are too low."""
        ours = {path: round(rate, 2) for path, rate in self._rates.items() if device in path}
        best = [max((r for p, r in ours.items() if p[at] == device), default=0) for at in range(2)]
        rates = {f"{to} {metrics.SENT}": rate for (_, to), rate in ours.items() if to != device}
        expected = {
            f"{path[1]} {metrics.SENT}": self._expected(path) for path in ours if path[1] != device
        }
        if ours:
            summary = {
                "best_gb_per_s": max(best),
                "slower_direction_gb_per_s": min(best) or max(best),
            }
            rates.update(summary)
            expected.update(dict.fromkeys(summary, max(map(self._expected, ours))))
            size = min(self._good[path].metrics.get(metrics.SIZE) or 0 for path in ours)
            settings = {metrics.SIZE: size, metrics.SHARED: int(device in self._shared)}
            finding = replace(
                finding.with_metrics(**rates, **settings),
                summary=f"{finding.summary}, at up to {max(best):.1f} GB/s",
                expected=expected,
                note=self._why_not_judged(device),
            )
        if notes := [*self._through_switch(device)] or [*self._against_other_links(device)]:
            return replace(
                finding, status="warn", cause="degraded", summary="; ".join(notes), fix=_FIX
            )
        return finding
