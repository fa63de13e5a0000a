"""The summary, fix and command for a cause found in a log. Most texts are the live checks'."""

from __future__ import annotations

from dataclasses import replace

from preflight.core.causes import CAUSES
from preflight.logs import fixes
from preflight.logs.fixes import HOST
from preflight.logs.place import Place
from preflight.logs.result import Evidence, LogFinding
from preflight.logs.signature import Meaning, Owner

_ON_HOST = frozenset(
    {"workdir-missing", "disk-full", "shm-too-small", "resource-limit", "path-unavailable"}
)
ON_DEVICE = frozenset(CAUSES) - _ON_HOST
# With these causes, the same job would probably work on another host.
_OF_ONE_HOST = {"driver-missing", "driver-mismatch", "fabric-not-ready", "init-failed"}
_OF_ONE_HOST |= {"device-occupied", "network-port", "network-fault"}


def _command(cause: str, meaning: Meaning) -> str | None:
    """Return the preflight command that would confirm the cause, if there is one."""
    if meaning.command is not None:
        return meaning.command or None
    if cause in fixes.NETWORK_COMMANDS:
        return fixes.NETWORK_COMMANDS[cause]
    if cause in _ON_HOST or meaning.vendor == HOST:
        return (
            f"preflight --device cpu {fixes.HOST_OPTIONS[cause]}"
            if cause in fixes.HOST_OPTIONS
            else None
        )
    if cause == "forked-after-init":  # only the job's own code can reproduce this
        return None
    device = meaning.device or meaning.vendor
    words = ("preflight", device and f"--device {device}", fixes.DEVICE_OPTIONS.get(cause))
    if cause in fixes.BUILD_CAUSES:
        return " ".join(filter(None, words)) + " --framework torch  # or the job's own"
    return " ".join(filter(None, words))


def owner_of(cause: str) -> Owner:
    """Say whose problem a cause is when a live check has found it."""
    return "hardware" if CAUSES[cause].verdict == "faulty" else "environment"


def blames_host(meaning: Meaning) -> bool:
    cause = str(meaning.cause)
    is_hardware = owner_of(cause) == "hardware" and cause not in fixes.OF_THE_JOB
    if meaning.owner == "hardware" or meaning.ending == "node-failure" or is_hardware:
        return True
    return cause in _OF_ONE_HOST and meaning.owner != "job"


def device_of(meaning: Meaning, place: Place) -> str | None:
    """Name the device as --device takes it. An index is of no use without its vendor."""
    vendor = place.vendor if meaning.vendor in (HOST, None) else meaning.vendor
    if meaning.device or meaning.cause in _ON_HOST or not (vendor and place.device):
        return meaning.device
    return f"{vendor}:{place.device.lower()}"


def finding(
    meaning: Meaning, place: Place, evidence: Evidence, follow_on: tuple[Evidence, ...]
) -> LogFinding:
    """Build the finding for a root cause and the errors that followed from it."""
    cause = str(meaning.cause)
    summary, choices = (
        fixes.OF_THE_JOB.get(cause, CAUSES[cause].meaning),
        fixes.FIXES.get(cause, {}),
    )
    collective = "collective" if meaning.ending == "collective-timeout" else None
    keys = (*filter(None, (collective, meaning.program, meaning.vendor)), None)
    fix = next((choices[key] for key in keys if key in choices), CAUSES[cause].fix)
    summary, fix = meaning.headline or summary, meaning.fix or fix
    meaning = replace(meaning, device=device_of(meaning, place))
    return LogFinding(
        cause=cause,
        owner=meaning.owner or ("job" if cause in fixes.OF_THE_JOB else owner_of(cause)),
        device=meaning.device,
        summary=f"{summary} {meaning.summary}" if meaning.summary else summary,
        # The flags in a fix are those of the main command, not of `explain`.
        fix=fix.replace("pass --", "run preflight with --"),
        command=_command(cause, meaning),
        evidence=evidence,
        echoes=follow_on,
        host=place.host,
        rank=place.rank,
    )
