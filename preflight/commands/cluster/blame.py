"""Turns the evidence of all rounds into one finding for each host."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from preflight.commands.cluster.evidence import Evidence, Trial
from preflight.core import text
from preflight.core.finding import Finding, failed, passed, warned

_FIX_WRONG = (
    "Take the host out of service, and test its network cards. Test its devices with `preflight "
    "--level standard`."
)
_FIX_SLOW = (
    "Check the rate and the error counters of the host's ports (`ibstat` shows the rate). Also "
    "check its cables and switch ports."
)
_FIX_PATH = (
    "Check the switches between these hosts. If they are fine, one of the hosts fails "
    "intermittently."
)
_FIX_SCALE = (
    "Check the switches that join the racks. Very many hosts may need a longer --round-timeout."
)
_FIX_ALL_SLOW = "Check the rates of the ports, and that the job uses RDMA and not TCP."
_FIX_STARVED = (
    "Give each host a CPU for each device: srun --cpus-per-task N, or mpirun --bind-to none."
)


def _rate(value: float | None) -> str:
    return f"{text.figure(value or 0)} GB/s"


class _Judge:
    def __init__(self, evidence: Evidence, name_of: Callable[[int], str], variable: str) -> None:
        self._evidence = evidence
        self._name_of = name_of
        self._variable = variable

    def _partners(self, host: int, pairs: Sequence[Trial]) -> str:
        return text.listed(self._name_of(pair.partner_of(host)) for pair in pairs)

    def _broken(self, host: int) -> Finding:
        pairs = self._evidence.failures_against(host)
        wrong = [pair for pair in pairs if pair.problem == "wrong"]
        others = f"with {self._partners(host, pairs)}, which work with other hosts"
        if len(wrong) > 1:
            summary = f"its all-reduce gave wrong sums {others}: {wrong[0].summary}"
            return failed("wrong-result", summary, _FIX_WRONG)
        return failed("network-fault", f"its all-reduce failed {others}: {pairs[-1].summary}")

    def _slow(self, host: int) -> Finding:
        evidence = self._evidence
        pairs = evidence.slowness_against(host)
        best = max(pairs, key=lambda pair: pair.gb_per_s or 0)
        summary = (
            f"its all-reduce reaches {_rate(best.gb_per_s)} with {self._partners(host, pairs)}"
        )
        if (best.gb_per_s or 0) < evidence.min_bandwidth <= evidence.usual(best):
            needed = f"; {_rate(evidence.min_bandwidth)} is needed, and other pairs reach that"
            return failed("network-fault", summary + needed, _FIX_SLOW)
        summary += f", while other pairs reach {_rate(evidence.usual(best))}"
        return warned("degraded", summary, _FIX_SLOW)

    def _none_work(self) -> Finding:
        pairs = self._evidence.pairs
        if len(self._evidence.hosts) == 2:
            summary = "the all-reduce failed, and with only two hosts the faulty one is unknown"
            return failed("inconclusive", f"{summary}: {pairs[0].summary}")
        fix = (
            f"Set {self._variable} to an interface on which the hosts reach each other. Check that "
            "no firewall closes ports between them, and that the hosts and the switches use the "
            "same MTU."
        )
        summary = (
            "every pair of hosts failed, so the network configuration is the likely cause: "
            f"{pairs[0].summary}"
        )
        return failed("network-setup", summary, fix)

    def _unexplained(self, host: int) -> Finding | None:
        """Describe the failures of a host that its partners do not explain."""
        evidence = self._evidence
        pairs = [pair for pair in evidence.pairs_of[host] if pair.problem]
        if pairs and host not in evidence.working:
            summary = f"its all-reduce failed with {self._partners(host, pairs)}"
            few = "but too few hosts work to identify the faulty host"
            return failed("inconclusive", f"{summary}, {few}: {pairs[-1].summary}")
        if pairs := [pair for pair in pairs if pair.partner_of(host) in evidence.working]:
            summary = f"its all-reduce failed with {self._partners(host, pairs)}"
            summary += f", though each works with other hosts: {pairs[0].summary}"
            return failed("inconclusive", summary, _FIX_PATH)
        return None

    def own_finding(self, host: int) -> Finding | None:
        evidence = self._evidence
        if evidence.is_broken(host):
            return self._broken(host)
        if evidence.pairs and not evidence.working:
            return self._none_work()
        slow = self._slow(host) if evidence.is_slow_host(host) else None
        return self._unexplained(host) or slow

    def with_starvation(self, host: int, finding: Finding) -> Finding:
        if finding.status != "pass" or host not in self._evidence.starved:
            return finding
        summary = (
            f"{finding.summary}. Its speed was not judged, since {self._evidence.starved[host]}"
        )
        return warned("not-checked", summary, _FIX_STARVED)

    def shared_finding(self, is_explained: bool) -> Finding:
        """Judge the all-reduce of all hosts, for those with no finding of their own."""
        evidence, together = self._evidence, self._evidence.trials[0]
        what = f"the all-reduce of all {len(together.hosts)} hosts"
        if not together.problem and not evidence.is_under_minimum(together):
            return passed(f"{what} is exact, at a bus bandwidth of {_rate(together.gb_per_s)}")
        if is_explained:
            return passed(f"{what} did not pass, because of another host")
        if together.problem:
            summary = (
                f"{what} failed, but the tests of pairs did not find the cause: {together.summary}"
            )
            return failed("inconclusive", summary, _FIX_SCALE)
        needed = _rate(evidence.min_bandwidth)
        summary = f"{what} reaches {_rate(together.gb_per_s)}, and {needed} is needed"
        if evidence.is_starved(together):
            summary += ". That may be because a host has fewer CPUs than ranks"
            return failed("inconclusive", summary, _FIX_STARVED)
        return failed("network-setup", f"{summary}; no single host explains that", _FIX_ALL_SLOW)


def _is_explained(evidence: Evidence, own: Sequence[Finding]) -> bool:
    """Tell whether some host's failure accounts for what went wrong among all of them."""
    together = evidence.trials[0]
    if together.problem == "wrong":  # only wrong sums explain wrong sums
        return any(pair.problem == "wrong" for pair in evidence.pairs)
    is_lost = together.problem and evidence.lost.intersection(together.hosts)
    return bool(is_lost) or any(finding.verdict() != "healthy" for finding in own)


def judge(
    evidence: Evidence, name_of: Callable[[int], str], interface_variable: str
) -> dict[int, Finding]:
    """Return a finding for each host that took part, and was not lost."""
    if not evidence.trials:
        summary = "no other host was left for an all-reduce"
        alone = warned("inconclusive", summary, ran=False)
        if evidence.min_bandwidth:
            alone = failed("inconclusive", f"{summary}, so the bandwidth was not measured")
        return dict.fromkeys(evidence.hosts, alone)
    rules = _Judge(evidence, name_of, interface_variable)
    own = {host: found for host in evidence.hosts if (found := rules.own_finding(host))}
    shared = rules.shared_finding(_is_explained(evidence, [*own.values()]))
    together = evidence.trials[0]
    findings = {}
    for host in evidence.hosts:
        finding = own.get(host, shared)
        if together.problem and finding.status == "pass" and host not in evidence.working:
            summary = "its all-reduce failed when another host was lost, and it could not try again"
            finding = failed("inconclusive", summary)
        best = max((pair.gb_per_s or 0 for pair in evidence.pairs_of[host]), default=None)
        metrics = {"bus_gb_per_s": together.gb_per_s, "best_pair_gb_per_s": best or None}
        findings[host] = replace(rules.with_starvation(host, finding), metrics=metrics)
    return findings
