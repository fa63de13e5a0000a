"""The summary, fix and command for a cause found in a log. Most texts are the live checks'."""

from __future__ import annotations

from dataclasses import replace

from preflight.core.causes import CAUSES
from preflight.logs.place import Place
from preflight.logs.result import Evidence, LogFinding
from preflight.logs.signature import Meaning, Owner

_CONFIRM = "Suspect the device only if preflight fails on it too."
# A live check runs code that is known to be right, so it blames the device. A job may have bugs.
_JOB_ADVICE = {
    "kernel-fault": (
        "A kernel faulted. In a job this is more often its own bug than the device's.",
        "Check indices, labels and shapes. CUDA_LAUNCH_BLOCKING=1 or ASCEND_LAUNCH_BLOCKING=1 "
        f"stops at the faulting call. {_CONFIRM}",
    ),
    "wrong-result": (
        "A result was not as expected. This is more often the job's own bug than the device's.",
        "Check the tolerance, reduced precision such as TF32, and the same code with fusion off "
        f"or on the CPU. {_CONFIRM}",
    ),
    "hang": (
        "A wait for a device or a rank timed out. This is more often the job's own bug.",
        "Read the other ranks' logs for an earlier error, and check that every rank makes the "
        f"same collective calls and can reach the others. {_CONFIRM}",
    ),
    "out-of-memory": (
        CAUSES["out-of-memory"].meaning,
        "Use a smaller batch or model, or a device with more free memory.",
    ),
    "forked-after-init": (CAUSES["forked-after-init"].meaning, CAUSES["forked-after-init"].fix),
}
_ON_HOST = frozenset(
    {"workdir-missing", "disk-full", "shm-too-small", "resource-limit", "path-unavailable"}
)
ON_DEVICE = frozenset(CAUSES) - _ON_HOST
# Vendors that are not back ends: AMD GPUs, which are checked through OpenCL, and the host.
ROCM, HOST = "rocm", "host"
CLUSTER = "preflight cluster  # once on each host; alone, with --nnodes 1"
RDMA = "preflight --device cpu --only rdma"
ALL_REDUCE = "preflight --only all-reduce --framework torch"
_NETWORK_COMMANDS = {
    **dict.fromkeys(("unreachable", "inconclusive", "network-setup", "network-fault"), CLUSTER),
    "network-port": RDMA,
}
_HOST_OPTIONS = {
    "path-unavailable": "--only paths --path .",
    "workdir-missing": "--only workdir",
    "disk-full": "--only disk --min-disk 10GiB",
    "shm-too-small": "--only shm --min-shm 2GiB",
    "out-of-memory": "--only host-memory",
}
_DEVICE_OPTIONS = {
    "device-occupied": "--wait 2m",
    **dict.fromkeys(("memory-fault", "link-fault", "wrong-result", "hang"), "--level standard"),
}
# For these causes the job's own framework build may be at fault, so suggest running it.
_BUILD_CAUSES = ("arch-unsupported", "library-missing", "driver-mismatch")


def _command(cause: str, meaning: Meaning) -> str | None:
    """Return the preflight command that would confirm the cause, if there is one."""
    if meaning.command is not None:
        return meaning.command or None
    if cause in _NETWORK_COMMANDS:
        return _NETWORK_COMMANDS[cause]
    if cause in _ON_HOST or meaning.vendor == HOST:
        return f"preflight --device cpu {_HOST_OPTIONS[cause]}" if cause in _HOST_OPTIONS else None
    if cause == "forked-after-init":  # only the job's own code can reproduce this
        return None
    if meaning.vendor == ROCM:
        return "preflight --device opencl"
    device = meaning.device or meaning.vendor
    words = ("preflight", device and f"--device {device}", _DEVICE_OPTIONS.get(cause))
    if cause in _BUILD_CAUSES:
        return " ".join(filter(None, words)) + " --framework torch  # or the job's own"
    return " ".join(filter(None, words))


def owner_of(cause: str) -> Owner:
    """Say whose problem a cause is when a live check has found it."""
    return "hardware" if CAUSES[cause].verdict == "faulty" else "environment"


def _device(meaning: Meaning, place: Place) -> str | None:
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
    known = CAUSES[cause]
    summary, fix = _JOB_ADVICE.get(cause, (known.meaning, known.fix))
    summary, fix = meaning.headline or summary, meaning.fix or fix
    meaning = replace(meaning, device=_device(meaning, place))
    return LogFinding(
        cause=cause,
        owner=meaning.owner or ("job" if cause in _JOB_ADVICE else owner_of(cause)),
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
