"""Reads the kernel's messages since the last boot."""

import contextlib
import os
import re
import time

from preflight.core.errors import Unavailable
from preflight.process import linux
from preflight.process.watchdog import guard

_RING = "/dev/kmsg"
_FILE = "/var/log/kern.log"
_RECORD = re.compile(r"(?m)^\d+,\d+,(\d+),[^;\n]*;(.*)")
_LINE = re.compile(r"(?m)^[^\[\n]*kernel: \[ *(\d+)\.(\d{6})\] (.*)")
_MAX_BYTES = 32 << 20  # stop here, or reading a flooded ring buffer would never end
_MAX_MATCHES = 5000
_FILE_TAIL = 4 << 20
_MAX_DISORDER = 5_000_000  # microseconds by which one boot's lines may be out of order


def _ring() -> list[tuple[int, str]]:
    """Read the kernel's ring buffer, as (microseconds since boot, text)."""
    records = bytearray()
    descriptor = os.open(_RING, os.O_RDONLY | os.O_NONBLOCK)
    try:
        with contextlib.suppress(BlockingIOError):
            while len(records) < _MAX_BYTES:
                with contextlib.suppress(BrokenPipeError):  # records were overwritten; continue
                    if not (record := os.read(descriptor, 1 << 14)):
                        break
                    records += record
    finally:
        os.close(descriptor)
    if not records:
        raise OSError(0, "it is empty, as in some sandboxes")
    return [(int(at), text) for at, text in _RECORD.findall(records.decode(errors="replace"))]


def _file() -> list[tuple[int, str]]:
    """Read syslog's copy, which the group `adm` can often read if /dev/kmsg is for root only."""
    with open(_FILE, "rb") as file:
        status = os.fstat(file.fileno())
        if time.time() - status.st_mtime > time.clock_gettime(linux.CLOCK_BOOTTIME):
            raise OSError(0, "it is from an earlier boot")
        file.seek(max(status.st_size - _FILE_TAIL, 0))
        lines = _LINE.findall(file.read().decode(errors="replace"))
    stamped: list[tuple[int, str]] = []
    for seconds, micros, text in lines:
        if stamped and int(seconds + micros) < stamped[-1][0] - _MAX_DISORDER:
            stamped.clear()
        stamped.append((int(seconds + micros), text))
    if not stamped:
        raise OSError(0, "it has no time-stamped lines")
    return stamped


def matching(pattern: str) -> list[tuple[float, str]]:
    """Return the latest messages that match, or none if the log cannot be read."""
    with contextlib.suppress(Unavailable):
        found = [(round(age, 1), line) for age, line in messages() if re.search(pattern, line)]
        return found[-_MAX_MATCHES:]
    return []


def messages() -> list[tuple[float, str]]:
    """Return (age in seconds, text) for each message, oldest first."""
    reasons = []
    for path, source in ((_RING, _ring), (_FILE, _file)):
        try:
            with guard(f"reading {path}", on_device=False):
                stamped = source()
        except OSError as error:
            reasons.append(f"{path}: {error.strerror}")
        else:
            now = time.monotonic()  # the clock that the kernel stamps with
            return [(max(now - at / 1e6, 0), text) for at, text in stamped]
    raise Unavailable(f"the kernel log cannot be read ({'; '.join(reasons)})")
