"""As much of PyTorch as our scripts use, on NumPy. $TORCH_FAULT injects faults.

Its groups have one rank. `faulty_torch.py` has real ones.
"""

import ctypes
import os
import signal
import sys
import time
import types
from pathlib import Path

import numpy as np

FAULT = os.environ.get("TORCH_FAULT", "")
_FAULTS = FAULT.split(", ")
_ERRORS = {
    "old driver": "The NVIDIA driver on your system is too old (found version 11040).",
    "no kernels": "CUDA error: no kernel image is available for execution on the device",
    "full": "CUDA out of memory. Tried to allocate 2.00 MiB",
    "illegal": "CUDA error: an illegal memory access was encountered",
}
__version__ = {"cpu build": "2.13.0+cpu", "old": "2.2.2"}.get(FAULT, "2.13.0")
version = types.SimpleNamespace(
    cuda=None if FAULT in ("cpu build", "hip build") else "13.0",
    hip="7.0" if FAULT == "hip build" else None,
)
float16, float32, int32, tanh, device = np.float16, np.float32, np.int32, np.tanh, str
_random = np.random.default_rng()


def _log(name, words):
    with open(Path(os.environ["STANDIN_DIR"], name), "a") as log:
        print(words, file=log)


class Tensor(np.ndarray):
    place = "cpu"

    def to(self, target):
        moved = self.copy() if isinstance(target, str) else self.astype(target)
        moved.place = target if isinstance(target, str) else self.place
        return moved

    def cpu(self):
        return self.to("cpu")

    def numel(self):
        return self.size

    def equal(self, other):
        return np.array_equal(self, other)

    def nonzero(self):
        return np.flatnonzero(np.asarray(self))

    def __add__(self, other):
        if self.place.startswith("npu"):  # as on the chips before Atlas A2
            _log("torch-compiled", "Add")
        return super().__add__(other)


def _visible():
    values = (os.environ.get(f"{name}_VISIBLE_DEVICES") for name in ("HIP", "CUDA", "ASCEND_RT"))
    return next(filter(None, values), None)


def _init():
    _log("torch-saw", _visible())
    if FAULT == "old driver":
        raise RuntimeError(_ERRORS[FAULT])
    if FAULT == "crash":
        signal.raise_signal(signal.SIGSEGV)
    if FAULT == "hang":
        time.sleep(600)


def _init_cuda():
    """Create a context in the simulated driver, which may refuse a second one."""
    _init()
    driver, context = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
    code = driver.cuInit(0) or driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
    if code == 46:
        raise RuntimeError("CUDA error: CUDA-capable device(s) is/are busy or unavailable")
    if code:
        raise RuntimeError(f"CUDA error: {code}")


def _set_device(ordinal):
    npu.current = ordinal


npu = types.SimpleNamespace(init=_init, set_device=_set_device, synchronize=lambda: None)
cuda = types.SimpleNamespace(**{**vars(npu), "init": _init if version.hip else _init_cuda})


def set_num_threads(count):
    pass


def zeros(count):
    return tensor([0] * count, float32)


def ones(count):
    return tensor([1] * count, float32)


def manual_seed(seed):
    global _random
    _random = np.random.default_rng(seed)


def tensor(values, dtype=None, device="cpu"):
    if FAULT in _ERRORS:
        raise RuntimeError(_ERRORS[FAULT])
    return np.array(values, dtype).view(Tensor)


def rand(count, device):
    return _random.random(count, np.float32)


def randn(count, device):
    return _random.standard_normal(count, np.float32) * (1.1 if FAULT == "wide" else 1)


def compile(function, dynamic, fullgraph):
    def fused(*inputs):
        if FAULT == "no compiler":
            raise RuntimeError("No working C++ compiler found")
        return function(*inputs) + (FAULT in ("fusion", f"fusion on {_visible()}"))

    return fused


class _Store:
    def __init__(self, *arguments, **options):
        pass

    if FAULT != "old":  # it is new in 2.3

        def check(self, keys):
            return False


def _join(library, **place):
    if library == "hccl" and os.environ.get("TORCH_HCCL_ZERO_COPY") == "1":
        npu.current = int(os.environ["LOCAL_RANK"])
    _log("torch-joined", f"{library} {npu.current}")
    _log("torch-algorithms", os.environ.get("NCCL_ALGO", "unset"))
    joins = len(Path(os.environ["STANDIN_DIR"], "torch-joined").read_text().splitlines())
    if FAULT == "earlier job stays" or (FAULT == "earlier job ends" and joins == 1):
        raise RuntimeError("HCCL error\nEJ0001: Failed to initialize the HCCP process.")


def _all_reduce(data):
    if data.dtype == float32 and data.size > 1 and "wrong sum" in _FAULTS:
        data[-1, -1] += 1
    if data.dtype == int32 and "lost peer" in _FAULTS:
        raise RuntimeError("Connection reset by peer")


def _leave():
    if "hang on leaving" in _FAULTS:
        time.sleep(600)
    if "crash on leaving" in _FAULTS:
        signal.raise_signal(signal.SIGSEGV)


distributed = sys.modules["torch.distributed"] = types.ModuleType("torch.distributed")
distributed.is_available = lambda: True
distributed.TCPStore = distributed.FileStore = distributed.PrefixStore = _Store
distributed.init_process_group, distributed.destroy_process_group = _join, _leave
distributed.all_reduce = _all_reduce
