"""Records how a real NVIDIA GPU behaves where the documents are silent. It needs no network.

    python scripts/hardware_survey.py survey.json

Each question runs in a process of its own, on the first visible GPU. One of them fills the
GPU's memory for a moment, so use an idle one. No setting is changed.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import inspect
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pynvml

from preflight import checks
from preflight.backends.base.protocol import Arena, Device, fetch
from preflight.backends.cuda import backend, curand, driver
from preflight.backends.cuda._ffi import ffi
from preflight.checks.support import generators
from preflight.core.errors import DeviceError
from preflight.runner import plan

_SECONDS_EACH = 25
_SEED = 1234
_START = "import ctypes; cuda = ctypes.CDLL('libcuda.so.1'); assert cuda.cuInit(0) == 0; "
_CONTEXT = "assert cuda.cuDevicePrimaryCtxRetain(ctypes.byref(ctypes.c_void_p()), 0) == 0; "
# out[block] = the SM that the block ran on.
WHERE_PTX = """.version 6.0
.target sm_50
.address_size 64
.visible .entry where(.param .u64 out) {
    .reg .b32 %r<2>; .reg .b64 %a<2>;
    ld.param.u64 %a0, [out]; cvta.to.global.u64 %a0, %a0;
    mov.u32 %r0, %ctaid.x; mad.wide.u32 %a1, %r0, 4, %a0;
    mov.u32 %r1, %smid; st.global.u32 [%a1], %r1;
    ret;
}
"""


def _timed(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return round(time.perf_counter() - started, 4)


def _open() -> tuple[Device, dict[str, Any]]:
    gpus = backend.create()
    seen: dict[str, Any] = {"init_seconds": _timed(gpus.start)}
    identity = gpus.identify(0)
    device = gpus.device(0, identity)
    return device, {**seen, "context_seconds": _timed(device.open), **identity._asdict()}


def start_and_probes() -> dict[str, Any]:
    """With the JIT's cache off, so that `init` includes compiling the PTX."""
    os.environ["CUDA_CACHE_DISABLE"] = "1"
    device, seen = _open()
    chosen = plan.make_options({"seed": _SEED})
    for check in (check for check in plan.planned(chosen) if check.needs_context):
        started = time.perf_counter()
        finding = checks.load(check.name)(device, chosen)
        seen[check.name] = [finding.status, finding.summary, time.perf_counter() - started]
    return seen


def curand_streams() -> dict[str, Any]:
    device, _ = _open()
    out = Arena(device).empty((1 << 20,), np.float32)  # the layout wraps at 262144
    library = device.fill_random("uniform", out, _SEED)
    differing = np.flatnonzero(fetch(device, out) != generators.philox_uniform(_SEED, out.size))
    device.fill_random("normal", out, _SEED)
    error = np.abs(fetch(device, out) - generators.philox_normal(_SEED, out.size)).max()
    return {
        "library": library,
        "uniform_differing": differing.size,
        "uniform_first_differing": differing[:4].tolist(),
        "normal_largest_error": float(error),
    }


def _generator() -> tuple[Any, Any, int]:
    library, made = curand.Curand(driver.Cuda(), 0).library.handle, ffi.new("curandGenerator_t *")
    status = library.curandCreateGenerator(made, library.CURAND_RNG_PSEUDO_PHILOX4_32_10)
    return library, made[0], status


def curand_odd_counts() -> dict[str, Any]:
    out = ffi.cast("float *", _open()[0].alloc(64))
    seen = {}
    for count in range(4):
        library, generator, _ = _generator()
        seen[f"uniform {count}"] = library.curandGenerateUniform(generator, out, count)
        seen[f"normal {count}"] = library.curandGenerateNormal(generator, out, count, 0, 1)
    return seen


def curand_with_memory_full() -> dict[str, Any]:
    device, _ = _open()
    out = ffi.cast("float *", device.alloc(64))
    for size in (1 << 30, 1 << 25, 1 << 20):
        with contextlib.suppress(DeviceError):
            while True:
                device.alloc(size)
    library, generator, created = _generator()
    draws = [] if created else [library.curandGenerateUniform(generator, out, n) for n in (1, 0, 4)]
    return {"create": created, "draws": draws}


