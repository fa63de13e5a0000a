"""The vocabulary of verdicts and causes: whose problem each is, and the usual fix."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Literal, NamedTuple

Verdict = Literal["healthy", "error", "busy", "environment", "faulty"]

EXIT_CODES: dict[Verdict, int] = {
    "healthy": 0,
    "error": 1,
    "busy": 3,
    "environment": 4,
    "faulty": 5,
}
USAGE_EXIT_CODE = 2


class Cause(NamedTuple):
    verdict: Verdict
    fix: str


_RETIRE = "Take the device out of service"
_KERNEL_LOG = "the kernel log (dmesg)"

CAUSES: dict[str, Cause] = {
    "timeout": Cause(
        "error", f"Run again. If it recurs, look at the host's load and at {_KERNEL_LOG}."
    ),
    "interrupted": Cause("error", "Run again, and let it finish."),
    "internal": Cause(
        "error", "This is probably a bug in preflight. Please report it with the JSON report."
    ),
    "driver-error": Cause(
        "error", f"The driver did not say whose fault this is. Read {_KERNEL_LOG}, and run again."
    ),
    "device-occupied": Cause(
        "busy", "Stop what holds the device, choose another device, or pass --wait 2m."
    ),
    "out-of-memory": Cause(
        "busy", "Free some memory on the device, choose another device, or pass --wait 2m."
    ),
    "no-device": Cause(
        "environment",
        "Give the job its devices (container flags, scheduler request, visibility variables), "
        "or pass --device cpu to check the CPU.",
    ),
    "no-permission": Cause(
        "environment", "Give this user read and write access to the device nodes in /dev."
    ),
    "driver-missing": Cause(
        "environment",
        "Install and load the driver; in a container, mount it from the host. "
        "With no accelerator, pass --device cpu.",
    ),
    "driver-mismatch": Cause(
        "environment",
        "Match the driver's libraries to its kernel module: reboot after an upgrade, "
        "or use an image that is not newer than the host's driver.",
    ),
    "library-missing": Cause("environment", "Install the library, or add it to LD_LIBRARY_PATH."),
    "arch-unsupported": Cause("environment", "Install a build that supports this chip."),
    "fabric-not-ready": Cause(
        "environment",
        "Start nvidia-fabricmanager, of exactly the driver's version, and let it finish.",
    ),
    "init-failed": Cause(
        "environment", f"Read {_KERNEL_LOG} and the driver's own log, then reload the driver."
    ),
    "forked-after-init": Cause(
        "environment", "Start child processes with `spawn`, or before the first device call."
    ),
    "crash": Cause(
        "environment",
        "Check that the driver and its libraries come from one release, "
        f"and read {_KERNEL_LOG} for out-of-memory kills.",
    ),
    "workdir-missing": Cause(
        "environment",
        "Change to a directory that exists. Something deleted this one while it was in use.",
    ),
    "disk-full": Cause("environment", "Free some space, or point the job at a larger volume."),
    "shm-too-small": Cause(
        "environment", "Enlarge /dev/shm: --shm-size in Docker, a Memory emptyDir in Kubernetes."
    ),
    "check-unavailable": Cause(
        "environment", "Leave this check out, or run it on a device that supports it."
    ),
    "device-lost": Cause("faulty", f"{_RETIRE}. Reset it or reboot the host, and check again."),
    "memory-fault": Cause("faulty", f"{_RETIRE}, and have its memory tested or replaced."),
    "link-fault": Cause("faulty", f"{_RETIRE}, and have its links, cables and switches checked."),
    "kernel-fault": Cause("faulty", f"{_RETIRE}, and read {_KERNEL_LOG} for the fault's source."),
    "wrong-result": Cause("faulty", f"{_RETIRE}. This run's --seed replays the same inputs."),
    "hang": Cause("faulty", f"{_RETIRE}. Reset it or reboot the host, and check again."),
}


def worst(verdicts: Iterable[Verdict]) -> Verdict:
    healthy: Verdict = "healthy"
    return max(verdicts, key=EXIT_CODES.__getitem__, default=healthy)
