"""The all-reduces of a run, and what they show about each host. Hosts are known by their rank."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from preflight.commands.cluster.messages import Problem
from preflight.core import limits

_PARTNERS_TO_BLAME = 2


class Trial(NamedTuple):
    """One all-reduce across hosts."""

    round: int
    hosts: tuple[int, ...]
    gb_per_s: float | None = None
    problem: Problem | None = None
    summary: str = ""

    def partner_of(self, host: int) -> int:
        first, second = self.hosts
        return second if host == first else first


class Evidence:
    """`kinds` has the number and model of each host's devices. Only equal pairs are compared.

    `domains` has the NVLink domain of each host that is in one. `starved` has the hosts with too
    few CPUs, and says how few. The speed of an all-reduce with such a host is not judged.
    """

    def __init__(
        self,
        kinds: Mapping[int, str],
        trials: Sequence[Trial],
        lost: set[int],
        min_share: float,
        min_bandwidth: float = 0,
        domains: Mapping[int, str] | None = None,
        starved: Mapping[int, str] | None = None,
    ) -> None:
        self.domains, self.starved = domains or {}, starved or {}
        self._min_share = min_share
        self.kinds = kinds
        self.trials = trials
        self.lost = lost
        self.min_bandwidth = min_bandwidth
        self.hosts = sorted(set(kinds) - lost)
        # If one host of a failed pair was lost, the failure says nothing about the other host.
        self.pairs = [
            t for t in trials if len(t.hosts) == 2 and not (t.problem and lost & set(t.hosts))
        ]
        self._usual = self._usual_rates()
        self.pairs_of: dict[int, list[Trial]] = defaultdict(list)
        for pair in self.pairs:
            for host in pair.hosts:
                self.pairs_of[host].append(pair)
        exact = [pair for pair in self.pairs if not pair.problem]
        self.working = {host for pair in exact for host in pair.hosts}
        self._group_sizes = Counter(map(self.group_of, self.hosts))
        self.fast = {host for pair in exact for host in pair.hosts if self._shows_fast(pair, host)}

    def group_of(self, host: int) -> tuple[object, ...]:
        """Hosts of one group are the best partners for each other, since their rates compare."""
        return self.kinds[host], self.domains.get(host), host in self.starved

    def _shows_fast(self, pair: Trial, host: int) -> bool:
        """A partner from another group counts only for a host that is alone in its own."""
        own = self.group_of(host)
        is_telling = own == self.group_of(pair.partner_of(host)) or self._group_sizes[own] < 2
        return is_telling and not self.is_slow(pair)

    def _kind_of(self, pair: Trial) -> tuple[str, ...]:
        """Two hosts of one NVLink domain are about three times as fast as two of different ones."""
        first, second = map(self.domains.get, pair.hosts)
        path = "NVLink" if first and first == second else "network"
        return path, *sorted(self.kinds[host] for host in pair.hosts)

    def is_starved(self, trial: Trial) -> bool:
        return any(host in self.starved for host in trial.hosts)

    def _usual_rates(self) -> dict[tuple[str, ...], float]:
        """Return the upper quartile, which holds even if most pairs of a small cluster are slow.

        In later rounds fewer pairs share the network, so they are faster. They are used only if
        the first two rounds have fewer than two pairs.
        """
        first: dict[tuple[str, ...], list[float]] = defaultdict(list)
        every: dict[tuple[str, ...], list[float]] = defaultdict(list)
        for pair in self.pairs:
            if pair.gb_per_s and not pair.problem and not self.is_starved(pair):
                every[self._kind_of(pair)].append(pair.gb_per_s)
                if pair.round <= 2:
                    first[self._kind_of(pair)].append(pair.gb_per_s)
        chosen = {kind: first[kind] if len(first[kind]) > 1 else every[kind] for kind in every}
        return {k: sorted(each)[math.ceil(0.75 * (len(each) - 1))] for k, each in chosen.items()}

    def usual(self, pair: Trial) -> float:
        return self._usual.get(self._kind_of(pair), 0) if len(pair.hosts) == 2 else 0

    def is_slow(self, trial: Trial) -> bool:
        """Tell whether a pair is slower than other pairs with the same devices."""
        usual = self.usual(trial)
        clearly_slower = limits.CLEARLY_SLOWER_PAIR.value * usual
        lowest = max(self._min_share * usual, min(self.min_bandwidth, clearly_slower))
        return not (trial.problem or self.is_starved(trial)) and (trial.gb_per_s or 0) < lowest

    def is_under_minimum(self, trial: Trial) -> bool:
        return not trial.problem and (trial.gb_per_s or 0) < self.min_bandwidth

    def failures_against(self, host: int) -> list[Trial]:
        """Return the failures of a host that never worked, with partners that work elsewhere."""
        if host in self.working:
            return []
        return [pair for pair in self.pairs_of[host] if pair.partner_of(host) in self.working]

    def slowness_against(self, host: int) -> list[Trial]:
        """Return the slow pairs of a host that was never fast, with partners that are."""
        if host in self.fast:
            return []
        return [
            pair
            for pair in filter(self.is_slow, self.pairs_of[host])
            if pair.partner_of(host) in self.fast
        ]

    def is_broken(self, host: int) -> bool:
        return len(self.failures_against(host)) >= _PARTNERS_TO_BLAME

    def is_slow_host(self, host: int) -> bool:
        return len(self.slowness_against(host)) >= _PARTNERS_TO_BLAME

    def is_settled(self, host: int) -> bool:
        return host in self.fast or self.is_broken(host) or self.is_slow_host(host)
