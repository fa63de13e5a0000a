"""Compares a report with a baseline, model by model. The gate and `fleet` both use this."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from preflight.checks import BASELINE, RDMA
from preflight.core import baseline, comparison, metrics, text
from preflight.core.baseline import Baseline, Key, Usual
from preflight.core.comparison import Sample
from preflight.core.finding import Finding, passed, skipped, warned
from preflight.core.fleet import metrics_of
from preflight.core.report import CheckResult, DeviceReport, Report

_FIX_RATE = "Check its cooling, power, clock settings and links, and that nothing else was running."
_FIX_COUNT = "Look for a missing card, cable or bridge, unless this host was built with fewer."
_FIX_SETTINGS = "Use the same --level, --memory and libraries for this run and for the baseline."
_FIX_MODEL = "Give --baseline a report that has this model."


def _too_low(samples: Sequence[Sample], usual: Mapping[Key, float]) -> Iterator[tuple[Sample, str]]:
    for sample in samples:
        value = usual.get(baseline.key_of(sample), 0)
        if sample.value < sample.metric.min_share["baseline"].value * value:
            if sample.metric.kind == "rate":
                yield sample, f"{sample}, {sample.value / value:.0%} of the baseline"
            else:
                yield sample, f"{sample}, where the baseline has {text.figure(value)}"


def _why_not_compared(samples: Sequence[Sample], usual: Usual) -> str | None:
    """Say which rates were left out, since a pass would otherwise promise too much."""
    ours = {baseline.key_of(sample) for sample in samples if sample.metric.kind == "rate"}
    theirs = set(filter(baseline.is_rate, usual.of_device))
    if theirs and not ours:
        return "the baseline has rates, but this run measured none on an idle device"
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


def _of_device(device: DeviceReport, usual: Usual | None) -> Finding:
    if not device.checked or any(check.status in ("fail", "error") for check in device.checks):
        return skipped("the device has not passed its own checks")
    if usual is None:
        return warned("not-checked", f"the baseline has no {device.name}", _FIX_MODEL)
    in_use = any(check.cause == "device-occupied" for check in device.checks)
    samples = baseline.samples(metrics_of(device.checks), in_use)
    if low := list(_too_low(samples, usual.of_device)):
        slow = {sample.check for sample, _ in low if sample.metric.kind == "rate"}
        summary = "; ".join(words for _, words in low)
        reasons = _reasons([check for check in device.checks if check.name in slow])
        fix = _FIX_RATE if slow else _FIX_COUNT
        return warned("degraded", comparison.with_reason(summary, reasons), fix)
    if reason := _why_not_compared(samples, usual):
        return warned("not-checked", reason, _FIX_SETTINGS)
    compared = sum(baseline.key_of(sample) in usual.of_device for sample in samples)
    return passed(f"it is as good as the baseline in {text.pluralize(compared, 'value')}")


def _of_host(report: Report, models: Mapping[str, Usual], counts_devices: bool) -> Finding:
    counts = Counter(device.name for device in report.devices if device.name in models)
    if not counts:
        return skipped("no device is of a model that the baseline has")
    notes = [
        f"{count} {model}, where the baseline has {models[model].devices:g}"
        for model, count in counts.items()
        if counts_devices and count < models[model].devices
    ]
    # A host that has lost all of its RDMA cards reports no count.
    values = {
        check.name: {metrics.ACTIVE_PORTS: 0, **check.metrics}
        for check in report.checks
        if check.name == RDMA.name and not check.expected_skip
    }
    usual = models[counts.most_common(1)[0][0]].of_host
    notes += [words for _, words in _too_low(baseline.samples(values), usual)]
    if notes:
        return warned("degraded", "; ".join(notes), _FIX_COUNT)
    return passed("the host has no fewer devices or ports than the baseline")


def compare(report: Report, given: Baseline, counts_devices: bool = True) -> Report:
    """Add the findings. `counts_devices` says that the report has all devices of the host."""

    def added(checks: Sequence[CheckResult], finding: Finding) -> tuple[CheckResult, ...]:
        return (*checks, finding.result(BASELINE.name))

    devices = tuple(
        replace(d, checks=added(d.checks, _of_device(d, given.models.get(d.name))))
        for d in report.devices
    )
    of_host = _of_host(report, given.models, counts_devices)
    return replace(report, checks=added(report.checks, of_host), devices=devices)
