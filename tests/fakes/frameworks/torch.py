"""As much of PyTorch as the guest uses, on NumPy. $TORCH_FAULT plants a fault."""

import ctypes
import os
import signal
import time
import types

import numpy as np

FAULT = os.environ.get("TORCH_FAULT", "")
_ERRORS = {
    "old driver": "The NVIDIA driver on your system is too old (found version 11040).",
    "no kernels": "CUDA error: no kernel image is available for execution on the device",
    "full": "CUDA out of memory. Tried to allocate 2.00 MiB",
    "illegal": "CUDA error: an illegal memory access was encountered",
}
__version__ = "2.13.0+cpu" if FAULT == "cpu build" else "2.13.0"
version = types.SimpleNamespace(cuda=None if FAULT == "cpu build" else "13.0")
float16, float32, tanh, device = np.float16, np.float32, np.tanh, str
_random = np.random.default_rng()


def _visible():
    return os.environ.get("CUDA_VISIBLE_DEVICES") or os.environ.get("ASCEND_RT_VISIBLE_DEVICES")


def _init():
    with open(os.environ["STANDIN_DIR"] + "/torch-saw", "a") as log:
        print(_visible(), file=log)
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


cuda, npu = types.SimpleNamespace(init=_init_cuda), types.SimpleNamespace(init=_init)


def manual_seed(seed):
    global _random
    _random = np.random.default_rng(seed)


def tensor(values, dtype, device):
    if FAULT in _ERRORS:
        raise RuntimeError(_ERRORS[FAULT])
    return np.array(values, dtype)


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
