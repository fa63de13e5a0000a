"""The report of one host, and its JSON form."""

from __future__ import annotations

import contextlib
import os
import re
import time
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal, Optional

from preflight import __version__
from preflight.core import text
from preflight.core.causes import CAUSES, Verdict
from preflight.core.rates import TRANSFER
from preflight.core.severity import HasVerdict, Status
from preflight.core.vendors import MAX_DEVICES

SCHEMA = 1
TIME_FORMAT = "%Y-%m-%dT%H:%M:%SZ"
HOST = "host"  # the owner of the checks that are about no single device
NOT_CHECKED = "not checked"
LINKS_UP = "links_up"  # a metric that should be the same on every device of a model
ACTIVE_PORTS = "active_ports"  # the metric of the RDMA ports that a job can use
_WAIT_ADVICE = re.compile(r"pass --wait \w+")


@dataclass(frozen=True)
class CheckResult:
    """What one check found. `summary`, `fix` and `data` are for people, and may change."""

    name: str
    status: Status
    cause: Optional[str]
    summary: str
    fix: Optional[str]
    seconds: float
    data: dict[str, Any]
    subject: Optional[str] = None  # the part that it is about, such as a link or a call
    metrics: dict[str, float] = field(default_factory=dict)
    # The options left the check out, or it is a probe that cannot apply to this hardware.
    expected_skip: bool = False


@dataclass(frozen=True)
class DeviceReport:
    """One device. `probed` says whether any probe ran on it.

    The fields from `serial` to `key` identify it, and are None where the device does not tell.
    """

    id: str
    name: str
    uuid: Optional[str]
    pci: Optional[str]
    verdict: Verdict
    probed: bool
    checks: tuple[CheckResult, ...]
    serial: Optional[str] = None
    board: Optional[str] = None
    firmware: Optional[str] = None
    driver: Optional[str] = None
    smi_id: Optional[str] = None
    key: Optional[str] = None  # the same in every run on this host, unlike `id`
    # False if the options left it unchecked. It is then not healthy, yet does not fail the run.
    checked: bool = True
    last_probed: Optional[str] = None  # with a history, when a probe last ran on it


@dataclass(frozen=True)
class AllReduce:
    """One all-reduce across hosts. Round 1 has all of them, and the later rounds have pairs."""

    round: int
    hosts: int
    ranks: int
    pair: tuple[str, ...]  # the names of its hosts, if they are two
    result: Literal["exact", "slow", "wrong", "failed"]
    gb_per_s: Optional[float]  # the bus bandwidth


