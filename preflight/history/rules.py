"""Compares a run with the remembered state, and brings that state up to date.

These rules add findings to a report. They never set a verdict.
"""

from __future__ import annotations

import os
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import replace

from preflight import checks
from preflight.backends.base.types import UNIDENTIFIED, Identity
from preflight.config import overrides
from preflight.core import comparison, metrics, text, verdict
from preflight.core.causes import EXIT_CODES
from preflight.core.finding import Finding, failed, passed, skipped, warned
from preflight.core.options import Options
from preflight.core.report import HOST, CheckResult, DeviceReport, Report, seconds_of, with_checks
from preflight.core.severity import is_problem, severity, verdict_of, worst
from preflight.core.vendors import CONTAINER_VARIABLES, VARIABLES
from preflight.history import faults, identity, outcomes, repairs, trends
from preflight.history.state import (
    HEALTHY,
    MISSING,
    REPLACED,
    DeviceState,
    Fault,
    HostState,
    State,
    View,
)
from preflight.history.store import Entry, host_key
from preflight.host import nccl_settings

TEMPERATURE = "temperature"  # the name of that series
MAX_HOSTS, _MAX_VIEWS = 1024, 64


def _view_name(options: Options) -> str:
    """Name what decides which devices and ports a run sees."""
    names = (*VARIABLES, *CONTAINER_VARIABLES, nccl_settings.HCA, nccl_settings.DISABLE)
    variables = [f"{name}={os.environ[name]}" for name in names if name in os.environ]
    return text.printable(" ".join([*map(str, options.device.wants), *variables]))


def _may_be_renumbered() -> bool:
    """Tell whether a variable hides devices, so that the others have new indices."""
    has_some = any(os.environ.get(name, "all") != "all" for name in CONTAINER_VARIABLES)
    return has_some or any(name in os.environ for name in VARIABLES)


def _is_shown(result: CheckResult) -> bool:
    return is_problem(result) or result.is_waived


def _own_failure(results: Sequence[CheckResult]) -> str | None:
    """Return the cause of this run's own failure. Being busy or interrupted is none."""
    failures = (c for c in results if verdict_of(c) not in ("healthy", "busy"))
    own = [c for c in failures if c.cause != "interrupted"]
    return max(own, key=severity).cause if own else None


def _series(samples: Sequence[comparison.Sample]) -> list[tuple[str, float]]:
    """Return the values that `preflight history` plots."""
    rates = (s for s in samples if s.metric.kind == "rate" and "history" in s.metric.min_share)
    series = [(f"{sample.label}, {sample.metric.unit}", sample.value) for sample in rates]
    if temperatures := [sample.value for sample in samples if sample.name == metrics.CELSIUS]:
        series.append((TEMPERATURE, max(temperatures)))
    return series


def _describe(device: DeviceState) -> str:
    names = filter(None, (device.uuid, device.pci, device.serial and f"serial {device.serial}"))
    return f"{device.id} ({', '.join([device.name, *names])}) was last seen at {device.last_seen}"


