"""Checks or reserves the devices before the tests, and stops pytest if that fails.

Only one process of a run does this: the only one, or xdist's controller. The controller reserves
the devices of all its workers at once, so two runs never hold a part each and wait for the rest.
"""

from __future__ import annotations

import argparse
import contextlib
import functools
import os
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import pytest

from preflight import api, formats
from preflight.commands import pick, reserve
from preflight.config import variables
from preflight.core import text
from preflight.core.causes import USAGE_EXIT_CODE, WRAPPER_EXIT_BASE
from preflight.core.errors import UsageError
from preflight.core.options import Options
from preflight.formats import summary, table
from preflight.host import report_file
from preflight.pytest_gate import shares, workers
from preflight.pytest_gate.recheck import Recheck
from preflight.pytest_gate.settings import Settings
from preflight.pytest_gate.shares import Share
from preflight.results import public
from preflight.runner import plan

_STYLE = formats.Style(exit_base=WRAPPER_EXIT_BASE)


def _complain(words: str) -> None:
    print(f"preflight: {text.escape_ci_commands(words)}", file=sys.stderr, flush=True)


@contextlib.contextmanager
def _exit_on_bad_usage() -> Iterator[None]:
    try:
        yield
    except UsageError as error:
        words = text.escape_ci_commands(str(error))
        pytest.exit(f"preflight: {words}", WRAPPER_EXIT_BASE + USAGE_EXIT_CODE)


