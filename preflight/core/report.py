"""The report of one host, and its JSON form."""

from __future__ import annotations

import contextlib
import math
import os
import re
import time
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal, Optional, TypeVar

from preflight import __version__
from preflight.core import text
from preflight.core.causes import CAUSES, Verdict
from preflight.core.metrics import LINKS_UP, TRANSFER
from preflight.core.policy import Override
from preflight.core.severity import HasVerdict, Status
from preflight.core.vendors import MAX_DEVICES

SCHEMA = 1
TIME_FORMAT = "%Y-%m-%dT%H:%M:%SZ"
HOST = "host"  # the owner of the checks that are about no single device
NOT_CHECKED = "not checked"
_Report = TypeVar("_Report", bound="Report")
_WAIT_ADVICE = re.compile(r"pass --wait \w+")


@dataclass(frozen=True)
class Rating:
    """The value that a metric could reach in theory, and the share of it that was reached."""

    expected: float
    share: float


@dataclass(frozen=True)
class Overridden:
    """The status that a finding had before an override changed it, and that override."""

    status: Status
    reason: Optional[str]
    file: str


@dataclass(frozen=True)
class Fingerprint:
    """Two digests. Devices of one model with the same `software` must have the same `result`."""

    software: str
    result: str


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
    # For a finding about the host: the back end whose devices it concerns, or `other-devices` if
    # it concerns no device that works. None means that it concerns every job.
    applies_to: Optional[str] = None
    ratings: dict[str, Rating] = field(default_factory=dict)  # by the name of a metric
    note: Optional[str] = None  # what a pass does not show about the speed or the load, and why
    slowed_by: Optional[str] = None  # what may have slowed the work, whether or not it was slow
    override: Optional[Overridden] = None
    fingerprint: Optional[Fingerprint] = None

    @property
    def is_waived(self) -> bool:
        """Whether it is a problem that the configuration says to ignore. Its status is `skip`."""
        return self.override is not None and self.status == "skip"


@dataclass(frozen=True)
class DeviceReport:
    """The result for one device. `probed` says whether any probe ran on it.

    The fields from `serial` to `key` identify it, and are None if the device does not report them.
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
    # Its verdict if it has no failure, when the options kept it from being checked.
    skipped_as: Optional[Verdict] = None
    # With a history: the causes of faults that a later pass has cleared, with no sign of a repair.
    unrepaired: tuple[str, ...] = ()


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
    """The result of one run. `checks` has the findings about the host and device discovery.

    Callers get the subclass `preflight.Report`, which can also show itself.
    """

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
    all_reduces: tuple[AllReduce, ...] = ()  # under `cluster`, those that it took part in
    limits: dict[str, float] = field(default_factory=dict)  # those that differ from the defaults
    overrides: tuple[Override, ...] = ()  # those for this host, whether or not a finding matched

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
        document.update(overrides=list(document["overrides"]))
        document.update(all_reduces=[{**a, "pair": [*a["pair"]]} for a in document["all_reduces"]])
        for owner in (document, *document["devices"]):
            owner["checks"] = list(owner["checks"])
        for device in document["devices"]:
            device["unrepaired"] = list(device["unrepaired"])
        return document

    @classmethod
    def from_dict(cls: type[_Report], document: object) -> _Report:
        """Read a JSON report of this or an earlier release. Raises ValueError if it is invalid."""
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
        if not all(map(math.isfinite, _numbers(report))):
            raise ValueError("it has a number that is too large, or is not a number")
        return _with_skipped_devices(report, knows_checked="checked" in document)

    def __bool__(self) -> bool:
        # Otherwise `if preflight.check():` would always be true.
        return self.ok


def _copy_from_data(report: Report) -> None:
    """Fill in `versions` and `metrics`, which release 0.1.0 had only inside `data`."""
    for check in report.checks:
        if version := check.data.get("module") or check.data.get("version"):
            name = check.name.removeprefix("discover-").removesuffix("-version")
            report.versions[name] = str(version)
    for _, check in all_checks(report):
        for name, value in check.data.items():
            if name.endswith(TRANSFER):
                with contextlib.suppress(OverflowError, TypeError, ValueError):
                    check.metrics[name] = float(value)
        if check.name == "links" and check.data.get("total") and check.data.get("comparable", True):
            with contextlib.suppress(KeyError, OverflowError, TypeError, ValueError):
                check.metrics[LINKS_UP] = float(check.data["up"])


def _numbers(report: Report) -> list[float]:
    measured: list[float] = []
    for _, check in all_checks(report):
        measured += check.metrics.values()
        for rating in check.ratings.values():
            measured += (rating.expected, rating.share)
    measured += report.limits.values()
    return [report.seconds, *measured, *(each.gb_per_s or 0 for each in report.all_reduces)]


def _with_skipped_devices(report: _Report, knows_checked: bool) -> _Report:
    """Fill in `checked` and `skipped_as`, which earlier releases did not write.

    In release 0.1.0, a device that was not checked was a busy one in a healthy report.
    """
    devices = []
    for device in report.devices:
        if not knows_checked and report.ok and device.verdict == "busy":
            device = replace(device, checked=False)
        if not device.checked and not device.skipped_as:
            device = replace(device, skipped_as="busy" if device.verdict == "busy" else "error")
        devices.append(device)
    return replace(report, devices=tuple(devices))


def with_checks(report: Report, *checks: CheckResult) -> Report:
    """Add findings about the host. `verdict.judge` then makes them count."""
    return replace(report, checks=(*report.checks, *checks))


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


def path_for_host(path: str, name: str | None = None) -> str:
    """Expand `~`, and replace `{host}` with this name, or else with this host's own."""
    return os.path.expanduser(path).replace("{host}", (name or host_name()).replace("/", "_"))


def time_stamp(seconds_ago: float = 0) -> str:
    return stamp_of(time.time() - seconds_ago)


def seconds_of(stamp: str) -> int:
    """Turn a time stamp into Unix time. Raises ValueError if it is invalid."""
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
    summary = "this run is still in progress, or it was killed"
    return error_report(host_name(), "run", "interrupted", summary, time_stamp())
