"""Converts the state of a history file in format 1, which knew only one host."""

from __future__ import annotations

from typing import Any

_FULL_SIZE = 1 << 30
# These rates had no size. Without `--memory`, they were measured at the full size.
_WITHOUT_SIZE = ("bandwidth ", "memory-sweep,")


def _fault(check: str, old: dict[str, Any]) -> dict[str, Any]:
    depth = {name: old[name] for name in ("level", "memory", "duration")}
    return {**old, "check": check, "depth": depth}


def _series(name: str) -> str:
    if name.startswith(_WITHOUT_SIZE):
        return name.replace(", None, (None, None)", f", None, ({_FULL_SIZE}, None)")
    return name


def _places(devices: dict[str, dict[str, Any]]) -> dict[str, str]:
    """Format 1 did not store an NPU's device node. On a whole host its index names that node."""
    places = {}
    for key, device in sorted(devices.items(), key=lambda pair: pair[1]["last_seen"]):
        backend, _, index = device["id"].partition(":")
        places[key] = key
        if device["uuid"] and device["pci"]:
            places[f"{backend}/{device['pci']}"] = key
        if backend == "ascend" and device["pci"] and f"ascend//dev/davinci{index}" not in devices:
            places[f"ascend//dev/davinci{index}"] = key
    return places


def from_format_1(old: dict[str, Any]) -> dict[str, Any]:
    if not old:  # no run was recorded
        return {}
    devices = {
        key: {
            **device,
            "host": old["host"],
            "key": key,
            "is_partition": (device["uuid"] or "").startswith("MIG-"),
            "faults": [_fault(*pair) for pair in device["faults"].items()],
            "rates": {_series(name): values for name, values in device["rates"].items()},
        }
        for key, device in old["devices"].items()
    }
    views = {name: {"devices": keys} for name, keys in old["views"].items()}
    for name, outcome in old["outcomes"].items():
        views[name] = {**views.pop(name, {}), "outcome": outcome}
    host = {
        "driver": old["driver"],
        "views": views,
        "places": _places(old["devices"]),
        "counters": old["counters"],
        "unreported": [{"text": text, "only_a_job_saw_it": True} for text in old["untold"]],
    }
    return {"hosts": {old["host"]: host}, "devices": devices, "migrated_host": old["host"]}
