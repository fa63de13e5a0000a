"""Enough of the device's memory is free. A small allocation works even when it is not."""

from __future__ import annotations

from typing import Any

from preflight import text
from preflight.backends.facts import Holder, Occupancy
from preflight.backends.protocol import Device
from preflight.errors import Unavailable
from preflight.finding import Finding, failed, warned
from preflight.host import processes
from preflight.options import Options
from preflight.process.linux import WORKER_NAME
from preflight.values import Amount

_DEFAULT_MINIMUM = Amount(50, is_percent=True)
_SMALLEST_CONTEXT = 100 << 20  # less than this beyond the idle level is no process
_HOLDERS_NAMED = 3


def _describe(holder: Holder, node_prefix: str) -> dict[str, Any]:
    process = processes.describe(holder.pid, node_prefix)
    return {
        "pid": holder.pid,
        "bytes": holder.held_bytes,
        "user": process.user if process else None,
        "command": process.command if process else None,
        "age_seconds": round(process.age) if process else None,
    }


def _others(now: Occupancy) -> tuple[list[dict[str, Any]], int]:
    """The holders, largest first, and the bytes in use that are not the driver's or ours."""
    listed = [_describe(holder, now.node_prefix) for holder in now.holders or ()]
    ours = [holder for holder in listed if holder["command"] == WORKER_NAME]
    used = now.total - now.free - now.idle_bytes - sum(holder["bytes"] or 0 for holder in ours)
    others = [holder for holder in listed if holder not in ours]
    if now.system_memory or used < _SMALLEST_CONTEXT:
        used = 0
    return sorted(others, key=lambda holder: -(holder["bytes"] or 0)), used


def in_use(now: Occupancy) -> bool | None:
    """Whether anyone else uses the device, or None where that cannot be told."""
    if any(_others(now)):
        return True
    return None if not now.measured or (now.system_memory and now.holders is None) else False


def _name(holder: dict[str, Any]) -> str:
    who = "not visible from here, so in another container or on the host"
    if holder["command"] is not None:
        who = f"{holder['user']}, {holder['command']}, {text.duration(holder['age_seconds'])}"
    held = "is on it" if holder["bytes"] is None else f"holds {text.size(holder['bytes'])}"
    return f"pid {holder['pid']} ({who}) {held}"


def _who(now: Occupancy, holders: list[dict[str, Any]], used: int) -> list[str]:
    sentences = [_name(holder) for holder in holders[:_HOLDERS_NAMED]]
    if len(holders) > _HOLDERS_NAMED:
        sentences.append(f"So do {len(holders) - _HOLDERS_NAMED} more")
    if used and now.holders is None:
        sentences.append(f"{now.source} cannot list who holds the rest")
    elif used and not holders:
        hidden = "; a container sees only its own processes" if processes.in_container() else ""
        sentences.append(f"{now.source} lists no process that holds the rest{hidden}")
    return sentences


def _fix(holders: list[dict[str, Any]], used: int) -> str:
    if holders and holders[0]["command"] is not None:
        pid = holders[0]["pid"]
        return f"Stop pid {pid} if it is left over from an earlier job, or pass --wait 2m."
    if holders or used:
        return "Find the holder from the host, choose another device, or pass --wait 2m."
    return "Lower --min-free, or choose a device with more memory."


def run(device: Device, options: Options) -> Finding:
    now = device.occupancy()
    if not now.measured:
        raise Unavailable(f"{now.source} does not say how much is free")
    holders, used = _others(now)
    minimum = options.min_free or (None if now.system_memory else _DEFAULT_MINIMUM)
    data = {"free_bytes": now.free, "total_bytes": now.total, "source": now.source}
    shared: dict[str, Any] = {"data": {**data, "holders": holders}, "in_use": in_use(now)}
    free = f"{text.share(now.free, now.total)} free"
    who = _who(now, holders, used)

    if minimum is not None and now.free < minimum.of(now.total):
        summary = ". ".join([f"{free}; {minimum} is needed", *who])
        return failed("device-occupied", summary, _fix(holders, used), **shared)
    if now.exclusive and holders:
        summary = ". ".join([f"{free}, but the device admits one process at a time", *who])
        return failed("device-occupied", summary, _fix(holders, used), **shared)
    if who:
        fix = "If the job should have the device to itself, stop the other process."
        summary = ". ".join([f"{free}, and the device is shared", *who])
        return warned("device-occupied", summary, fix, **shared)
    return Finding("pass", free, **shared)
