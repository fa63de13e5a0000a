"""Compares each device with its peers: the devices of the same model, with the same software."""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import replace

from preflight.core import comparison, text
from preflight.core.finding import Finding
from preflight.core.metrics import DEVICES, TUNED
from preflight.runner.device_result import DeviceResult

_FIX = (
    "A bug in the driver, the libraries or preflight is more likely than a hardware fault. Try "
    "another driver or image. Also try the same software on another host."
)
_FIX_SCRIPT = "A bug in the script is more likely than a hardware fault. Run the script by hand."
_FIX_COUNT = (
    "Check the card's slot, bridges and cables, unless the host was built with fewer links."
)


def _model(result: DeviceResult) -> tuple[str, str]:
    return result.target.backend, result.target.identity.name


def _all_peer_findings(
    result: DeviceResult, name: str, results: list[DeviceResult]
) -> list[Finding]:
    """Return what the other devices of the same model found in a check."""
    peers = (peer for peer in results if peer is not result and _model(peer) == _model(result))
    return [peer.findings[name] for peer in peers if name in peer.findings]


def _peer_findings(result: DeviceResult, name: str, results: list[DeviceResult]) -> list[Finding]:
    """Return the peers' findings, except those that were computed with another library."""
    own = result.findings[name].metrics.get(TUNED)
    found = _all_peer_findings(result, name, results)
    return [each for each in found if own is None or each.metrics.get(TUNED, own) == own]


def compare(results: list[DeviceResult]) -> None:
    _downgrade_common_failures(results)
    _blame_if_peer_passes(results)
    _compare_digests(results)
    _flag_fallbacks(results)
    _flag_shortfalls(results)


def _blame_if_peer_passes(results: list[DeviceResult]) -> None:
    """Fail a doubtful wrong answer if another device of the same model gets it right."""
    for result in results:
        for name, finding in result.findings.items():
            if not finding.fails_if_peer_passes:
                continue
            if any(peer.status == "pass" for peer in _peer_findings(result, name, results)):
                summary = (
                    f"{finding.summary}. Another device of the same model gives the right result"
                )
                result.findings[name] = replace(
                    finding, status="fail", cause="wrong-result", summary=summary, fix=None
                )
            elif finding.status != "skip":
                doubt = "No device of this model passed, so this may be a software bug"
                summary = f"{finding.summary}. {doubt}"
                result.findings[name] = replace(finding, summary=summary, fix=finding.fix or _FIX)


def _downgrade_common_failures(results: list[DeviceResult]) -> None:
    """If all devices fail a computation in the same way, report an `error` with the same cause.

    This does not apply if a peer gave another result, because then a software bug is unlikely.
    """
    groups: dict[tuple[str, str], list[DeviceResult]] = defaultdict(list)
    for result in results:
        for name, finding in result.findings.items():
            if finding.status == "fail" and finding.signature:
                groups[name, finding.signature].append(result)
    for (name, signature), failing in groups.items():
        peers = (peer for result in failing for peer in _peer_findings(result, name, results))
        differing = (p.status == "pass" or p.signature not in (None, signature) for p in peers)
        if len(failing) < 2 or any(differing):
            continue
        for result in failing:
            finding = result.findings[name]
            summary = f"{finding.summary}. All {len(failing)} devices failed in the same way"
            fix = _FIX_SCRIPT if finding.cause == "script-found-fault" else _FIX
            result.findings[name] = replace(finding, status="error", summary=summary, fix=fix)


def _disagreement(finding: Finding, peers: list[Finding]) -> Finding | None:
    """Fail a device that most of its peers contradict. With no majority, report an `error`."""
    undecided = None
    for what, own in finding.digests.items():
        votes = Counter(each.digests[what] for each in (finding, *peers) if what in each.digests)
        [(usual, most)], total = votes.most_common(1), sum(votes.values())
        if 2 * most <= total:
            summary = f"{what} differs among {total} devices of the same model, with no majority"
            fix = (
                "Run the check again with more devices of the same model, to see which one differs."
            )
            undecided = undecided or replace(
                finding, status="error", summary=summary, cause="wrong-result", fix=fix
            )
        elif own != usual:
            summary = f"{what} differs from that of {text.pluralize(most, 'other device')}"
            return replace(finding, status="fail", summary=summary, cause="wrong-result", fix=None)
    return undecided


def _compare_digests(results: list[DeviceResult]) -> None:
    for result in results:
        for name, finding in result.findings.items():
            if finding.digests and not finding.is_failure:
                peers = _peer_findings(result, name, results)
                compared = 1 + sum(bool(peer.digests) for peer in peers)
                finding = finding.with_metrics(**{DEVICES: compared})
                result.findings[name] = _disagreement(finding, peers) or finding


def _flag_fallbacks(results: list[DeviceResult]) -> None:
    """Warn if the vendor's library did not start on a device, although it does on a peer."""
    for result in results:
        for name, finding in result.findings.items():
            if finding.status != "pass" or finding.metrics.get(TUNED) != 0:
                continue
            if any(p.metrics.get(TUNED) for p in _all_peer_findings(result, name, results)):
                summary = f"the vendor's library starts on a peer, but not here; {finding.summary}"
                result.findings[name] = replace(
                    finding, status="warn", cause="driver-error", summary=summary
                )


def _flag_shortfalls(results: list[DeviceResult]) -> None:
    """Warn about a device that is slower than its peers, or has fewer links."""
    members = {}
    for index, result in enumerate(results):
        in_use = any(finding.in_use for finding in result.findings.values())
        samples = [
            sample
            for name, finding in result.findings.items()
            for sample in comparison.samples_of(name, finding.metrics, in_use)
        ]
        members[index] = comparison.Member(index, _model(result), samples)
    found: dict[tuple[int, str], list[comparison.Shortfall]] = defaultdict(list)
    for index, shortfall in comparison.shortfalls(members, "peers"):
        found[index, shortfall.sample.check].append(shortfall)
    for (index, name), shortfalls in found.items():
        findings = results[index].findings
        findings[name] = _with_shortfalls(findings[name], shortfalls)


def _with_shortfalls(finding: Finding, shortfalls: list[comparison.Shortfall]) -> Finding:
    """Turn a pass into a warning. An earlier warning keeps its cause, and gets these words too."""
    lines = (f"{s.sample}, while its peers have {text.figure(s.usual)}" for s in shortfalls)
    summary, kinds = "; ".join(lines), {each.sample.metric.kind for each in shortfalls}
    if finding.status == "warn":
        summary = f"{finding.summary}. Also, {summary}"
    if "rate" in kinds:
        summary = comparison.with_reason(summary, finding.slowed_by)
    if finding.status == "pass":
        fix = _FIX_COUNT if kinds == {"count"} else None
        return replace(finding, status="warn", cause="degraded", summary=summary, fix=fix)
    return replace(finding, summary=summary) if finding.status == "warn" else finding


def fail_lost_links(results: list[DeviceResult]) -> None:
    """For a job with several devices, turn the warnings that would stop it into failures."""
    for result in results:
        for name, finding in result.findings.items():
            if finding.fails_with_several_devices:
                result.findings[name] = finding.as_failure()