def blocks_to_reach_every_sm() -> dict[str, Any]:
    device, cuda = _open()[0], driver.Cuda()
    module = cuda.get("cuModuleLoadData", b"\n" + WHERE_PTX.encode() + b"\0")
    kernel = cuda.get("cuModuleGetFunction", module, b"where")
    seen = {"sms": cuda.attribute("MULTIPROCESSOR_COUNT", 0)}
    for factor in (1, 2, 4, 8, 32):
        out = Arena(device).empty((factor * seen["sms"],), np.uint32)
        address = ffi.new("CUdeviceptr *", out.address)
        shape = (out.size, 1, 1, 256, 1, 1, 0, ffi.NULL)
        cuda.call("cuLaunchKernel", kernel, *shape, ffi.new("void *[]", [address]), ffi.NULL)
        seen[f"reached by {factor} blocks an SM"] = np.unique(fetch(device, out)).size
    return seen


def visibility_codes() -> dict[str, Any]:
    script = "import ctypes; print(ctypes.CDLL('libcuda.so.1').cuInit(0))"
    return {
        value: subprocess.check_output(
            [sys.executable, "-c", script],
            env={**os.environ, "CUDA_VISIBLE_DEVICES": value},
            text=True,
        ).strip()
        for value in ("", "-1", "99", "x", "0,0", "0,99", " 0", "0, 0")
    }


def _plain(value: Any) -> Any:
    if isinstance(value, ctypes.Structure):
        return {field[0]: _plain(getattr(value, field[0])) for field in value._fields_}
    if isinstance(value, (list, tuple, ctypes.Array)):
        return [_plain(item) for item in value]
    return value if isinstance(value, (int, float, str)) else repr(value)


def nvml_fields() -> dict[str, Any]:
    """Every getter that takes a device alone, with its value or its error, and its duration."""
    seen: dict[str, Any] = {"init_seconds": _timed(pynvml.nvmlInit)}
    gpus = backend.create()
    gpus.start()
    handle = pynvml.nvmlDeviceGetHandleByUUID(gpus.identify(0).uuid)
    getters: dict[str, Callable[[], object]] = {"driver": pynvml.nvmlSystemGetDriverVersion}
    for name, function in vars(pynvml).items():
        is_getter = name.startswith("nvmlDeviceGet") and inspect.isfunction(function)
        if is_getter and list(inspect.signature(function).parameters) in (["handle"], ["device"]):
            getters[name] = functools.partial(function, handle)
    getters["nvmlDeviceValidateInforom"] = lambda: pynvml.nvmlDeviceValidateInforom(handle)
    seen["seconds"] = {}
    for name, getter in getters.items():
        started = time.perf_counter()
        try:
            seen[name] = _plain(getter())
        except Exception as error:
            seen[name] = {"error": getattr(error, "value", repr(error))}
        seen["seconds"][name] = round(time.perf_counter() - started, 4)
    return seen


def shutdown_seconds() -> dict[str, Any]:
    """How long a killed process takes to end. Without persistence it shuts the GPUs down."""
    seen = {}
    for name, script in {"after cuInit": _START, "with a context": _START + _CONTEXT}.items():
        command = [sys.executable, "-c", f"{script}print(flush=True); input()"]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
            assert process.stdout
            assert process.stdout.readline(), "the driver did not start"
            process.kill()
            seen[name] = _timed(process.wait)
    return seen


QUESTIONS = {
    question.__name__: question
    for question in (
        start_and_probes,
        curand_streams,
        curand_odd_counts,
        curand_with_memory_full,
        blocks_to_reach_every_sm,
        visibility_codes,
        nvml_fields,
        shutdown_seconds,
    )
}


def _ask(name: str) -> Any:
    command = [sys.executable, __file__, "--question", name]
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=_SECONDS_EACH)
    except subprocess.TimeoutExpired:
        return {"failed": f"no answer in {_SECONDS_EACH} s"}
    if done.returncode:
        return {"failed": done.stderr.strip()[-400:], "exit_code": done.returncode}
    return json.loads(done.stdout.splitlines()[-1])


def main(arguments: list[str]) -> int:
    if arguments[:1] == ["--question"]:
        print(json.dumps(QUESTIONS[arguments[1]]()), flush=True)
        os._exit(0)  # unloading the libraries under work that is still queued can crash
    if len(arguments) != 1:
        print(__doc__, file=sys.stderr)
        return 2
    answers = {}
    for name in QUESTIONS:
        answers[name] = _ask(name)
        print(name, "FAILED" if "failed" in answers[name] else "answered", flush=True)
        Path(arguments[0]).write_text(json.dumps(answers, indent=1) + "\n")
    return int(any("failed" in answer for answer in answers.values()))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
