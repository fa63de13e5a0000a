"""Compiles our kernels for one chip with hiprtc. AMD has no portable code like NVIDIA's PTX."""

from __future__ import annotations

import os
import pickle
import signal
from pathlib import Path

from preflight.backends.amd import errors
from preflight.backends.amd._ffi import ffi
from preflight.backends.amd.chips import Chip
from preflight.backends.base import codes
from preflight.backends.base.kernels import flattened
from preflight.backends.base.libraries import Library
from preflight.core import text
from preflight.core.errors import DeviceError
from preflight.process import watchdog

QUICK, STANDARD = "quick", "standard"  # the modules, each with a source file of that name
_COMPILE = "hiprtcCompileProgram"
_UNKNOWN_TARGET = ("invalid target ID", "unsupported HIP gpu architecture")  # clang's words
# On a chip that it does not know, the real hiprtc has ended with both SIGSEGV and SIGABRT.
_CRASH_SIGNALS = (signal.SIGSEGV, signal.SIGABRT)


def _options(target: str) -> list[str]:
    chip = Chip.named(target)
    return [
        f"--offload-arch={target}",
        "-std=c++17",
        f"-DPF_GENERATION={chip.major}",
        f"-DPF_CDNA={chip.cdna}",
        *(f"-DPF_HAS_{form}" for form in chip.matrix_formats),
    ]


def _run_hiprtc(hiprtc: Library, module: str, target: str) -> bytes:
    program, size = ffi.new("hiprtcProgram *"), ffi.new("size_t *")

    def call(name: str, *arguments: object) -> None:
        if code := hiprtc.symbol(name)(*arguments):
            raise codes.translate(errors.HIPRTC, name, code)

    def fetch(part: str) -> bytes:
        call(f"hiprtcGet{part}Size", program[0], size)
        buffer = ffi.new("char[]", size[0] + 1)
        call(f"hiprtcGet{part}", program[0], buffer)
        return bytes(ffi.buffer(buffer, size[0]))

    source = flattened(Path(__file__).with_name(f"{module}.hip")).encode()
    call("hiprtcCreateProgram", program, source, module.encode(), 0, ffi.NULL, ffi.NULL)
    options = [ffi.new("char[]", option.encode()) for option in _options(target)]
    try:
        call(_COMPILE, program[0], len(options), options)
    except DeviceError as error:
        log = fetch("ProgramLog").rstrip(b"\0").decode(errors="replace")
        error.text = text.clip(" ".join(log.split()), 300)
        if any(words in log for words in _UNKNOWN_TARGET):
            error.cause, error.fix = "arch-unsupported", errors.NEWER_ROCM
        raise
    return fetch("Code")


def _in_child(hiprtc: Library, module: str, target: str, folder: str) -> bytes | DeviceError:
    """hiprtc crashes on a chip that it does not know, so it gets a process of its own."""
    answer = Path(folder, f"{module}.answer")
    if (child := os.fork()) == 0:
        try:
            os.environ["TMPDIR"] = folder  # a crash leaves its files there
            try:
                answer.write_bytes(pickle.dumps(_run_hiprtc(hiprtc, module, target)))
            except DeviceError as error:
                answer.write_bytes(pickle.dumps(error))
            os._exit(0)
        finally:
            os._exit(1)
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if code == 0 and answer.exists():
        found: bytes | DeviceError = pickle.loads(answer.read_bytes())
        return found
    ending = f"hiprtc {text.describe_exit(code)} while it compiled for {Chip.named(target)}"
    if -code not in _CRASH_SIGNALS:
        return DeviceError(_COMPILE, "crash", ending)
    summary = f"{ending}, which usually means that it does not support the chip"
    return DeviceError(_COMPILE, "arch-unsupported", summary, fix=errors.NEWER_ROCM)


def compile_module(hiprtc: Library, module: str, target: str, folder: str) -> bytes:
    """Return a code object. Call this in a process that has not started the HIP runtime."""
    with watchdog.guard(_COMPILE, slow=True, on_device=False):
        try:
            result = _in_child(hiprtc, module, target, folder)
        except OSError as error:
            summary = f"hiprtc needs a process of its own: {error}"
            result = DeviceError(_COMPILE, "resource-limit", summary, fix="Raise `ulimit -u`.")
    if isinstance(result, DeviceError):
        result.data.update(hiprtc.data())
        raise result
    return result
