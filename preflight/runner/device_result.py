"""What the checks found on one device."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from preflight.backends.base.sensors import Labels
from preflight.checks import EVIDENCE, MONITORING, row_of
from preflight.config import overrides
from preflight.core.causes import Verdict
from preflight.core.check_spec import SITE_COLUMN
from preflight.core.finding import Finding, failed
from preflight.core.options import Options
from preflight.core.policy import Override
from preflight.core.report import DeviceReport
from preflight.runner import failures, plan
from preflight.runner.discovery import Target


@dataclass
class DeviceResult:
    """The findings of one device, by the name of their check."""

    target: Target
    findings: dict[str, Finding] = field(default_factory=dict)
    skip_reason: str | None = None  # why `--on-busy skip` did not probe it
    is_busy: bool = False  # it was skipped because another process uses it
    halt_reason: str | None = None  # why nothing more is tried on it
    named: frozenset[str] = frozenset()  # the checks in `--only`; each counts as evidence
    labels: Labels = field(default_factory=Labels)
    overrides: list[Override] = field(default_factory=list)  # `findings` stay without them

    def in_effect(self, name: str, finding: Finding) -> Finding:
        """Return a finding with the status that it will have in the report."""
        card = overrides.Card(
            self.target.identity.name, self.target.identity.uuid, self.labels.serial
        )
        return overrides.in_effect(self.overrides, name, finding, card)

    def _checks_that_ran(self) -> list[str]:
        """A call that failed has read nothing, so it does not count if its failure is waived."""
        return [
            name
            for name, finding in self.findings.items()
            if finding.ran and finding.halts == self.in_effect(name, finding).halts
        ]

    @property
    def _has_evidence(self) -> bool:
        ran = self._checks_that_ran()
        is_script_named = SITE_COLUMN in self.named and any(
            row_of(name).column == SITE_COLUMN for name in ran
        )
        return is_script_named or any(row_of(n).is_evidence or n in self.named for n in ran)

    @property
    def _probed(self) -> bool:
        ran = self._checks_that_ran()
        return not self.skip_reason and any(row_of(name).needs_context for name in ran)

    def _as_reported(self, finding: Finding) -> Finding:
        """Being in use is no failure if the user asked to skip such a device."""
        if self.is_busy and finding.cause == "device-occupied":
            return replace(finding, status="warn")
        return finding

    @property
    def has_failed(self) -> bool:
        return any(
            self._as_reported(self.in_effect(*each)).is_failure for each in self.findings.items()
        )

    def may_pass_later(self) -> bool:
        found = (self.in_effect(*each) for each in self.findings.items())
        failing = [finding for finding in found if finding.is_failure]
        return bool(failing or self.is_busy) and all(each.is_temporary for each in failing)

    def completed(self, options: Options) -> DeviceResult:
        """Return a copy in which each check has a result. It fails if nothing was read from it."""
        findings = plan.complete(self.findings, options, self.target.backend, self.halt_reason)
        device = replace(self, findings=findings)
        if crashes := self.target.monitoring_crashes:
            findings[MONITORING.name] = failures.monitoring_warning(crashes[0])
        if doubt := self.target.identity.doubt:
            for name, finding in findings.items():
                if finding.verdict() == "faulty" and row_of(name).needs_context:
                    summary = f"{finding.summary}. But {doubt}"
                    findings[name] = replace(
                        finding, status="error", summary=summary, fails_if_peer_passes=True
                    )
        if not device._probed and not device.has_failed:
            for name, finding in findings.items():
                if finding.fails_unless_probed:
                    findings[name] = finding.as_failure()
        planned = [check for check in plan.planned(options) if not check.on_host]
        if planned and not (device._has_evidence or device.has_failed or self.skip_reason):
            summary = f"nothing could be read from the device: {findings[planned[0].name].summary}"
            findings[EVIDENCE.name] = failed("not-checked", summary)
        return device

    def _skipped_as(self) -> Verdict | None:
        if self.is_busy:
            return "busy"
        is_known = self.has_failed or (self._has_evidence and not self.skip_reason)
        return None if is_known else "error"

    def report(self) -> DeviceReport:
        """Convert this to the form that a report holds. `verdict.judge` then sets the verdict."""
        identity, labels = self.target.identity, self.labels
        return DeviceReport(
            self.target.id,
            identity.name,
            identity.uuid,
            identity.pci,
            "healthy",
            self._probed,
            tuple(self._as_reported(each).result(name) for name, each in self.findings.items()),
            key=identity.key,
            skipped_as=self._skipped_as(),
            serial=labels.serial,
            board=labels.board,
            firmware=labels.firmware,
            driver=labels.driver,
            smi_id=labels.smi_id,
        )
