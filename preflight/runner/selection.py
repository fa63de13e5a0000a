"""Matches `--device` and `--expect` against what discovery found."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

from preflight.core import text
from preflight.core.errors import UsageError
from preflight.core.finding import Finding, failed, passed, skipped, warned
from preflight.core.options import Options
from preflight.core.selector import Want
from preflight.host import pci
from preflight.runner import discovery
from preflight.runner.discovery import Target, Vendor
from preflight.runner.host_runner import check_vendors
from preflight.runner.worker_pool import WorkerPool

_MISSING = ("no-device", "driver-missing", "library-missing")
_ASK_SLURM = (
    "Ask Slurm for some (--gres=gpu:1), or pass --device auto. If the devices are this job's all "
    "the same, name them in CUDA_VISIBLE_DEVICES or ASCEND_RT_VISIBLE_DEVICES."
)


class Selection(NamedTuple):
    targets: list[Target]
    findings: dict[str, Finding]


def _is_absent(vendor: Vendor) -> bool:
    """Its software may be installed, but it has no hardware here that the job may use."""
    hints = vendor.hints
    if vendor.targets or hints is None:
        return False
    if hints.hidden and vendor.finding.cause == "no-device":
        return True
    return not hints.nodes and vendor.finding.verdict() == "environment"


def _has_sign(vendor: Vendor) -> bool:
    hints = vendor.hints
    return not vendor.withheld and bool(
        vendor.targets or hints is None or hints.nodes or hints.driver or hints.named
    )


def _matches(want: Want, target: Target) -> bool:
    uuid = (target.identity.uuid or "").lower().partition("-")[2]
    return (
        want.applies_to(target.backend)
        and want.ordinal in (None, target.ordinal)
        and uuid.startswith(want.uuid or "")
        and want.slot in (None, target.identity.pci and pci.slot_of(target.identity.pci))
    )


def _name(want: Want) -> str:
    which = pci.address_of(want.slot) if want.slot else want.uuid or want.ordinal
    return ":".join(str(part) for part in (want.backend, which) if part is not None) or "any"


def _refuse_ambiguity(want: Want, vendors: list[Vendor], found: list[Target]) -> None:
    present = [v.backend for v in vendors if v.targets and want.applies_to(v.backend)]
    if want.ordinal is not None and len(present) > 1:
        choices = text.listed((f"{backend}:{want.ordinal}" for backend in present), "or")
        raise UsageError(f"--device: this host has more than one vendor; write {choices}")
    if want.uuid and len(found) > 1:
        raise UsageError(f"--device: {len(found)} UUIDs start with {want.uuid}; give more of it")


def _count(options: Options, chosen: int, unmet: list[Want], visible: list[Target]) -> Finding:
    data = {"selected": chosen, "expected": options.expect}
    selected = f"{text.pluralize(chosen, 'device')} selected"
    if not visible:
        return failed("no-device", "no accelerator was found", data=data)
    if unmet:
        wanted, seen = (
            text.truncated_list([_name(want) for want in unmet]),
            text.truncated_list([t.id for t in visible]),
        )
        fix = "Choose among those: indices count from 0 after the visibility variables."
        return failed("no-device", f"{wanted} not found; the job sees {seen}", fix, data=data)
    if chosen < options.expect:
        fix = "Check what the job was given, and the kernel log for a device that dropped out."
        return failed("no-device", f"{selected}; {options.expect} expected", fix, data=data)
    return passed(selected, **data)


def _vendor_finding(vendor: Vendor, is_named: bool, others_work: bool) -> Finding:
    """Only a vendor that was asked for, or that seems to be here, can fail the run."""
    nothing_there = vendor.finding.cause in _MISSING and not _has_sign(vendor)
    if not is_named and _is_absent(vendor) and (others_work or nothing_there):
        return replace(skipped(vendor.finding.summary), data=vendor.finding.data)
    return vendor.finding


def _widen_for_auto(
    pool: WorkerPool, vendors: list[Vendor], findings: dict[str, Finding]
) -> tuple[Want, ...]:
    """Add other vendors' GPUs to `vendors`, or the CPU if there is nothing else to check."""
    wants = [Want()] if any(map(_has_sign, vendors)) else []
    is_withheld = any(vendor.withheld for vendor in vendors)
    why = "Slurm gave this job no GPU" if is_withheld else "there is no sign of an accelerator"
    others = None if is_withheld else discovery.discover_other_gpus(pool)
    if others and others.hints:
        if gpus := [target for target in others.targets if target.identity.for_auto]:
            vendors.append(others)
            wants += [Want(target.backend, target.ordinal) for target in gpus]
        else:
            why = "no accelerator can be checked"
            summary = f"not checked: {text.truncated_list(others.hints.nodes)}"
            summary += ", which OpenCL does not offer"
            summary += f" ({others.finding.summary})"
            fix = "Install the GPU's OpenCL driver, or name the devices to check in --device."
            findings[f"discover-{others.backend}"] = warned("library-missing", summary, fix)
    if not wants:
        findings["auto"] = passed(f"{why}, so the CPU is checked instead")
        vendors += discovery.discover(pool, ["cpu"])
    return tuple(wants) or (Want("cpu"),)


def select(pool: WorkerPool, options: Options, judge: bool = True) -> Selection:
    """With `judge`, each vendor's setup is checked too, while its worker is at hand."""
    wants = options.selector.wants
    vendors = discovery.discover(pool, options.selector.backends(), options.wait)
    findings: dict[str, Finding] = {}
    is_withheld = any(vendor.withheld for vendor in vendors)
    if options.selector.auto:
        wants = _widen_for_auto(pool, vendors, findings)

    visible = [target for vendor in vendors for target in vendor.targets]
    chosen: set[str] = set()
    unmet = []
    for want in wants:
        found = [target for target in visible if _matches(want, target)]
        _refuse_ambiguity(want, vendors, found)
        chosen.update(target.id for target in found)
        unmet += [] if found else [want]

    for vendor in vendors:
        is_named = any(want.backend == vendor.backend for want in wants)
        others_work = bool(chosen) and all(want.backend for want in unmet)
        finding = _vendor_finding(vendor, is_named, others_work)
        findings[f"discover-{vendor.backend}"], vendor.absent = finding, finding.status == "skip"
    findings = (
        {**check_vendors(pool, vendors, options, bool(chosen)), **findings} if judge else findings
    )
    explained = any(finding.verdict() != "healthy" for finding in findings.values())
    count = _count(options, len(chosen), unmet, visible)
    if is_withheld and count.cause and unmet:
        count = replace(count, summary=discovery.WITHHELD, fix=_ASK_SLURM)
    # Beside the reason why a driver did not start, a missing device is only an echo.
    findings["device-count"] = skipped(count.summary) if explained and count.cause else count

    targets = [target for target in visible if target.id in chosen]
    _hand_over_workers(vendors, chosen)
    return Selection(targets, findings)


def _hand_over_workers(vendors: list[Vendor], chosen: set[str]) -> None:
    """Starting a driver is the slowest step, so each vendor's first device reuses that start."""
    for vendor in vendors:
        first = next((t for t in vendor.targets if t.id in chosen and not t.worker), None)
        if first:
            first.worker = vendor.worker
        elif vendor.worker:
            vendor.worker.close()
