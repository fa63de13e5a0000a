"""Functions that refine a signature's meaning from the numbers in the message.

Each gets the text before the match and the text from the match on, both without white space. It
returns None to discard the match.
"""

from __future__ import annotations

import re
from dataclasses import replace

from preflight.backends.ascend.errors import OPERATORS
from preflight.backends.cuda import xids
from preflight.core import text
from preflight.core.causes import CAUSES
from preflight.logs.advice import owner_of
from preflight.logs.fixes import HOST
from preflight.logs.signature import Meaning, Reader, Role

_SIZE = r"(\d{1,15}(?:\.\d{1,6})?)(bytes|[KMGT]iB)"
_UNITS = {"bytes": 1, "KiB": 2**10, "MiB": 2**20, "GiB": 2**30, "TiB": 2**40}
# PyTorch's counts leave out its own context and libraries.
_OVERHEAD = 2**30


def _sizes(pattern: str, words: str) -> list[int]:
    found = re.findall(pattern.replace("@", _SIZE), words)
    return [round(float(number) * _UNITS[unit]) for number, unit in found]


def _device(meaning: Meaning, pattern: str, words: str) -> str | None:
    index = re.search(pattern, words)
    return f"{meaning.vendor}:{int(index[1])}" if index and meaning.vendor else None


def _free(free: int, total: int) -> str:
    return f"{text.share(free, total)} was free"


def _own_share(words: str) -> int | None:
    """Estimate the bytes that the failing process itself held, from PyTorch's message."""
    if this := _sizes("thisprocesshas@", words):
        return this[0]
    allocated = _sizes("@(?:alreadyallocated|isallocatedby)", words)
    if not allocated:
        return None
    spare = _sizes("@(?:cached|isreservedby)", words)
    counted = max([allocated[0] + sum(spare), *_sizes("@reservedintotal", words)])
    # In a container PyTorch does not know its own pid, and lists itself among the others.
    listed = [size for size in _sizes(r"Process\d+has@", words) if size >= counted]
    return min(listed, default=counted + _OVERHEAD)


def torch_memory(meaning: Meaning, _: str, words: str) -> Meaning:
    """Read PyTorch's out-of-memory message.

    The cause becomes `device-occupied` if other processes hold most of the device, and the job
    would have fitted without them.
    """
    words = "".join(re.split("(Triedtoallocate)", words)[:3])  # not the next rank's numbers
    total = _sizes("totalcapaci?tyof@", words) or _sizes("@totalcapacity", words)
    free = _sizes("@(?:is)?free", words)
    if not total or not free:
        return meaning
    meaning = replace(
        meaning,
        device=_device(meaning, r"[GN]PU(\d{1,3})(?:;|has)", words),
        summary=f"{_free(free[0], total[0])}.",
    )
    own, asked = _own_share(words), sum(_sizes("Triedtoallocate@", words))
    if own is None:
        return meaning
    others = total[0] - free[0] - own
    if others <= total[0] / 2 or own + asked > total[0]:
        return meaning
    summary = f"{_free(free[0], total[0])}, and other processes held about {text.size(others)}."
    return replace(meaning, cause="device-occupied", summary=summary)


def mindspore_memory(meaning: Meaning, _: str, words: str) -> Meaning:
    """Read the device and its free memory from MindSpore's out-of-memory message."""
    sizes = re.search(r"totalsize:(\d{1,15})\D{0,30}freesize:(\d{1,15})", words[:300])
    if not sizes:
        return meaning
    device = _device(meaning, r"Device(\d{1,3})Device", words[:300])
    return replace(meaning, device=device, summary=f"{_free(int(sizes[2]), int(sizes[1]))}.")


def vllm_memory(meaning: Meaning, _: str, words: str) -> Meaning:
    """Read vLLM's free memory. If the device is nearly empty, the job asked for too much."""
    sizes = re.search(r"\((\d{1,6}(?:\.\d+)?)/(\d{1,6}(?:\.\d+)?)GiB\)", words[:100])
    if not sizes:
        return meaning
    free, total = (round(float(number) * _UNITS["GiB"]) for number in sizes.groups())
    meaning = replace(meaning, summary=f"{_free(free, total)}.")
    if free < 0.85 * total:
        return meaning
    return replace(meaning, cause="out-of-memory", fix="Lower vLLM's gpu_memory_utilization.")


_XID_LINE = re.compile(xids.LINE.pattern.replace(" ?", "").replace(" ", ""))
_XID_ALONE = re.compile(r"(?:Xid|XID)(?:[Ee]rror)?[=:]?(?P<number>\d{1,3})(?!\d)")
_XID_ROLES = {43: Role.SYMPTOM, 45: Role.FOLLOW_ON, 154: Role.SYMPTOM}


def xid(meaning: Meaning, _: str, words: str) -> Meaning | None:
    """Read an Xid's number and address, and look up its cause."""
    # The text continues into the next lines, which may hold another event.
    event = _XID_LINE.match("NVRM:" + words[:200].partition("NVRM")[0]) or _XID_ALONE.match(words)
    if not event:
        return None
    number, pci = int(event["number"]), event.groupdict().get("pci")
    known = xids.classify(number, event.groupdict().get("detail", ""))
    if known.kind == "information" or (known is xids.UNLISTED and not pci):
        return None
    role = Role.VAGUE if known is xids.UNLISTED else _XID_ROLES.get(number, Role.FAULT)
    summary = f"Xid {number}{f' on {pci}' if pci else ''}: {known.meaning}."
    fix = None
    if known.kind == "suspect" and role is not Role.VAGUE:
        fix = (
            "Reset the GPU or reboot the host. If the error happens again, take the device out of "
            "service."
        )
    return replace(meaning, role=role, cause=known.cause, summary=summary, fix=fix)


