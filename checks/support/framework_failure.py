"""Turns an exception or a crash in the job's framework into a finding."""

from __future__ import annotations

from typing import Any

from preflight.core.causes import CAUSES
from preflight.core.finding import Finding, failed, warned
from preflight.core.options import Options
from preflight.frameworks import install
from preflight.frameworks.script import Failure
from preflight.logs.api import explain


def diagnose(
    name: str, backend: str, title: str, failure: Failure, data: dict[str, Any], options: Options
) -> Finding:
    """Find the cause of an exception or a crash in the framework. `data` has its version."""
    step, message = failure.step, failure.one_line
    summary = f"{title} failed at `{step}`: {message}"
    data = {**data, "step": step, "output": failure.output}
    if step == "start" and not failure.crashed:
        return failed("library-missing", message, "Correct --python.", data=data)
    if message.startswith("ModuleNotFoundError") and step in ("import", "attach"):
        fix = install.for_missing_module(name, backend, data["version"], options.python, message)
        return failed("library-missing", summary, fix, data=data)
    if step.startswith("fused") and not failure.crashed:
        fix = (
            "Jobs that do not compile code will run. For other jobs, install what the framework's "
            "compiler needs."
        )
        return warned("framework-failed", summary, fix, data=data)
    if message.startswith("WrongDeviceError"):
        fix = install.for_wrong_build(name, backend, data["version"], options.python)
        return failed("framework-failed", message.partition(": ")[2], fix, data=data)
    # The output may name the cause. Accept no hardware cause from it: only our own probes may mark
    # a device as faulty.
    for known in explain(f"{failure.output}\nError: {failure.message}").findings:
        if CAUSES[known.cause].verdict in ("busy", "environment"):
            return failed(known.cause, summary, known.fix, data=data)
    return failed("crash" if failure.crashed else "framework-failed", summary, data=data)
