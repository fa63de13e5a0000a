"""Matches `--device` and `--expect` against what discovery found."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

from preflight.checks import DEVICE_COUNT, DISCOVERY
from preflight.config import overrides
from preflight.core import text
from preflight.core.errors import UsageError
from preflight.core.finding import OTHER_DEVICES, Finding, failed, passed, skipped, warned
from preflight.core.options import Options
from preflight.core.selector import Want
from preflight.core.vendors import BACKENDS, VARIABLES
from preflight.runner import discovery, vendor_choice
from preflight.runner.discovery import Target, Vendor
from preflight.runner.host_runner import check_vendors
from preflight.runner.worker_pool import WorkerPool

_MISSING = ("no-device", "driver-missing", "library-missing")
_ASK_SLURM = (
    "Ask Slurm for a GPU (--gres=gpu:1), or pass --device auto. If the devices do belong to this "
    f"job, name them in {text.listed(VARIABLES, 'or')}."
)


class Selection(NamedTuple):
    """The devices to check, and the findings about the drivers and the count."""

    targets: list[Target]
    findings: dict[str, Finding]


def _is_absent(vendor: Vendor) -> bool:
    """Whether the vendor has no hardware here that the job may use, even if it has software."""
    hints = vendor.hints
    if vendor.targets or hints is None:
        return False
    if hints.hidden and vendor.finding.cause == "no-device":
        return True
    return not hints.nodes and vendor.finding.verdict() == "environment"


def _refuse_ambiguity(want: Want, vendors: list[Vendor], found: list[Target]) -> None:
    present = [v.backend for v in vendors if v.targets and want.applies_to(v.backend)]
    if want.ordinal is not None and len(present) > 1:
        which = "local" if want.is_local else want.ordinal
        choices = text.listed((f"{backend}:{which}" for backend in present), "or")
        raise UsageError(f"--device: this host has more than one vendor; write {choices}")
    if want.uuid and len(found) > 1:
        raise UsageError(
            f"--device: {len(found)} UUIDs start with {want.uuid}; give more characters of the UUID"
        )


def _count(
    options: Options, chosen: int, extra: int, unmet: list[Want], visible: list[Target]
) -> Finding:
    """`extra` of the chosen devices do not count for `--expect`."""
    data = {"selected": chosen, "expected": options.expect}
    selected = f"{text.pluralize(chosen, 'device')} selected"
    if not visible:
        fix = (
            "Give the job its devices (container flags, scheduler request, visibility variables). "
            "For another kind of GPU, such as Intel's, pass --device opencl. To check the CPU, "
            "pass --device cpu."
        )
        return failed("no-device", "no accelerator was found", fix, data=data)
    if unmet:
        wanted, seen = (
            text.truncated_list(list(map(str, unmet))),
            text.truncated_list([t.id for t in visible]),
        )
        fix = (
            "Choose one of the visible devices, which `preflight list` shows. Indices start at 0, "
            "and count only the visible devices."
        )
        summary = f"{wanted} not found; the job sees {seen}"
        return failed("no-device", summary, fix, data=data, applies_to=OTHER_DEVICES)
    if chosen < options.expect:
        fix = (
            "Check which devices the job was given. Look for a lost device in the kernel log "
            "(`sudo dmesg`)."
        )
        return failed("no-device", f"{selected}; {options.expect} expected", fix, data=data)
    if chosen - extra < options.expect and options.expect > 1:
        fix = "Look for a lost device. To count AMD's GPUs as well, pass --device all,amd."
        summary = f"{chosen - extra} selected, not counting AMD's GPUs; {options.expect} expected"
        return failed("no-device", summary, fix, data=data)
    return passed(selected, **data)


def _warn_about_rank(want: Want, vendors: list[Vendor]) -> Finding | None:
    """Warn if a rank above 0 gets the only device, though no variable has hidden the others."""
    [vendor] = (each for each in vendors if each.targets and want.applies_to(each.backend))
    variables = vendor.hints.variables if vendor.hints else {}
    of_job = [variables[name] for name in BACKENDS[vendor.backend].variables if name in variables]
    lists = of_job or variables.values()  # the job's variables precede the container's
    is_narrowed = any(each != "all" and "," not in each.strip(", ") for each in lists)
    if not want.ordinal or is_narrowed or not BACKENDS[vendor.backend].accelerator:
        return None
    vendor.lacks_local_device = True
    summary = (
        f"the local rank is {want.ordinal}, but the host has only {vendor.targets[0].id}, and no "
        "visibility variable asks for only one device"
    )
    fix = (
        "Look for a lost device in the kernel log (`sudo dmesg`). If the ranks share one device, "
        "name it in --device."
    )
    return warned("no-device", summary, fix)


def _vendor_finding(vendor: Vendor, is_named: bool, others_work: bool) -> Finding:
    """Turn a failure into a skip, unless the vendor was asked for or seems to be here."""
    nothing_there = vendor.finding.cause in _MISSING and not vendor_choice.has_sign(vendor)
    if not is_named and _is_absent(vendor) and (others_work or nothing_there):
        return replace(skipped(vendor.finding.summary), data=vendor.finding.data)
    return vendor.finding


def _is_meant(want: Want, target: Target) -> bool:
    identity = target.identity
    is_match = want.matches(target.backend, target.ordinal, identity.uuid, identity.pci)
    return is_match and bool(
        want.backend or want.is_one_device or not identity.is_integrated_graphics
    )


def select(pool: WorkerPool, options: Options, judge: bool = True) -> Selection:
    """Find the selected devices. With `judge`, also check each vendor's installation."""
    vendors, wants, findings, uncounted = vendor_choice.choose(pool, options)
    is_withheld = any(vendor.withheld for vendor in vendors)
    visible = [target for vendor in vendors for target in vendor.targets]
    chosen: set[str] = set()
    unmet, rank_warning = [], None
    for want in wants:
        # The launcher may have left each rank only its own device.
        if want.is_local and sum(want.applies_to(target.backend) for target in visible) == 1:
            rank_warning = _warn_about_rank(want, vendors) or rank_warning
            want = want._replace(ordinal=0)
        found = [target for target in visible if _is_meant(want, target)]
        _refuse_ambiguity(want, vendors, found)
        chosen.update(target.id for target in found)
        if not found:
            unmet.append(want)

    for vendor in vendors:
        is_named = any(want.backend == vendor.backend for want in wants)
        others_work = bool(chosen) and all(want.backend for want in unmet)
        finding = _vendor_finding(vendor, is_named, others_work)
        findings[DISCOVERY[vendor.backend].name] = replace(finding, applies_to=vendor.backend)
        vendor.absent = finding.status == "skip"
    if judge:
        findings = {**check_vendors(pool, vendors, options, bool(chosen)), **findings}
    failing = (name for name, finding in findings.items() if finding.is_failure)
    explained = any(not overrides.may_be_waived(options.policy.overrides, name) for name in failing)
    extra = sum(target.id in chosen and target.backend in uncounted for target in visible)
    count = _count(options, len(chosen), extra, unmet, visible)
    if is_withheld and count.cause and unmet:
        count = replace(count, summary=discovery.WITHHELD, fix=_ASK_SLURM)
    # If a driver did not start, that is the finding, and the missing devices only follow from it.
    if explained and count.cause:
        count = skipped(count.summary)
    findings[DEVICE_COUNT.name] = rank_warning if rank_warning and not count.cause else count

    targets = [target for target in visible if target.id in chosen]
    _hand_over_workers(vendors, chosen)
    return Selection(targets, findings)


def _hand_over_workers(vendors: list[Vendor], chosen: set[str]) -> None:
    """Give each vendor's worker to its first device, since starting a driver is slow."""
    for vendor in vendors:
        first = next((t for t in vendor.targets if t.id in chosen and not t.worker), None)
        if first:
            first.worker = vendor.worker
        elif vendor.worker:
            vendor.worker.close()
