"""Starts the probe script from a worker, and puts each of its steps under a deadline."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import IO, Any, NamedTuple

from preflight.core import text
from preflight.core.errors import DeviceError
from preflight.core.vendors import BACKENDS
from preflight.process import linux
from preflight.process.watchdog import guard

_SCRIPT = Path(__file__).with_name("probe_script.py")
_OUTPUT_KEPT = 8000
_MAX_MESSAGE_LENGTH = 400
_RESOURCE_LIMITS = {
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",  # or JAX takes three quarters of the device
    "TORCHINDUCTOR_COMPILE_THREADS": "1",  # or torch starts a process for every core
}


class Failure(NamedTuple):
    """The step at which the framework raised an exception or crashed."""

    step: str
    message: str
    output: str  # what the framework printed, which often says more
    crashed: bool

    @property
    def one_line(self) -> str:
        return text.clip(" ".join(self.message.split()), _MAX_MESSAGE_LENGTH)


def memory_file(content: bytes = b"") -> IO[bytes]:
    """Create a file in memory. Unlike a pipe it never fills up, and it needs no folder."""
    descriptor = linux.memfd_create("preflight")
    file = open(descriptor, "w+b") if descriptor >= 0 else tempfile.TemporaryFile()  # noqa: SIM115
    file.write(content)
    file.seek(0)
    return file


def last_output(file: IO[bytes]) -> str:
    start = max(os.fstat(file.fileno()).st_size - _OUTPUT_KEPT, 0)
    return os.pread(file.fileno(), _OUTPUT_KEPT, start).decode(errors="replace")


def _follow(name: str, replies: IO[str], answers: dict[str, Any]) -> tuple[str, str | None]:
    """Read the script's replies into `answers`. Return the last step, and its error if any."""
    step = "start"
    while True:
        with guard(f"{name}: {step}", slow=True, on_device=False):
            line = replies.readline()
        if not line.endswith("\n"):
            return step, None
        reply = json.loads(line)
        if "error" in reply:
            return step, reply["error"]
        if "value" in reply:
            answers[step] = reply["value"]
        step = reply.get("step", step)


def run_probe(
    python: str | None, environment: dict[str, str], request: dict[str, Any]
) -> tuple[dict[str, Any], Failure | None]:
    """Run the script. Return its answers by step, and the failure if there was one."""
    answers: dict[str, Any] = {}
    vendor = BACKENDS[request["backend"]].frameworks[request["framework"]]
    request = {**request, "vendor": vendor._asdict()}
    worker, (ours, theirs) = os.getpid(), os.pipe()
    with (
        open(ours) as replies,
        memory_file(json.dumps(request).encode()) as request_file,
        memory_file() as output,
    ):
        try:
            process = subprocess.Popen(
                [python or sys.executable, _SCRIPT, str(theirs)],
                stdin=request_file,
                stdout=output,
                stderr=output,
                pass_fds=[theirs],
                env={**os.environ, **_RESOURCE_LIMITS, **environment},
                preexec_fn=lambda: linux.die_with(worker),
            )
        except OSError as error:
            reason = f"{python} cannot be run: {error.strerror}"
            raise DeviceError("exec", "library-missing", reason, fix="Correct --python.") from None
        finally:
            os.close(theirs)
        step, message = _follow(request["framework"], replies, answers)
        with guard(f"{request['framework']}: exit", slow=True, on_device=False):
            code = process.wait()
        printed = last_output(output)
    if message is not None:
        return answers, Failure(step, message, printed, crashed=False)
    if code or step != f"fused {request['cases'][-1]['name']}" or step not in answers:
        message = f"the interpreter {text.describe_exit(code)}"
        return answers, Failure(step, message, printed, crashed=True)
    return answers, None
