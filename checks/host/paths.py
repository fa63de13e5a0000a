"""Check that the folders in `--path` answer. A dead network mount never returns from a call."""

from __future__ import annotations

import contextlib
import os
import time

from preflight.core import limits, text
from preflight.core.finding import Finding, failed, most_severe, passed, skipped
from preflight.core.options import Options

_POLL = 0.005


def _look(path: str, results: dict[str, Finding]) -> None:
    try:
        with os.scandir(path) as entries:
            next(entries, None)
        os.statvfs(path)  # a listing can come from a cache, but this asks the server
    except PermissionError as error:
        fix = "Give this user permission to read the folder."
        results[path] = failed("no-permission", f"{path}: {error.strerror}", fix, subject=path)
    except OSError as error:
        results[path] = failed("path-unavailable", f"{path}: {error.strerror}", subject=path)
    else:
        results[path] = passed(f"{path} responds")


def run(options: Options) -> Finding:
    """Each folder has a thread, so that all share one deadline."""
    if not options.path:
        return skipped("no folder was named in --path")
    import threading

    from preflight.process.stopwatch import Stopwatch

    results: dict[str, Finding] = {}
    for path in options.path:
        with contextlib.suppress(RuntimeError):  # no more threads; the worker's deadline applies
            threading.Thread(target=_look, args=(path, results), daemon=True).start()
            continue
        _look(path, results)
    watch = Stopwatch()
    while len(results) < len(options.path) and watch.counted < limits.PATH_DEADLINE.value:
        time.sleep(_POLL)
        watch.advance()
    late = f"did not respond within {text.duration(limits.PATH_DEADLINE.value)}"
    return most_severe(
        [
            results.get(p) or failed("path-unavailable", f"{p} {late}", subject=p)
            for p in options.path
        ]
    )