class Gate:
    """The hooks, which are registered only if the plug-in is turned on."""

    def __init__(self, config: pytest.Config, flags: argparse.Namespace) -> None:
        self._config, self._flags, self._settings = config, flags, Settings(config, flags)
        self._workers = workers.Workers()
        self._reservation = contextlib.ExitStack()
        config.add_cleanup(self._reservation.close)
        self._early_error: BaseException | None = None
        self._result: pick.Pick | None = None  # of the reservation or of the check
        self._share: Share | None = None  # of this process, or of every worker if none has its own
        self._is_decided = False
        self._junit: str | None = None

    @functools.cached_property
    def _options(self) -> Options:
        return plan.make_options(self._settings.arguments())

    @functools.cached_property
    def _share_of_worker(self) -> Share | None:
        return workers.receive_share(self._config)

    def share(self) -> Share | None:
        return self._share_of_worker if workers.is_worker(self._config) else self._share

    @property
    def devices(self) -> api.Devices | None:
        share = self.share()
        return share.devices() if share else None

    @property
    def _has_workers(self) -> bool:
        return self._config.pluginmanager.has_plugin("dsession")

    def _reserve(self, processes: int) -> list[Share]:
        """Return a share for each process. There are none if the devices cannot be had."""
        size = self._settings.devices_per_process()
        if not size or self._settings.excludes_marker():
            return []
        options = replace(self._options, job_size=size)
        on_wait = reserve.wait_messages(_complain)
        reserving = api.reserving(size * processes, options, "pytest", on_wait)
        picked, reservation = self._reservation.enter_context(reserving)
        if processes > 1 and not picked.report.ok:
            need = f"{processes} workers need {text.pluralize(size, 'device')} each"
            picked = picked._replace(reason=f"{picked.reason} ({need})")
        self._result = picked
        return shares.divide(picked, size, options, reservation)

    def _reserve_for_this_process(self) -> None:
        if reserved := self._reserve(1):
            [self._share] = reserved
            environment = self._reservation.enter_context(pytest.MonkeyPatch.context())
            for name, value in self._share.variables.items():
                environment.setenv(name, value)

    def reserve_early(self) -> None:
        """Reserve before pytest has started. It can report an error only when it has started."""
        may_have_workers = any(getattr(self._flags, name, None) for name in ("numprocesses", "tx"))
        may_have_workers &= not self._flags.usepdb  # xdist then starts none, even with `-n auto`
        if not (may_have_workers or "PYTEST_XDIST_WORKER" in os.environ):
            try:
                self._reserve_for_this_process()
            except (UsageError, KeyboardInterrupt) as error:
                self._early_error = error

    def _say(self, words: str) -> None:
        if terminal := self._config.pluginmanager.get_plugin("terminalreporter"):
            terminal.ensure_newline()
            terminal.write(words)

    def _check(self) -> pick.Pick:
        # With a marker, the workers have imported the tests by now, and may have a context.
        report = api.check_with(replace(self._options, owns_children=self._has_workers))
        self._share = Share.of_every_device(report)
        return pick.Pick(report)

    def _decide(self, needs_devices: bool) -> None:
        """Report the result once, and stop pytest if it is a failure."""
        if self._is_decided:
            return
        self._is_decided = True
        has_not_reserved = self._result is None and self._settings.devices_per_process()
        if not needs_devices or has_not_reserved:
            self._reservation.close()
            self._share = None
            marker = self._settings.marker
            self._say(f"preflight: not checked, since no selected test has the marker {marker}\n")
            return
        with _exit_on_bad_usage():
            result = self._result or self._check()
        report = public(result.report)
        if result.is_bad:
            self._say(table.render(report, _STYLE))
        else:
            self._say(f"preflight: {summary.verdict_line(report)}\n")
        if not report.ok:
            self._junit = formats.load("junit").render(report)
            words = ": ".join(filter(None, (report.verdict, result.reason)))
            pytest.exit(f"preflight's verdict is {words}", WRAPPER_EXIT_BASE + report.exit_code)

    @pytest.hookimpl(tryfirst=True)  # before xdist starts its workers
    def pytest_sessionstart(self) -> None:
        with _exit_on_bad_usage():
            if self._early_error:
                raise self._early_error
            options = self._options  # now, since a test may change the environment or the folder
            if self._settings.recheck:
                self._config.pluginmanager.register(Recheck(options, self.share))
            if workers.is_worker(self._config):
                return
            for line in variables.misspelt():
                _complain(line)
            if self._has_workers:
                return
            if self._result is None:
                self._reserve_for_this_process()
        if not self._settings.marker:
            self._decide(needs_devices=True)

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_setupnodes(self, specs: Sequence[Any]) -> None:
        with _exit_on_bad_usage():
            is_remote = any(not spec.popen or spec.via for spec in specs)
            if is_remote and self._settings.devices_per_process():
                raise UsageError(
                    "this option needs workers on this host; use -n", "--preflight-reserve"
                )
            self._reservation.close()  # a conftest.py may have turned xdist on after we reserved
            self._workers.offer(self._reserve(len(specs)))
        if not self._settings.marker:
            self._decide(needs_devices=True)

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_newgateway(self, gateway: Any) -> None:
        self._workers.prepare(gateway)

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        self._workers.connect(node)

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any, error: object) -> None:
        if error:
            self._workers.retire(node)

    @pytest.hookimpl(tryfirst=True)  # before xdist's worker reports the end of its collection
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        if workers.is_worker(self._config):
            workers.say_need(self._config, self._needs_devices(session))

    def _needs_devices(self, session: pytest.Session) -> bool:
        return not self._settings.marker or any(map(self._settings.needs_devices, session.items))

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self, node: Any) -> None:
        self._decide(needs_devices := self._workers.needs_devices(node))
        if not needs_devices:
            self._workers.withdraw()
        self._workers.answer(node, self._workers.share_of(node) or self._share)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> None:
        if not (self._has_workers or workers.is_worker(self._config)):
            self._decide(self._needs_devices(session))

    @pytest.hookimpl(tryfirst=True)  # before the terminal and the JUnit file get the report
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        """Name the cards. The controller does this, so that it also covers a worker's crash."""
        if not report.failed or workers.is_worker(self._config):
            return
        node = getattr(report, "node", None)
        if share := (node and self._workers.share_of(node)) or self._share:
            if add_section := getattr(report.longrepr, "addsection", None):
                add_section("preflight", share.describe())
            else:
                report.longrepr = f"{report.longrepr}\n{share.describe()}"

    def pytest_unconfigure(self) -> None:
        """Write the JUnit file. That of pytest has no failure if no test started."""
        if self._junit and (path := getattr(self._config.option, "xmlpath", None)):
            try:
                report_file.write(os.path.expanduser(os.path.expandvars(path)), self._junit)
            except OSError as error:
                _complain(f"cannot write {path}: {error.strerror}")