def mismatches(meaning: Meaning, _: str, words: str) -> Meaning | None:
    """Read how many values differed in a failed array comparison."""
    counts = re.match(r"Mismatchedelements:(\d{1,15})/(\d{1,15})", words)
    if not counts:
        return meaning
    wrong, total = counts.groups()
    return replace(meaning, summary=f"{wrong} of {total} values differ.") if int(wrong) else None


def pytest_summary(meaning: Meaning, before: str, words: str) -> Meaning | None:
    """Read from pytest's last line whether the run passed or failed."""
    tally = re.search(r"(?:\d+[a-z]+,){0,8}\d+\Z", before[-160:])
    if not tally:
        return None
    counts = tally[0] + words[:12]
    if re.search(r"[1-9]0*(?:failed|error)", counts):
        return replace(meaning, role=Role.FAILED, ending="exception")
    return meaning if re.search(r"\dpassed", counts) else None


def exit_status(meaning: Meaning, _: str, words: str) -> Meaning | None:
    """Read an exit code. Of the signals, SIGABRT and SIGTERM follow from something else."""
    found = re.search(r"(?i)(?:code|status)[:=(\"']{0,2}(-?\d{1,3})", words[:60])
    if not found or not (code := int(found[1])):
        return None
    if (signal := -code if code < 0 else code - 128) not in range(1, 32):
        return meaning
    return replace(meaning, role=Role.EXIT if signal in (6, 15) else Role.STOP, ending="signal")


_ASKED = re.compile(r"(?:alloc(?:ate|ating|async)?|size[=:\[]+)(\d{1,15})(?:bytes|Bytes|B\b|\]?,)")
_SMALL = 1 << 20  # frameworks take memory for tensors in larger pieces
_STARTING = re.compile(r"(?:barrier|init_process_group|[sS]et_?[dD]evice|_cuda_init|MemGetInfo)\(")
_FIX_FULL = (
    "Look for another process on this device, and check that each rank selects its own device "
    "before its first call. If the job's own cache holds the memory, limit that cache."
)


def full_device(meaning: Meaning, before: str, words: str) -> Meaning:
    """Detect a failed allocation that a smaller batch cannot fix: a tiny one, or the first."""
    if meaning.fix or meaning.vendor == HOST or meaning.cause != "out-of-memory":
        return meaning
    asked = _ASKED.search(words[:100])
    if asked and int(asked[1]) < _SMALL and "sofar" not in words[:100]:
        why = f"Not even {asked[1]} bytes were free, so the device was full already."
    elif _STARTING.search(before.rpartition('File"')[2]):
        why = "It happened at a barrier or at the start, where no batch is allocated."
    else:
        return meaning
    return replace(meaning, summary=why, fix=_FIX_FULL, owner="environment")


UNREADABLE = "A library exists, but cannot be read."
FIX_UNREADABLE = (
    "Check its permissions and its mount, and that nothing was installing into it while the job "
    "started. If it is damaged, install it again."
)
_UNREADABLE = re.compile(r"sharedobjectfile:(?:Permissiondenied|Input/outputerror|Stalefile)")
FIX_CUSTOM = (
    "For a custom operator, build and install its own package, and source that package's "
    "set_env.bash, which sets ASCEND_CUSTOM_OPP_PATH."
)
_CUSTOM = re.compile(r"/vendors/|libcust_opapi|_C_ascend|[a-z]Custom(?!er)|custom_op(?!s?\.py)")
# The monitoring libraries of other vendors, which tools try one after another.
_OPTIONAL = re.compile(r"(?i)lib(?:amd_?smi|rocm_smi|ze_loader|hlml|xpum|cndev|mxsml)[\w.:]{0,20}$")
_RAISED = re.compile(r"\w(?:Error|Exception):[^:]*:?$|errorwhileloading")


def missing_library(meaning: Meaning, before: str, words: str) -> Meaning | None:
    """Notice a library that is unreadable or optional, and an operator that is not CANN's."""
    if _UNREADABLE.search(words[:120]):
        return replace(meaning, cause="library-missing", headline=UNREADABLE, fix=FIX_UNREADABLE)
    if meaning.fix == OPERATORS and _CUSTOM.search(before + words[:400]):
        headline = "A custom operator is missing."
        return replace(meaning, headline=headline, fix=FIX_CUSTOM, command="")
    is_optional = _OPTIONAL.search(before[-60:]) and not _RAISED.search(before[-200:])
    return None if is_optional else meaning


_TABLE_ROW = re.compile(r"(?:FAIL|ERR)([\w:,.\[\]-]{1,200}?),([a-z][a-z-]{1,30}):([a-z-]{3,40})")
_VENDOR = re.compile(r"(cuda|ascend|opencl|cpu):\d{1,3}")


def own_table(meaning: Meaning, _: str, words: str) -> Meaning | None:
    """Read a failure in preflight's own output. A live check found it, so keep its advice."""
    row = _TABLE_ROW.match(words)
    names = [name for name in CAUSES if row and row[3].startswith(name)]
    if not row or not names:
        return None
    cause, device = max(names, key=len), _VENDOR.match(row[1])
    known = CAUSES[cause]
    return replace(
        meaning,
        cause=cause,
        vendor=device and device[1],
        device=device and device[0],
        headline=known.meaning,
        summary=f"preflight's check {row[2]} found this.",
        fix=known.fix,
        owner=owner_of(cause),
    )


# These read every message of their cause, after the signature's own function.
BY_CAUSE: dict[str | None, Reader] = {
    "out-of-memory": full_device,
    "library-missing": missing_library,
    "driver-missing": missing_library,
}
