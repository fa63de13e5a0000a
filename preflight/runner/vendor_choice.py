"""Decides which vendors a run uses, and what `--device` means on this host.

AMD is a second choice, because many hosts have an AMD card only for their display. Next to another
vendor's devices, its GPUs are part of `all`. But unless `--device` names it, it is left out of bare
indices, `local`, `--expect` and the devices for a job, and it may lack its runtime.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

from preflight.checks import AUTO, DISCOVERY
from preflight.core import text
from preflight.core.finding import OTHER_DEVICES, Finding, passed, skipped, warned
from preflight.core.options import Options
from preflight.core.selector import Want
from preflight.core.severity import is_problem
from preflight.core.vendors import BACKENDS
from preflight.runner import discovery
from preflight.runner.discovery import Vendor
from preflight.runner.worker_pool import WorkerPool


class Choice(NamedTuple):
    """The vendors of a run, and the findings about those that were left out."""

    vendors: list[Vendor]
    wants: tuple[Want, ...]
    findings: dict[str, Finding]
    uncounted: list[str]  # the back ends whose devices do not count for `--expect`


def has_sign(vendor: Vendor) -> bool:
    hints = vendor.hints
    return not vendor.withheld and bool(
        vendor.targets or hints is None or hints.nodes or hints.driver or hints.named
    )


def _has_hardware(vendor: Vendor) -> bool:
    is_here = vendor.targets or vendor.hints is None or vendor.hints.nodes
    return bool(is_here and BACKENDS[vendor.backend].accelerator and not vendor.withheld)


def _is_optional(vendor: Vendor) -> bool:
    return bool(BACKENDS[vendor.backend].second_choice_node) and not vendor.is_named


def _cannot_be_used(vendor: Vendor) -> bool:
    """Whether an optional vendor has no device for this job, for a reason that is no fault."""
    is_no_fault = (
        vendor.finding.verdict() == "environment" and vendor.finding.cause != "init-failed"
    )
    return _is_optional(vendor) and not vendor.targets and is_no_fault


def _discover(pool: WorkerPool, options: Options) -> tuple[list[Vendor], tuple[Want, ...], bool]:
    """Return the vendors, what the wants mean on this host, and whether a first choice is here."""
    selector = options.device
    second = tuple(name for name in selector.backends() if BACKENDS[name].second_choice_node)
    vendors = discovery.discover(pool, [b for b in selector.backends() if b not in second], options)
    if has_first_choice := any(map(_has_hardware, vendors)):
        is_for_job = options.is_for_job or options.spans_hosts or options.framework
        wants = (
            want._replace(without=second)
            if want.ordinal is not None or (is_for_job and not want.is_one_device)
            else want
            for want in selector.wants
        )
        selector = selector._replace(wants=tuple(wants))
    # If the run fails anyway, it has the time to find out why a device node is missing.
    rest = selector.likely_backends() if has_first_choice or selector.auto else selector.backends()
    vendors += discovery.discover(pool, [name for name in rest if name in second], options)
    if any(_has_hardware(vendor) for vendor in vendors if vendor.backend in second):
        for vendor in vendors:  # CUDA_VISIBLE_DEVICES may be meant for AMD's GPUs
            vendor.hints = vendor.hints and vendor.hints._replace(named=False)
    return vendors, selector.wants, has_first_choice


def _leave_out(vendor: Vendor, vendors: list[Vendor], findings: dict[str, Finding]) -> None:
    """Go on without a vendor. Its failure becomes a skip, and its installation is not checked."""
    vendors.remove(vendor)
    findings[DISCOVERY[vendor.backend].name] = replace(
        skipped(vendor.finding.summary), data=vendor.finding.data, applies_to=vendor.backend
    )
    if vendor.worker:
        vendor.worker.close()


def _other_gpus(
    pool: WorkerPool, vendors: list[Vendor], findings: dict[str, Finding], has_first_choice: bool
) -> list[Want]:
    """Add to `vendors` the GPUs that only OpenCL can check. Warn about those that nothing can."""
    unusable = [v for v in vendors if _cannot_be_used(v) and _has_hardware(v)]
    others = discovery.discover_other_gpus(pool, bool(unusable))
    if not (others and others.hints):
        return []
    served = (None, *(vendor.backend for vendor in vendors if vendor.targets))
    gpus = [target for target in others.targets if target.identity.for_auto not in served]
    unchecked = [] if gpus else list(others.hints.nodes)
    for vendor in unusable:
        assert vendor.hints
        if any(target.identity.for_auto == vendor.backend for target in gpus):
            _leave_out(vendor, vendors, findings)
        elif not (vendor.hints.is_data_centre or has_first_choice):
            _leave_out(vendor, vendors, findings)
            unchecked.append(f"an AMD GPU ({vendor.finding.summary})")
    if unchecked:
        summary = f"not checked: {text.truncated_list(unchecked)}, which OpenCL does not offer"
        summary += f" ({others.finding.summary})"
        fix = "Install the GPU's runtime or OpenCL driver, or name the devices in --device."
        warning = warned("library-missing", summary, fix, applies_to=OTHER_DEVICES)
        findings[DISCOVERY[others.backend].name] = warning
    if gpus:
        vendors.append(others)
    return [Want(target.backend, target.ordinal) for target in gpus]


def _note_unusable(vendors: list[Vendor], findings: dict[str, Finding]) -> None:
    """Next to working devices, a second choice that cannot be used gets only a note."""
    for vendor in [vendor for vendor in vendors if _cannot_be_used(vendor)]:
        _leave_out(vendor, vendors, findings)
        if _has_hardware(vendor):
            name = DISCOVERY[vendor.backend].name
            note = f"this host's AMD GPUs are not checked: {vendor.finding.summary}"
            findings[name] = replace(findings[name], note=note, expected_skip=True)


def _with_cpu(
    pool: WorkerPool, options: Options, vendors: list[Vendor], findings: dict[str, Finding]
) -> tuple[Want, ...]:
    why = "there is no sign of an accelerator"
    if any(vendor.withheld for vendor in vendors):
        why = "Slurm gave this job no GPU"
    elif any(map(is_problem, findings.values())):
        why = "no accelerator can be checked"
    findings[AUTO.name] = passed(f"{why}, so the CPU is checked instead")
    vendors += discovery.discover(pool, ["cpu"], options)
    return (Want("cpu"),)


def choose(pool: WorkerPool, options: Options) -> Choice:
    vendors, wants, has_first_choice = _discover(pool, options)
    findings: dict[str, Finding] = {}
    is_withheld = any(vendor.withheld for vendor in vendors)
    others: list[Want] = []
    if options.device.auto and not is_withheld:
        others = _other_gpus(pool, vendors, findings, has_first_choice)
    if has_first_choice:
        _note_unusable(vendors, findings)
    for backend in options.device.likely_backends():
        if not any(want.applies_to(backend) for want in wants):
            reason = (
                "the host also has another vendor's devices, so this run uses these only if "
                "--device names them"
            )
            findings[DISCOVERY[backend].name] = skipped(reason, expected=True)
    if options.device.auto:
        own = (vendor for vendor in vendors if BACKENDS[vendor.backend].accelerator)
        wants = (*(wants if any(map(has_sign, own)) else ()), *others)
        wants = wants or _with_cpu(pool, options, vendors, findings)
    uncounted = [vendor.backend for vendor in vendors if has_first_choice and _is_optional(vendor)]
    return Choice(vendors, wants, findings, uncounted)
