"""What to tell the reader of a log about a cause. The live checks' words, where they fit."""

from __future__ import annotations

from preflight.causes import CAUSES
from preflight.logs.result import Evidence, Finding
from preflight.logs.signature import Meaning, Owner

_THEN = "Suspect the device only if preflight fails on it too."
# A live check runs code that is known to be right, so it blames the device. A job may have bugs.
_JOB = {
    "kernel-fault": (
        "A kernel faulted. In a job this is more often its own bug than the device's.",
        "Check indices, labels and shapes. CUDA_LAUNCH_BLOCKING=1 or ASCEND_LAUNCH_BLOCKING=1 "
        f"stops at the faulting call. {_THEN}",
    ),
    "wrong-result": (
        "A result was not as expected. This is more often the job's own bug than the device's.",
        "Check the tolerance, reduced precision such as TF32, and the same code with fusion off "
        f"or on the CPU. {_THEN}",
    ),
    "hang": (
        "A wait for a device or a rank ran out. This is more often the job's own bug.",
        "Read the other ranks' logs for an earlier error, and check that every rank makes the "
        f"same collective calls and can reach the others. {_THEN}",
    ),
    "out-of-memory": (
        CAUSES["out-of-memory"].meaning,
        "Use a smaller batch or model, or a device with more free memory.",
    ),
    "forked-after-init": (CAUSES["forked-after-init"].meaning, CAUSES["forked-after-init"].fix),
}
_ON_HOST = frozenset({"workdir-missing", "disk-full", "shm-too-small"})
ON_DEVICE = frozenset(CAUSES) - _ON_HOST
# No live check sees these: a pass would say nothing about them.
_UNCHECKED = frozenset({"forked-after-init", "disk-full", "shm-too-small"})
# Beside the back ends' names: what preflight cannot check.
ROCM, HOST = "rocm", "host"


def _command(cause: str, meaning: Meaning) -> str | None:
    if cause in _UNCHECKED or meaning.vendor in (ROCM, HOST):
        return None
    if cause == "workdir-missing":
        return "preflight --device cpu --only workdir"
    device = meaning.device or meaning.vendor
    command = f"preflight --device {device}" if device else "preflight"
    return f"{command} --wait 2m" if cause == "device-occupied" else command


def finding(meaning: Meaning, evidence: Evidence, echoes: tuple[Evidence, ...]) -> Finding:
    cause = str(meaning.cause)
    known = CAUSES[cause]
    summary, fix = _JOB.get(cause, (known.meaning, known.fix))
    owner: Owner = "hardware" if known.verdict == "faulty" else "environment"
    return Finding(
        cause=cause,
        owner=meaning.owner or ("job" if cause in _JOB else owner),
        device=meaning.device,
        summary=f"{summary} {meaning.summary}" if meaning.summary else summary,
        # The flags in a fix are those of the main command, not of `explain`.
        fix=(meaning.fix or fix).replace("pass --", "run preflight with --"),
        command=_command(cause, meaning),
        evidence=evidence,
        echoes=echoes,
    )
