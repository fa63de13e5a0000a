"""Chooses the groups of hosts that all-reduce in the next round.

Round 1 has all hosts, and round 2 has pairs of adjacent ranks. After that, each suspect is paired
with a host that has passed. Two such pairs decide whether it is at fault. So four rounds are enough
for any number of hosts, unless there are more suspects than hosts that passed.
"""

from __future__ import annotations

import bisect
from collections import defaultdict
from collections.abc import Callable

from preflight.commands.cluster.evidence import Evidence

USUAL_ROUNDS, MAX_ROUNDS = 4, 6

Group = tuple[int, ...]


class _Pairing:
    """The pairs of one round. No pair is used twice."""

    def __init__(self, evidence: Evidence) -> None:
        self.pairs: list[Group] = []
        self._met = {frozenset(trial.hosts) for trial in evidence.trials if len(trial.hosts) == 2}
        self._free = set(evidence.hosts)

    def match(
        self, suspects: list[int], partners: list[int], kind_of: Callable[[int], object]
    ) -> None:
        """Give each suspect the nearest partner, which most likely shares its switch."""

        def pool_of(host: int) -> list[int]:
            return pools[kind_of(host)]

        pools: dict[object, list[int]] = defaultdict(list)
        for host in sorted(self._free.intersection(partners)):
            pool_of(host).append(host)
        for host in suspects:
            if host not in self._free:
                continue
            pool = pool_of(host)
            middle = bisect.bisect_left(pool, host)
            near = pool[max(middle - MAX_ROUNDS, 0) : middle + MAX_ROUNDS + 1]
            new = [h for h in near if h != host and frozenset((h, host)) not in self._met]
            if new:
                pair = tuple(sorted((host, min(new, key=lambda other: abs(other - host)))))
                self.pairs.append(pair)
                self._free -= set(pair)
                for taken in set(pair).intersection(near):
                    del pool[bisect.bisect_left(pool, taken)]


def next_round(evidence: Evidence) -> list[Group]:
    """Return the groups that all-reduce at the same time, or none when the run is over."""
    hosts, done = evidence.hosts, max((trial.round for trial in evidence.trials), default=0)
    if len(hosts) < 2 or done >= (MAX_ROUNDS if evidence.fast else USUAL_ROUNDS):
        return []
    if not done:
        return [tuple(hosts)]
    # With three hosts, a slow one is found only by comparison with the pair of the other two.
    suspects = [host for host in hosts if len(hosts) == 3 or not evidence.is_settled(host)]
    suspects.sort(key=lambda host: len(evidence.pairs_of[host]))  # the least tested first
    pairing = _Pairing(evidence)

    def match(kind_of: Callable[[int], object]) -> None:
        pairing.match(suspects, sorted(evidence.fast), kind_of)
        pairing.match(suspects, suspects, kind_of)

    match(evidence.group_of)
    match(lambda host: (evidence.kinds[host], host in evidence.starved))
    # A pair with different devices has no comparable rate. It only shows whether a host works.
    suspects = [host for host in suspects if host not in evidence.working]
    match(lambda host: "any")
    return pairing.pairs