class Comparison:
    """One run against the state. `entries` gets the rows to store."""

    def __init__(
        self, report: Report, identities: Mapping[str, Identity], state: State, options: Options
    ) -> None:
        self._report, self._identities = report, identities
        self._state, self._options = state, options
        self._host_name, view_name = text.printable(report.host), _view_name(options)
        self._host = state.hosts[self._host_name] = state.hosts.pop(self._host_name, HostState())
        self._view = self._host.views[view_name] = self._host.views.pop(view_name, View())
        self._view.devices = [each for each in self._view.devices if each in state.devices]
        self._changes = outcomes.Changes(options, report.started)
        self._by_record: dict[str, DeviceReport] = {}
        self.entries: list[Entry] = []

    def _history_command(self, *arguments: str) -> str:
        return shlex.join(["preflight", "history", str(self._options.history), *arguments])

    def _clear_command(self, record: str) -> str:
        known = self._state.devices[record]
        name = known.uuid if known.uuid and record == known.key else record
        return self._history_command("--clear", name)

    def _faults_of_card(self, record: str) -> tuple[str, list[Fault]]:
        """Return the faults that count for a device, and the record that holds the last of them.

        A card's fault counts for its partitions too, but only the whole card can disprove it.
        """
        past = self._state.devices[record]
        found = past.faults
        if past.is_partition:
            for name, whole in identity.other_layouts(past, self._state).items():
                if whole.faults:
                    record, found = name, [*found, *whole.faults]
        return record, found

    def _take_faults_of_partitions(self, whole: DeviceState) -> None:
        for partition in identity.other_layouts(whole, self._state).values():
            whole.faults += partition.faults
            whole.unrepaired += partition.unrepaired
            partition.faults, partition.unrepaired, partition.outcome = [], [], REPLACED

    def _results(
        self, found: Mapping[str, Finding], cards: Sequence[overrides.Card]
    ) -> tuple[CheckResult, ...]:
        results = [finding.result(name) for name, finding in found.items()]
        return overrides.applied(self._report.overrides, results, cards)

    def _decision(self, fault: Fault, device: DeviceReport) -> overrides.Decision:
        return faults.decision(self._report, fault, [overrides.card_of(device)])

    def _counted_faults(self, record: str, device: DeviceReport) -> list[Fault]:
        remembered = self._faults_of_card(record)[1]
        return [fault for fault in remembered if self._decision(fault, device).status == "fail"]

    def _remembered_fault(self, record: str, device: DeviceReport) -> CheckResult:
        (holder, remembered), name = self._faults_of_card(record), checks.REMEMBERED_FAULT.name
        if not remembered or any(verdict_of(check) == "faulty" for check in device.checks):
            return skipped("").result(name)
        remembered = self._counted_faults(record, device) or remembered
        fault = remembered[-1]
        summary = (
            f"{fault.check} failed at {fault.started}, and has not passed an equally thorough test "
            "since then"
        )
        proof = f"run the check {fault.check} again with --history, at --level {fault.depth.level}"
        if fault.depth.command_key:
            runs = f"--repeat {fault.depth.settings[metrics.RUNS]:.0f}"
            proof = f"run the same command again with `preflight compare --history`, with {runs}"
        fix = "Take the device out of service. "
        fix += f"After the repair, {proof}, or run: {self._clear_command(holder)}"
        found = failed(
            fault.cause, f"{summary}: {fault.summary}", fix, data={"replay": fault.replay}
        )
        return overrides.changed(found.result(name), self._decision(fault, device))

    def _note_labels(self, past: DeviceState, device: DeviceReport) -> None:
        """A label that this run could not read keeps its value."""
        if not (past.id and _may_be_renumbered()):  # keep the host's index
            past.id = device.id
        past.host, past.last_seen = self._host_name, self._report.started
        past.last_probed = self._report.started if device.probed else past.last_probed
        past.name, past.serial = text.printable(device.name), device.serial or past.serial
        if device.pci or not past.pci:
            past.key, past.uuid, past.pci = device.key, device.uuid, device.pci
            known = self._identities[device.id]
            past.chip, past.is_partition, past.layout = known.chip, known.is_partition, known.layout

    def _device(self, device: DeviceReport, record: str) -> DeviceReport:
        past, options = self._state.devices[record], self._options
        if self._identities[device.id] == UNIDENTIFIED and past.name:
            device = replace(device, name=past.name, uuid=past.uuid, pci=past.pci, key=past.key)
        self._note_labels(past, device)
        if not past.is_partition:
            self._take_faults_of_partitions(past)
        faults.update(self._state, record, self._by_record, self._report, options)
        samples, now = comparison.samples(device.checks), seconds_of(self._report.started)
        show, clear = self._history_command(), self._clear_command(record)
        found = {
            checks.GROWN_COUNTERS.name: trends.counters(samples, past.counters, now, show),
            checks.LOWER_RATES.name: trends.rates(samples, past.rates, options, clear),
        }
        found[checks.FEWER_LINKS.name], is_worse = trends.counts(
            samples, past.counts, "link-fault", clear
        )
        own = [
            self._remembered_fault(record, device),
            *self._results(found, [overrides.card_of(device)]),
        ]
        results, added = [*device.checks, *own], filter(_is_shown, own)
        unrepaired = {
            f.cause for f in past.unrepaired if self._decision(f, device).status == "fail"
        }
        compared = replace(
            device,
            checks=(*device.checks, *added),
            last_probed=past.last_probed,
            unrepaired=tuple(sorted(unrepaired)),
        )
        judged, changes = verdict.judge_device(compared, options.strict), []
        if judged.checked:
            changes += outcomes.update(
                past, results, options, device, self._counted_faults(record, device)
            )
        changes += outcomes.events(results, is_worse)
        self._changes.add(device.id, changes, past.unreported, past.id)
        earlier = map(verdict_of, past.problems.values())
        code = EXIT_CODES[worst([judged.verdict, *earlier])] if judged.checked else None
        failure = _own_failure(device.checks)
        self.entries.append(Entry(record, code, failure, device.probed, _series(samples), changes))
        return compared

    def _note_absence(self, record: str, outcome: str) -> None:
        """Note that a device is missing or was replaced. A healthy one is replaced silently."""
        past = self._state.devices[record]
        has_moved = outcome == REPLACED and past.host != self._host_name
        if has_moved or past.outcome == outcome:
            return
        changes, was_healthy = [f"{past.outcome} -> {outcome}"], past.outcome == HEALTHY
        past.outcome = outcome
        self.entries.append(Entry(record, changes=changes, is_present=False))
        if outcome == MISSING or not was_healthy:
            self._changes.add(past.id, changes, past.unreported, past.id)

    def _can_count_devices(self) -> bool:
        """A job needs only enough devices. Slurm and a card's partitions change their number."""
        searches = {row.name for row in checks.DISCOVERY.values()}
        has_failed = any(
            check.name in searches and verdict_of(check) != "healthy"
            for check in self._report.checks
        )
        is_partitioned = any(each.is_partition for each in self._identities.values())
        is_for_job = self._options.is_for_job or "SLURM_JOB_ID" in os.environ
        return not (has_failed or is_partitioned or is_for_job)

    def _missing_devices(self, devices: Sequence[DeviceReport], records: list[str]) -> Finding:
        if not self._can_count_devices():
            return skipped("")
        known, before = self._state.devices, self._view.devices
        present = [record for device, record in zip(devices, records) if device.key]
        unidentified = sum(not d.key and self._identities[d.id] == UNIDENTIFIED for d in devices)
        # The devices of a vendor that this run has left out on purpose are not missing.
        unsearched = {check.name for check in self._report.checks if check.expected_skip}
        prefixes = tuple(f"{b}:" for b, row in checks.DISCOVERY.items() if row.name in unsearched)
        present += [record for record in before if known[record].id.startswith(prefixes)]
        gone = [record for record in before if record not in present]
        # Each new device stands for one that is gone, and first for the one whose slot it has.
        gone.sort(key=lambda record: known[record].outcome != REPLACED)
        new = len(set(present) - set(before))
        for record in gone[:new]:
            if known[record].outcome == MISSING:
                self._note_absence(record, REPLACED)
        gone = gone[new:]
        self._view.devices = [*present, *gone]
        if len(gone) <= unidentified:
            return skipped("") if gone else passed("")
        if not unidentified:
            for record in gone:
                self._note_absence(record, MISSING)
        summary = f"the host had {len(before)} devices, and has {len(present) + unidentified}: "
        summary += "; ".join(_describe(known[record]) for record in gone)
        fix = (
            "Look for the device on the PCI bus (`lspci`) and in the kernel log (`sudo dmesg`). "
            "If it was removed on purpose, "
        )
        return failed("no-device", summary, f"{fix}run: {self._clear_command(gone[0])}")

    def _changed_driver(self) -> Finding:
        devices, known = self._report.devices, self._host.driver
        now = {d.id.partition(":")[0]: text.printable(d.driver) for d in devices if d.driver}
        changed = [
            f"the {backend} driver has changed from {known[backend]} to {version}"
            for backend, version in now.items()
            if known.get(backend, version) != version
        ]
        known.update(now)
        return warned("changed", "; ".join(changed)) if changed else passed("")

    def _host_findings(self, devices: list[DeviceReport], records: list[str]) -> list[CheckResult]:
        report, host, view = self._report, self._host, self._view
        samples, now = comparison.samples(report.checks), seconds_of(report.started)
        found = {
            checks.FEWER_DEVICES.name: self._missing_devices(devices, records),
            checks.CHANGED_DRIVER.name: self._changed_driver(),
            checks.GROWN_COUNTERS.name: trends.counters(
                samples, host.counters, now, self._history_command()
            ),
        }
        found[checks.FEWER_LINKS.name], is_worse = trends.counts(
            samples, view.counts, "network-port", self._history_command("--clear", HOST)
        )
        own = self._results(found, overrides.cards_of_host(devices))
        # What `compare` could not blame on a device is about its command, and not about the host.
        results = [*(check for check in report.checks if check.name != checks.COMPARE.name), *own]
        repairs.update_host(host, results, report.started)
        changes = [
            *outcomes.update(view, results, self._options),
            *outcomes.events(results, is_worse),
        ]
        self._changes.add(HOST, changes, host.unreported, HOST)
        code = EXIT_CODES[worst(verdict_of(each, self._options.strict) for each in results)]
        key = host_key(self._host_name)
        self.entries.append(Entry(key, code, _own_failure(results), changes=changes))
        return list(filter(_is_shown, own))

    def _add_earlier_changes(self) -> None:
        """Leave out a device that only other views have, so that their runs still report it."""
        elsewhere = {record for view in self._host.views.values() for record in view.devices}
        elsewhere -= set(self._view.devices)
        for record, past in self._state.devices.items():
            seen = self._by_record.get(record)
            if seen or (past.host == self._host_name and record not in elsewhere):
                has_other_id = _may_be_renumbered() and not (seen and seen.id == past.id)
                self._changes.add_earlier(past.unreported, "the host's " if has_other_id else "")
        self._changes.add_earlier(self._host.unreported)

    def _forget_oldest(self) -> None:
        """Keep the state small where each container has a new name. A fault is never forgotten."""
        state = self._state
        for name in list(self._host.views)[:-_MAX_VIEWS]:
            del self._host.views[name]
        for name in list(state.hosts)[:-MAX_HOSTS]:
            del state.hosts[name]
            state.devices = {k: d for k, d in state.devices.items() if d.host != name or d.faults}

    def run(self) -> Report:
        """Return the report with what the past adds."""
        report, state = self._report, self._state
        matches = identity.match(report.devices, self._identities, state, self._host, self._view)
        self._by_record = dict(zip(matches.records, report.devices))
        self._add_earlier_changes()
        for record in matches.replaced:
            self._note_absence(record, REPLACED)
        devices = list(map(self._device, report.devices, matches.records))
        report = with_checks(report, *self._host_findings(devices, matches.records))
        self._forget_oldest()
        return replace(report, devices=tuple(devices), changes=tuple(self._changes.lines))
