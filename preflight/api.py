"""The Python entry point."""

from __future__ import annotations

import os
from collections.abc import Sequence

from preflight.core.report import Report
from preflight.process.launcher import Launcher
from preflight.process.run_context import RunContext
from preflight.runner import plan, session
from preflight.worker import SERVICE


def check(
    device: str | int | Sequence[str | int] = "all",
    *,
    level: str | None = None,
    expect: int | None = None,
    min_free: str | int | None = None,
    wait: str | float = 0,
    on_busy: str = "fail",
    timeout: str | float | None = None,
    only: str | Sequence[str] | None = None,
    skip: str | Sequence[str] | None = None,
    seed: int | None = None,
    strict: bool = False,
    min_disk: str | int | None = None,
    min_shm: str | int | None = None,
    xid_window: str | float = "2h",
    ignore_xid: str | int | Sequence[int] | None = None,
    framework: str | Sequence[str] | None = None,
    python: str | os.PathLike[str] | None = None,
    memory: str | int | None = None,
    duration: str | float | None = None,
) -> Report:
    """Check devices, as the `preflight` command does, and return the report.

    The arguments are the command's options; numbers are bytes and seconds. A bad one
    raises `ValueError`. Every driver call runs in a child process, so this one's device
    state, environment, signal handlers and output are left alone.
    """
    options = plan.make_options({**locals(), "device": str(device) if device is None else device})
    with Launcher(SERVICE) as launcher:
        return session.run(options, launcher, RunContext(options.timeout))
