"""`--preflight-recheck`: probes the devices again after a test has failed with a device error."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Callable, Generator
from dataclasses import replace
from typing import Any

import pytest

from preflight.api import check_with
from preflight.commands import recheck
from preflight.core.causes import WRAPPER_EXIT_BASE
from preflight.core.options import Options
from preflight.host import device_lock
from preflight.pytest_gate import workers
from preflight.pytest_gate.shares import Share

# After one of these, a process's context never works again. Later errors show as the last one.
_STICKY = ("kernel-fault", "memory-fault", "link-fault", "device-lost", "driver-error")
_NOT_THE_DEVICE = ("disk-full", "shm-too-small", "workdir-missing", "library-missing")
_MAX_CHAINED = 8


def _device_error(error: BaseException | None) -> str | None:
    """Find a device's cause in the exceptions' messages, without the test's source around them."""
    from preflight.logs.api import explain

    messages: list[str] = []
    while error is not None and len(messages) < _MAX_CHAINED:
        with contextlib.suppress(Exception):  # an exception's __str__ can fail
            line = f"{type(error).__name__}: {error}"
            # pytest's own description of an `assert` quotes the values that it compared.
            messages.append(re.split(r"(?m)(?:^AssertionError: |^)assert ", line)[0])
        error = error.__cause__ or error.__context__
    cause = explain("\n".join(reversed(messages))).cause
    return None if cause in _NOT_THE_DEVICE else cause


class Recheck:
    """The hooks. `share` returns this process's devices, or None if none were checked."""

    def __init__(self, options: Options, share: Callable[[], Share | None]) -> None:
        self._options, self._share = options, share
        self._seen: set[str] = set()
        self._notes: list[str] = []
        self._exit_code = 0

    def _probe_again(self, cause: str, share: Share) -> tuple[str, int]:
        """Check again. Returns what to say, and the exit code to stop with, or 0 to go on."""
        tokens = self._options.reservations | device_lock.open_reservations
        first = replace(self._options, reservations=tokens)
        ids = list(share.ids.values()) if share.variables else []
        report = check_with(recheck.options_of(first, ids, is_job_running=True))
        if report.verdict in ("faulty", "environment"):
            return (
                f"The device or its host is broken.\n\n{report}",
                WRAPPER_EXIT_BASE + report.exit_code,
            )
        code = int(pytest.ExitCode.TESTS_FAILED) if cause in _STICKY else 0
        if not report.ok:
            return f"It is not clear whether the device is healthy.\n\n{report}", code
        if code:
            return (
                "The device passes, but this process can no longer use it, so later tests would "
                "fail too.",
                code,
            )
        return "The device passes.", code

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, Any, None]:
        report = (yield).get_result()
        if not (report.failed and call.excinfo) or item.session.shouldfail:
            return
        cause = _device_error(call.excinfo.value)
        if cause and cause not in self._seen and (share := self._share()):
            self._seen.add(cause)
            words, code = self._probe_again(cause, share)
            # On the report, which is how it reaches the controller from an xdist worker.
            report.preflight = [f"{item.nodeid} failed with {cause}. {words}", code]
            if code:
                item.session.shouldfail = "preflight: stopping after a device error"

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if found := getattr(report, "preflight", None):
            self._notes.append(found[0])
            self._exit_code = max(self._exit_code, found[1])

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        for note in self._notes:
            terminalreporter.section("preflight")
            terminalreporter.line(note)

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if self._exit_code and not workers.is_worker(session.config):
            session.exitstatus = self._exit_code
