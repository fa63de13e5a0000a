"""Compares a report with a baseline, model by model. The gate and `fleet` both use this."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from preflight.checks import BASELINE, BASELINE_COUNTS, RDMA, row_of
from preflight.core import baseline, comparison, metrics, text
from preflight.core.baseline import Baseline, Key, Usual
from preflight.core.comparison import Sample
from preflight.core.finding import Finding, passed, skipped, warned
from preflight.core.fleet import metrics_of
from preflight.core.report import CheckResult, DeviceReport, Report, with_checks

_FIX_RATE = (
    "Check the device's cooling, power, clock settings and links. Also check that no other "
    "process was using it."
)
_FIX_COUNT = (
    "Look for a missing cable or bridge, or a slot with fewer PCIe lanes, unless the host was "
    "built that way."
)
_FIX_HOST = (
    "Look for a missing card or cable. If the job is given only some of the host's devices, "
    "use a baseline from such a job."
)
_FIX_SETTINGS = "Use the same --level, --memory and libraries for this run and for the baseline."
_FIX_MODEL = "Give --baseline a report that has this model."


def _too_low(samples: Sequence[Sample], usual: Mapping[Key, float]) -> Iterator[tuple[Sample, str]]:
    for sample in samples:
        value = usual.get(baseline.key_of(sample), 0)
        if sample.value < sample.metric.min_share["baseline"].value * value:
            if sample.metric.kind == "rate":
                yield sample, f"{sample}, {sample.value / value:.0%} of the baseline"
            else:
                yield sample, f"{sample}, while the baseline has {text.figure(value)}"


def _why_not_compared(samples: Sequence[Sample], usual: Usual) -> str | None:
    """Say which rates were left out, since a pass would otherwise promise too much."""
    ours = {baseline.key_of(sample) for sample in samples}
    theirs = set(filter(baseline.is_rate, usual.of_device))
    if theirs and not ours:
        return "the baseline has rates, but this run measured none"
    if ours and not theirs:
        return "the baseline has no rates for this model"
    in_both = {key[0] for key in ours} & {key[0] for key in theirs}
    if differing := sorted(in_both - {key[0] for key in ours & theirs}):
        return f"the baseline ran {text.listed(differing)} at another size or with another library"
    if ours and not in_both:
        return "the baseline has none of the rates that this run measured"
    return None


def _reasons(checks: Sequence[CheckResult]) -> str:
    reasons = [check.slowed_by for check in checks if check.slowed_by]
    if any(check.metrics.get(metrics.SHARED) for check in checks):
        reasons.append("another process may have used the device")
    return "; ".join(dict.fromkeys(reasons))


def _rates(device: DeviceReport, usual: Usual | None, is_whole_host: bool) -> Finding:
    if usual is None:
        return warned("not-checked", f"the baseline has no {device.name}", _FIX_MODEL)
    if any(check.cause == "device-occupied" for check in device.checks):
        if not any(map(baseline.is_rate, usual.of_device)):
            return skipped("the baseline has no rates")
        return warned("device-occupied", "its rates were not compared, since the device is in use")
    # The rates between devices depend on which of them take part.
    checks = [c for c in device.checks if is_whole_host or row_of(c.name).scope != "group"]
    samples = [s for s in baseline.samples(metrics_of(checks)) if s.metric.kind == "rate"]
    if low := list(_too_low(samples, usual.of_device)):
        slow = {sample.check for sample, _ in low}
        reasons = _reasons([check for check in checks if check.name in slow])
        summary = comparison.with_reason("; ".join(words for _, words in low), reasons)
        return warned("degraded", summary, _FIX_RATE)
    if reason := _why_not_compared(samples, usual):
        return warned("not-checked", reason, _FIX_SETTINGS)
    if not (compared := sum(baseline.key_of(sample) in usual.of_device for sample in samples)):
        return skipped("neither this run nor the baseline has rates")
    return passed(f"it is as fast as the baseline in {text.pluralize(compared, 'rate')}")


def _with_zero_counts(check: CheckResult) -> Mapping[str, float]:
    """A check that finds no link or port at all reports no count. So does one that cannot look."""
    if check.metrics.get(metrics.HAS_LINKS) == 0:
        return {metrics.LINKS_UP: 0, **check.metrics}
    if check.name == RDMA.name and check.status != "error" and not check.expected_skip:
        return {metrics.ACTIVE_PORTS: 0, **check.metrics}
    return check.metrics


def _too_few(checks: Sequence[CheckResult], usual: Mapping[Key, float]) -> list[str]:
    values = {check.name: _with_zero_counts(check) for check in checks}
    counts = [sample for sample in baseline.samples(values) if sample.metric.kind == "count"]
    return [words for _, words in _too_low(counts, usual)]


def _counts(device: DeviceReport, usual: Usual | None) -> Finding:
    if usual and (notes := _too_few(device.checks, usual.of_device)):
        return warned("degraded", "; ".join(notes), _FIX_COUNT)
    counted = {key[0] for key in (usual.of_device if usual else ()) if not baseline.is_rate(key)}
    if not counted or not counted.issubset(c.name for c in device.checks if c.status != "skip"):
        return skipped("its links and lanes were not all counted")
    return passed("it has at least as many links and lanes as the baseline")


def _of_host(report: Report, models: Mapping[str, Usual], is_whole_host: bool) -> Finding:
    counts = Counter(device.name for device in report.devices)
    if not (known := [models[model] for model, _ in counts.most_common() if model in models]):
        return skipped("the baseline has none of this host's device models")
    needed = {model: count for usual in reversed(known) for model, count in usual.devices.items()}
    notes = [
        f"{counts[model]} {model}, while the baseline has {count:g}"
        for model, count in needed.items()
        if is_whole_host and counts[model] < count
    ]
    if notes := notes + _too_few(report.checks, known[0].of_host):
        return warned("degraded", "; ".join(notes), _FIX_HOST)
    if not is_whole_host or any(c.name == RDMA.name and c.expected_skip for c in report.checks):
        return skipped("its devices and ports were not all counted")
    return passed("the host has at least as many devices and ports as the baseline")


def compare(report: Report, given: Baseline, is_whole_host: bool = True) -> Report:
    """Add the findings. Rates and counts have one each, since a run may compare only one kind."""

    def compared(device: DeviceReport) -> DeviceReport:
        if device.skipped_as or any(check.status in ("fail", "error") for check in device.checks):
            return device
        usual = given.models.get(device.name)
        rates = _rates(device, usual, is_whole_host).result(BASELINE.name)
        counts = _counts(device, usual).result(BASELINE_COUNTS.name)
        return replace(device, checks=(*device.checks, rates, counts))

    of_host = _of_host(report, given.models, is_whole_host).result(BASELINE_COUNTS.name)
    return replace(with_checks(report, of_host), devices=tuple(map(compared, report.devices)))
