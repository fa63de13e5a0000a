"""Runs the checks of the host. They need a worker too: a dead mount hangs whoever reads it."""

from __future__ import annotations

import time
from dataclasses import replace

from preflight.checks import CHECKS
from preflight.finding import Finding, skipped
from preflight.options import Options
from preflight.process.worker import Worker
from preflight.run import failures
from preflight.run.crew import Crew
from preflight.run.examine import require


def check_host(crew: Crew, options: Options) -> dict[str, Finding]:
    findings: dict[str, Finding] = {}
    worker: Worker | None = None
    for check in CHECKS.values():
        if not check.on_host:
            continue
        if reason := options.why_not(check):
            findings[check.name] = skipped(reason)
            continue
        started = time.monotonic()
        try:
            worker = worker if worker and worker.alive else crew.hire("host")
            finding: Finding = worker.call("check_host", check.name, options)
        except failures.FAILURES as error:
            finding = failures.describe(error, crew.watch)
        finding = require(finding) if check.name in options.only else finding
        findings[check.name] = replace(finding, seconds=time.monotonic() - started)
    return findings
