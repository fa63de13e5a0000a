"""Check that enough device memory is free, and name the processes that hold the rest.

A small test allocation would not show this, since it succeeds on a nearly full device.
"""

from __future__ import annotations

from typing import Any

from preflight.backends.base import occupancy
from preflight.backends.base.protocol import Device
from preflight.backends.base.types import Occupancy
from preflight.core import limits, text
from preflight.core.errors import ContextNeeded, Unavailable
from preflight.core.finding import Finding, failed, warned
from preflight.core.options import Options
from preflight.core.values import Amount
from preflight.host import processes

_HOLDERS_NAMED = 3
_CHECK_FIRST = "Run the check before the job first uses the device."


def _describe(user: occupancy.User) -> dict[str, Any]:
    process = user.process
    return {
        "pid": user.pid,
        "bytes": user.held_bytes,
        "user": process.user if process else None,
        "command": process.command if process else None,
        "age_seconds": round(process.age) if process else None,
    }


def _name(holder: dict[str, Any]) -> str:
    who = "not visible from here, so it is in another container or on the host"
    if holder["command"] is not None:
        who = f"{holder['user']}, {holder['command']}, {text.duration(holder['age_seconds'])}"
    held = (
        "is using the device" if holder["bytes"] is None else f"holds {text.size(holder['bytes'])}"
    )
    return f"pid {holder['pid']} ({who}) {held}"


def _who(now: Occupancy, holders: list[dict[str, Any]], used: int) -> list[str]:
    """Return sentences that say who holds the memory."""
    sentences = [_name(holder) for holder in holders[:_HOLDERS_NAMED]]
    if len(holders) > _HOLDERS_NAMED:
        sentences.append(f"{len(holders) - _HOLDERS_NAMED} more processes use the device")
    if used and now.holders is None:
        sentences.append(f"{now.source} cannot list the processes that hold the rest")
    elif used and not holders:
        hidden = "; a container sees only its own processes" if processes.in_container() else ""
        sentences.append(f"{now.source} lists no process that holds the rest{hidden}")
    return sentences


def _fix(holders: list[dict[str, Any]], used: int) -> str:
    if holders and holders[0]["command"] is not None:
        pid = holders[0]["pid"]
        return f"Stop pid {pid} if it is left over from an earlier job, or pass --wait 2m."
    if holders or used:
        return (
            "Find the process from the host (outside any container), choose another device, or "
            "pass --wait 2m."
        )
    return "Lower --min-free, or choose a device with more memory."


def run(device: Device, options: Options) -> Finding:
    now = device.occupancy()
    if not now.measured:
        raise Unavailable(f"{now.source} does not say how much is free")
    users, used = occupancy.other_users(now)
    own, others, is_unsure = occupancy.ownership(now, users, options.owns_children)
    holders = [_describe(user) for user in others]
    held = [user.held_bytes for user in own]
    # If the driver gives no sizes and lists no other process, all used memory is the job's.
    own_bytes = used if None in held and not others else sum(filter(None, held))
    if own:
        used = used - own_bytes if used - own_bytes >= occupancy.SMALLEST_CONTEXT else 0
    usual = Amount(100 * limits.MIN_FREE_MEMORY.value, is_percent=True)
    minimum = options.min_free or (None if now.system_memory else usual)
    sizes = {"free_bytes": now.free, "total_bytes": now.total}
    shared: dict[str, Any] = {
        "data": {"source": now.source, "holders": holders},
        "metrics": {**sizes, "free_percent": 100 * now.free // now.total},
        "holder": holders[0]["pid"] if holders else None,
        "in_use": bool(holders or used) if own else occupancy.in_use(now),
    }
    free = f"{text.share(now.free, now.total)} free"
    if own:
        free += f", and this job holds {text.size(own_bytes)}"
    who, fix = _who(now, holders, used), _fix(holders, used)
    if is_unsure:
        who = [
            "The rest may belong to this job, but the driver does not report that in a container"
        ]
        fix = _CHECK_FIRST
        if minimum and minimum.of(now.total):
            fix += " If the memory is the job's own, pass --min-free 0."

    is_short = minimum is not None and now.free + own_bytes < minimum.of(now.total)
    if now.provisional and (is_short or used):
        raise ContextNeeded(f"{now.source} counts the kernel's caches as used")
    if is_short:
        if minimum and minimum.of(now.total) > now.total:
            fix = (
                "This device is too small, so waiting does not help. Ask for less memory, or use "
                "another device."
            )
        summary = ". ".join([f"{free}; {minimum} is needed", *who])
        return failed("device-occupied", summary, fix, **shared)
    if now.exclusive and holders:
        summary = ". ".join([f"{free}, but the device allows only one process at a time", *who])
        return failed("device-occupied", summary, fix, **shared)
    if now.exclusive and own:
        summary = f"{free}, but the device allows only one process at a time"
        return failed("device-occupied", summary, _CHECK_FIRST, **shared)
    if who:
        if not is_unsure:
            fix = "If the job needs exclusive use of the device, stop the other process."
        summary = ". ".join([f"{free}, and the device is shared", *who])
        return warned("device-occupied", summary, fix, **shared)
    return Finding("pass", free, **shared)
