"""What happens before the slow imports, so that an early signal leaves no green report."""

from __future__ import annotations

import contextlib
import os
import signal
from collections.abc import Iterator, Sequence

STOPS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
WITHOUT_A_REPORT = frozenset(("explain", "fleet", "list", "selftest"))  # of one host's run
_older: dict[str, tuple[bytes, os.stat_result]] = {}


def hold_signals() -> None:
    signal.pthread_sigmask(signal.SIG_BLOCK, STOPS)


def release_signals() -> None:
    signal.pthread_sigmask(signal.SIG_UNBLOCK, STOPS)


def run_has_begun() -> None:
    _older.clear()


def _requests(arguments: Sequence[str]) -> list[str]:
    if WITHOUT_A_REPORT & set(arguments):
        return []
    typed = [value for flag, value in zip(arguments, arguments[1:]) if flag == "--report"]
    typed += [word.partition("=")[2] for word in arguments if word.startswith("--report=")]
    return typed or os.environ.get("PREFLIGHT_REPORT", "").split()


@contextlib.contextmanager
def reports_withdrawn(arguments: Sequence[str]) -> Iterator[None]:
    """They are put back if no run begins, as after bad usage."""
    if not (requests := _requests(arguments)):
        yield
        return
    from preflight import formats
    from preflight.core import report
    from preflight.formats import files

    for name, _, typed in (request.partition("=") for request in requests):
        with contextlib.suppress(OSError):
            path = os.path.expanduser(typed)
            if name in formats.FORMATS and not files.is_stream(path):
                with open(path, "rb") as file:
                    held = file.read(), os.fstat(file.fileno())
                _older.setdefault(os.path.realpath(path), held)
                files.write(path, formats.load(name).render(report.unfinished()))
    yield
    for path, (content, status) in _older.items():
        with contextlib.suppress(OSError):
            files.write(path, content)
            os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
