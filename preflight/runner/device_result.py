"""What the checks found on one device, and the verdict that follows from it."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from preflight.backends.base.sensors import Labels
from preflight.checks import CHECKS
from preflight.core.causes import Verdict
from preflight.core.finding import Finding
from preflight.core.report import DeviceReport
from preflight.core.severity import worst
from preflight.runner.discovery import Target


@dataclass
class DeviceResult:
    """The findings of one device, by the name of their check."""

    target: Target
    findings: dict[str, Finding] = field(default_factory=dict)
    skip_reason: str | None = None  # why `--on-busy skip` did not probe it
    is_busy: bool = False  # it was skipped because someone was seen to use it
    halt_reason: str | None = None  # why nothing more is tried on it
    named: frozenset[str] = frozenset()  # by `--only`; a result of these is all that was asked for
    labels: Labels = field(default_factory=Labels)

    def _checks_that_ran(self) -> list[str]:
        return [name for name, finding in self.findings.items() if finding.ran and name in CHECKS]

    @property
    def has_evidence(self) -> bool:
        return any(
            CHECKS[name].is_evidence or name in self.named for name in self._checks_that_ran()
        )

    @property
    def probed(self) -> bool:
        ran = self._checks_that_ran()
        return not self.skip_reason and any(CHECKS[name].needs_context for name in ran)

    def verdict_for_run(self, strict: bool = False) -> Verdict:
        """Return what the device adds to the run's verdict. Being skipped as busy adds nothing."""
        return worst(
            finding.verdict(strict)
            for finding in self.findings.values()
            if not self._is_excused(finding)
        )

    def _is_excused(self, finding: Finding) -> bool:
        return self.is_busy and finding.cause == "device-occupied"

    def verdict(self, strict: bool = False) -> Verdict:
        """Return the device's own verdict. It is healthy only if something was read from it."""
        is_known = self.has_evidence and not self.skip_reason
        unless: Verdict = "busy" if self.is_busy else "healthy" if is_known else "error"
        return worst([self.verdict_for_run(strict), unless])

    def may_pass_later(self) -> bool:
        failing = [finding for finding in self.findings.values() if finding.verdict() != "healthy"]
        return bool(failing or self.is_busy) and all(each.is_temporary for each in failing)

    def report(self, strict: bool) -> DeviceReport:
        identity, labels = self.target.identity, self.labels
        shown = {
            name: replace(finding, status="warn") if self._is_excused(finding) else finding
            for name, finding in self.findings.items()
        }
        return DeviceReport(
            self.target.id,
            identity.name,
            identity.uuid,
            identity.pci,
            self.verdict(strict),
            self.probed,
            tuple(finding.result(name) for name, finding in shown.items()),
            key=identity.key,
            checked=self.verdict() == "healthy" or self.verdict_for_run() != "healthy",
            serial=labels.serial,
            board=labels.board,
            firmware=labels.firmware,
            driver=labels.driver,
            smi_id=labels.smi_id,
        )