@dataclass(frozen=True)
class Report(HasVerdict):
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
    kernel: Optional[str] = None  # the Linux release
    replay: Optional[str] = None  # the shell command that repeats this run
    versions: dict[str, str] = field(default_factory=dict)  # of the driver and the toolkits
    picked: tuple[str, ...] = ()  # by `pick` or `run`, whose verdict is only about these devices
    changes: tuple[str, ...] = ()  # with a history, what is new since the last run
    all_reduces: tuple[AllReduce, ...] = ()  # that it took part in, under `cluster`

    @property
    def checked(self) -> bool:
        """False if the run did not fail, but checked no device either."""
        return not self.ok or any(device.checked for device in self.devices)

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON report, as plain dicts and lists."""
        head = {"schema": SCHEMA, "version": self.version, "verdict": self.verdict}
        document: dict[str, Any] = {**head, "exit_code": self.exit_code, **asdict(self)}
        document.update(devices=list(document["devices"]), picked=list(self.picked))
        document.update(changes=list(self.changes), checked=self.checked)
        document.update(all_reduces=[{**a, "pair": [*a["pair"]]} for a in document["all_reduces"]])
        for owner in (document, *document["devices"]):
            owner["checks"] = list(owner["checks"])
        return document

    @classmethod
    def from_dict(cls, document: object) -> Report:
        """Read a JSON report of this or an earlier release. Raises ValueError if it is none."""
        import msgspec

        if not isinstance(document, dict) or not {"schema", "host", "devices"} <= set(document):
            raise ValueError("it is not preflight's report of a host")
        if (schema := document["schema"]) != SCHEMA:
            raise ValueError(f"its schema is {schema!r}, and this release reads {SCHEMA}")
        if isinstance(document["devices"], list) and len(document["devices"]) > MAX_DEVICES:
            raise ValueError(f"it has more than {MAX_DEVICES} devices, which is the limit")
        try:
            report = msgspec.convert(document, cls)
        except msgspec.ValidationError as error:
            raise ValueError(f"it has a missing or wrong field: {error}") from None
        if "versions" not in document:
            _copy_from_data(report)
        return report if "checked" in document else _with_unchecked_devices(report)

    def raise_for_status(self) -> None:
        """Raise `PreflightError` unless the verdict is healthy."""
        if not self.ok:
            raise PreflightError(self)

    def __bool__(self) -> bool:
        # Otherwise `if preflight.check():` would always be true.
        return self.ok

    def __str__(self) -> str:
        from preflight.formats import table

        return table.render(self).rstrip("\n")

    def _repr_pretty_(self, printer: Any, _: bool) -> None:
        """IPython calls this in a terminal, and `_repr_html_` in a notebook."""
        printer.text(str(self))

    def _repr_html_(self) -> str:
        from preflight.formats import notebook

        return notebook.render(self)


class PreflightError(RuntimeError):
    """Raised by `Report.raise_for_status`. Its message is the table."""

    def __init__(self, report: Report) -> None:
        super().__init__(report)
        self.report = report


def _copy_from_data(report: Report) -> None:
    """Fill in `versions` and `metrics`, which release 0.1.0 had only inside `data`."""
    for check in report.checks:
        if version := check.data.get("module") or check.data.get("version"):
            name = check.name.removeprefix("discover-").removesuffix("-version")
            report.versions[name] = str(version)
    for _, check in all_checks(report):
        for name in (name for name in check.data if name.endswith(TRANSFER)):
            with contextlib.suppress(OverflowError, TypeError, ValueError):
                check.metrics[name] = float(check.data[name])
        if check.name == "links" and check.data.get("total") and check.data.get("comparable", True):
            with contextlib.suppress(KeyError, OverflowError, TypeError, ValueError):
                check.metrics[LINKS_UP] = float(check.data["up"])


def _with_unchecked_devices(report: Report) -> Report:
    """Fill in `checked`. In release 0.1.0, such a device was a busy one in a healthy report."""
    devices = (replace(d, checked=not (report.ok and d.verdict == "busy")) for d in report.devices)
    return replace(report, devices=tuple(devices))


def with_wait_advice(report: Report, wait: float) -> Report:
    """If the run had `--wait`, make each fix that offers that option ask for a longer time."""

    def reworded(checks: tuple[CheckResult, ...]) -> tuple[CheckResult, ...]:
        longer = f"raise --wait above {text.duration(wait)}"
        return tuple(replace(c, fix=c.fix and _WAIT_ADVICE.sub(longer, c.fix)) for c in checks)

    if not wait:
        return report
    devices = tuple(replace(device, checks=reworded(device.checks)) for device in report.devices)
    return replace(report, checks=reworded(report.checks), devices=devices)


def state_of(subject: Report | DeviceReport) -> str:
    """Return the verdict of a host or of a device, as it is shown to people."""
    return subject.verdict if subject.checked else NOT_CHECKED


def all_checks(report: Report) -> list[tuple[str, CheckResult]]:
    """Return every check, with the id of its device or `HOST`."""
    on_devices = [(device.id, check) for device in report.devices for check in device.checks]
    return [*((HOST, check) for check in report.checks), *on_devices]


def host_name() -> str:
    """Return this host's name. Slurm's own name comes first, since `scontrol` needs that one."""
    return os.environ.get("SLURMD_NODENAME") or os.uname().nodename


def time_stamp(seconds_ago: float = 0) -> str:
    return stamp_of(time.time() - seconds_ago)


def seconds_of(stamp: str) -> int:
    """Turn a time stamp into Unix time. Raises ValueError if it is none."""
    from datetime import datetime, timezone  # strptime takes far longer to import

    moment = datetime.fromisoformat(stamp.replace("Z", "+00:00"))
    return int(moment.replace(tzinfo=moment.tzinfo or timezone.utc).timestamp())


def stamp_of(seconds: float) -> str:
    return time.strftime(TIME_FORMAT, time.gmtime(seconds))


def error_report(host: str, check: str, cause: str, summary: str, started: str = "") -> Report:
    """Make a report for a host that has given no result."""
    result = CheckResult(check, "error", cause, summary, CAUSES[cause].fix, 0.0, {})
    return Report(__version__, "error", host, started, 0.0, "quick", 0, (result,), ())


def unfinished() -> Report:
    """Make the report that a report file holds until the run ends."""
    summary = "this run is still going, or it was killed"
    return error_report(host_name(), "run", "interrupted", summary, time_stamp())
