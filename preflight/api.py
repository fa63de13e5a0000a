"""The Python entry points."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Iterator, Sequence
from typing import Any

from preflight.commands import pick
from preflight.commands import reserve as search
from preflight.core import values
from preflight.core.options import ROWS, Options
from preflight.core.report import DeviceReport
from preflight.core.vendors import MAX_DEVICES
from preflight.host import device_lock
from preflight.host.reservation import Reservation
from preflight.process.launcher import Launcher
from preflight.process.run_context import RunContext
from preflight.results import Report, public
from preflight.runner import plan, session
from preflight.worker import SERVICE


class _Default:
    """An argument that was omitted. It looks like the value that applies if no file sets one."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __repr__(self) -> str:
        return repr(ROWS[self._name].default)


_DEFAULT: dict[str, Any] = {name: _Default(name) for name in ROWS}


def check(
    device: str | int | Sequence[str | int] = _DEFAULT["device"],
    *,
    level: str | None = None,
    expect: int | None = None,
    min_free: str | int | None = None,
    wait: str | float = _DEFAULT["wait"],
    on_busy: str = _DEFAULT["on_busy"],
    timeout: str | float | None = None,
    only: str | Sequence[str] | None = None,
    skip: str | Sequence[str] | None = None,
    seed: int | None = None,
    strict: bool = _DEFAULT["strict"],
    min_disk: str | int | None = None,
    min_shm: str | int | None = None,
    min_ports: int | None = None,
    path: str | os.PathLike[str] | Sequence[str | os.PathLike[str]] | None = None,
    xid_window: str | float = _DEFAULT["xid_window"],
    ignore_xid: str | int | Sequence[int] | None = None,
    framework: str | Sequence[str] | None = None,
    python: str | os.PathLike[str] | None = None,
    memory: str | int | None = None,
    duration: str | float | None = None,
    lock_dir: str | os.PathLike[str] | None = None,
    history: str | os.PathLike[str] | None = None,
    baseline: str | os.PathLike[str] | None = None,
    host_name: str | None = None,
    config: str | os.PathLike[str] | None = None,
    setting: str | Sequence[str] | None = None,
    no_config: bool = False,
    no_project_config: bool = False,
) -> Report:
    """Check devices, as the `preflight` command does, and return the report.

    The arguments are the command's options. A number means bytes for a size, and seconds for a
    time. An invalid argument raises `ValueError`. If you omit an argument, its value comes from
    the configuration files, or else is the command's default.

    Every driver call runs in a child process, so the caller's device state, environment, signal
    handlers and output do not change.
    """
    given = {**locals(), "device": str(device) if device is None else device}
    given = {name: value for name, value in given.items() if not isinstance(value, _Default)}
    return check_with(plan.make_options(given))


def check_with(options: Options) -> Report:
    with Launcher(SERVICE) as launcher:
        return public(session.run(options, launcher, RunContext(options.timeout)))


class Devices(tuple[DeviceReport, ...]):
    """The devices of a `reserve()` block. This process can use each `id` without conversion."""

    report: Report
    env: dict[str, str]  # add these to a child process's environment, to give it only the devices


_open: set[Reservation] = set()


def _forget_reservations() -> None:
    """A forked child, such as a data loader, must not keep a reservation alive."""
    for reservation in _open:
        reservation.claims.forget()


os.register_at_fork(after_in_child=_forget_reservations)


@contextlib.contextmanager
def reserving(
    count: int | None, options: Options, program: str, on_wait: search.OnWait = lambda _: None
) -> Iterator[tuple[pick.Pick, Reservation]]:
    """Try to reserve devices for this process, and keep them until the block ends."""
    pick.validate_options(options, chooses=count is not None, also=("cpu",))
    reservation = Reservation(options.lock_dir, program)
    _open.add(reservation)
    try:
        with Launcher(SERVICE) as launcher:
            context = RunContext(options.timeout)
            picked = search.reserve(reservation, count, options, launcher, context, on_wait)
        device_lock.open_reservations.add(reservation.token)
        yield picked, reservation
    finally:
        device_lock.open_reservations.discard(reservation.token)
        reservation.close()
        _open.discard(reservation)


@contextlib.contextmanager
def reserve(count: int | None = None, **options: object) -> Iterator[Devices]:
    """Reserve `count` healthy devices, or all selected ones, until the `with` block ends.

    The other arguments are those of `check`. Raises `PreflightError` if the devices are not
    available. This process's environment does not change.
    """
    if unknown := sorted(set(options) - set(ROWS)):
        raise TypeError(f"reserve() got an unexpected keyword argument {unknown[0]!r}")
    needed = None if count is None else values.parse_int("count", count, 1, MAX_DEVICES)
    program = "".join(sys.argv[:1]) or "python"
    with reserving(needed, plan.make_options(options), program) as (picked, reservation):
        report = public(picked.report)
        report.raise_for_status()
        devices = Devices(device for device in report.devices if device.id in report.picked)
        devices.report, devices.env = report, {**picked.variables, **reservation.environment()}
        yield devices


def compare(command: Sequence[str | os.PathLike[str]], **options: object) -> Report:
    """Run a command on each device, as `preflight compare` does, and return the report.

    `command` is the program and its arguments. The other arguments are those of `check`, and
    `repeat`, `command_timeout`, `match`, `output`, `torch`, `keep` and `serial`.
    """
    from preflight.commands.compare import options as compare_options
    from preflight.commands.compare import session as comparing

    if unknown := sorted(set(options) - {*ROWS, *compare_options.ROWS}):
        raise TypeError(f"compare() got an unexpected keyword argument {unknown[0]!r}")
    if isinstance(command, (str, bytes)) or not command:
        raise values.usage_error("command", command, 'give a list, as in ["pytest", "-x"]')
    given = {name: value for name, value in options.items() if value is not None}
    request = comparing.Request([os.fspath(word) for word in command], given)
    with Launcher(SERVICE) as launcher:
        return public(comparing.run(request, launcher, RunContext(request.options.timeout)))
