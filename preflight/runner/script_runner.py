"""Runs a site's own scripts, and reads their results as those of Nagios plug-ins."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace

from preflight.core import text
from preflight.core.check_spec import CheckSpec
from preflight.core.finding import Finding, failed, passed, warned
from preflight.core.options import Options, variable_of
from preflight.core.policy import Script
from preflight.process import contained
from preflight.process.run_context import RunContext
from preflight.runner.discovery import Target, variables_of

_KEPT_BYTES = 4096  # of each stream, as in Nagios
_MAX_SUMMARY = 300
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_OK, _WARNING, _CRITICAL = range(3)
_TRACEBACK = b"Traceback (most recent call last):"


class _Head(bytearray):
    """The start of a stream. The rest is read too, so that the script never waits, and dropped."""

    def add(self, chunk: bytes) -> None:
        self.extend(chunk[: _KEPT_BYTES - len(self)])

    def first_line(self) -> str:
        words = _COLOUR.sub("", self.decode(errors="replace")).lstrip()
        line = words.partition("\n")[0].partition("|")[0]  # a bar starts the performance data
        return text.clip(text.printable(line), _MAX_SUMMARY)


def _environment(target: Target | None) -> dict[str, str]:
    """A script that starts preflight must not start itself again, so it gets no configuration."""
    unwanted = (variable_of("config"), variable_of("setting"))
    environment = {key: value for key, value in os.environ.items() if key not in unwanted}
    environment[variable_of("no_config")] = "1"
    if target:
        labels = {"device": target.id, "uuid": target.identity.uuid, "pci": target.identity.pci}
        environment.update({variable_of(f"script_{key}"): v or "" for key, v in labels.items()})
        environment.update(variables_of([target]))
    return environment


def _own_error(script: Script, code: int | None, out: _Head, err: _Head) -> str:
    """Return the message if the script itself has failed, with a code that looks like a result.

    Python exits with 1 after an exception. Python and shells exit with 2 if they cannot run a file.
    """
    if code == _WARNING and _TRACEBACK in bytes(err):
        return _Head(err.splitlines()[-1]).first_line() or _TRACEBACK.decode()
    if code == _CRITICAL and script.failure == "faulty" and not out.first_line():
        return err.first_line()
    return ""


def _judge(
    script: Script, ending: contained.Ending, out: _Head, err: _Head, context: RunContext
) -> Finding:
    program, line = script.command[0], out.first_line() or err.first_line()
    if ending.how == "stopped":
        return failed(context.stop_cause() or "timeout", f"the run ended before {program} did")
    words = f"{program} {text.describe_exit(ending.code)}"
    if ending.code == _OK:
        return passed(line or words)
    fix = script.fix or f"See the script {script.name} in {script.file}."
    if error := _own_error(script, ending.code, out, err):
        fix = (
            f"Correct the script {script.name} in {script.file}. A script must print its result "
            "on standard output."
        )
        return failed("script-error", f"{words}: {error}", fix)
    if ending.code == _WARNING:
        return warned("script-failed", line or words, fix)
    if ending.code == _CRITICAL:
        cause = "script-found-fault" if script.failure == "faulty" else "script-failed"
        # If it says the same of every device, the script itself is probably broken.
        signature = line or words if script.failure == "faulty" else None
        return failed(cause, line or words, fix, signature=signature)
    if ending.how == "overran":
        words = f"{program} did not end within {text.duration(script.timeout)}, and was killed"
    return failed("script-error", f"{words}: {line}" if line else words, fix)


def _run(script: Script, environment: Mapping[str, str], context: RunContext) -> Finding:
    out, err, started = _Head(), _Head(), time.monotonic()
    try:
        # It starts in /, since an interpreter would import from a checkout that is not trusted.
        program = contained.Program(script.command, environment, "/")
        ending = contained.run(program, script.timeout, context, (out.add, err.add))
    except OSError as error:
        summary = f"{script.command[0]} cannot be started: {error.strerror}"
        fix = f"Correct the command of {script.name} in {script.file}, or install that program."
        return failed("script-error", summary, fix, ran=False)
    finding = _judge(script, ending, out, err, context)
    return replace(finding, seconds=time.monotonic() - started, data={"exit_code": ending.code})


def run(
    rows: Sequence[CheckSpec], options: Options, context: RunContext, target: Target | None = None
) -> dict[str, Finding]:
    """Run scripts in parallel, for the host or for one device."""
    environment = _environment(target)

    def run_one(row: CheckSpec) -> Finding:
        label = f"{target.id} {row.name}" if target else row.name
        context.waiting[label] = "running"
        finding = _run(options.policy.scripts[row.name], environment, context)
        del context.waiting[label]
        return finding

    return dict(zip((row.name for row in rows), context.parallel_map(run_one, rows)))
