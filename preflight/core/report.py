"""The report and its parts."""

from __future__ import annotations

import os
import time
from dataclasses import asdict, dataclass
from typing import Any, Literal

from preflight import __version__
from preflight.core.causes import CAUSES, EXIT_CODES, Verdict

SCHEMA = 1
TIME_FORMAT = "%Y-%m-%dT%H:%M:%SZ"

Status = Literal["pass", "warn", "fail", "skip", "error"]


@dataclass(frozen=True)
class CheckResult:
    """What one check found. `summary`, `fix` and `data` are for people, and may change."""

    name: str
    status: Status
    cause: str | None
    summary: str
    fix: str | None
    seconds: float
    data: dict[str, Any]


@dataclass(frozen=True)
class DeviceReport:
    """One device. `probed` says whether any probe ran on it.

    The fields after `checks` identify it in a repair ticket, and are None where it does not tell.
    """

    id: str
    name: str
    uuid: str | None
    pci: str | None
    verdict: Verdict
    probed: bool
    checks: tuple[CheckResult, ...]
    serial: str | None = None
    board: str | None = None
    firmware: str | None = None
    driver: str | None = None
    smi_id: str | None = None


@dataclass(frozen=True)
class Report:
    """One run. Its own `checks` are about the host and discovery."""

    version: str
    verdict: Verdict
    host: str
    started: str
    seconds: float
    level: str
    seed: int
    checks: tuple[CheckResult, ...]
    devices: tuple[DeviceReport, ...]
    kernel: str | None = None  # the Linux release
    replay: str | None = None  # the shell command that repeats this run

    @property
    def ok(self) -> bool:
        return self.verdict == "healthy"

    @property
    def exit_code(self) -> int:
        return EXIT_CODES[self.verdict]

    def to_dict(self) -> dict[str, Any]:
        """The JSON report, as plain dicts and lists."""
        head = {"schema": SCHEMA, "version": self.version, "verdict": self.verdict}
        document: dict[str, Any] = {**head, "exit_code": self.exit_code, **asdict(self)}
        document["devices"] = list(document["devices"])
        for owner in (document, *document["devices"]):
            owner["checks"] = list(owner["checks"])
        return document

    def raise_for_status(self) -> None:
        """Raise `PreflightError` unless the verdict is healthy."""
        if not self.ok:
            raise PreflightError(self)

    def __bool__(self) -> bool:
        # Otherwise `if preflight.check():` would always be green.
        return self.ok

    def __str__(self) -> str:
        from preflight.formats import table

        return table.render(self).rstrip("\n")


class PreflightError(RuntimeError):
    """Raised by `Report.raise_for_status`. Its message is the table."""

    def __init__(self, report: Report) -> None:
        super().__init__(report)
        self.report = report


def host_name() -> str:
    """Slurm's own name for a node is the one that it can be drained by."""
    return os.environ.get("SLURMD_NODENAME") or os.uname().nodename


def time_stamp(seconds_ago: float = 0) -> str:
    return time.strftime(TIME_FORMAT, time.gmtime(time.time() - seconds_ago))


def unfinished(level: str = "quick", seed: int = 0) -> Report:
    """What stands in a report file until the run ends."""
    summary, fix = "this run is still going, or it was killed", CAUSES["interrupted"].fix
    check = CheckResult("run", "error", "interrupted", summary, fix, 0.0, {})
    return Report(__version__, "error", host_name(), time_stamp(), 0.0, level, seed, (check,), ())
