"""Small helpers that tests share."""

import contextlib
import glob
import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest

from preflight.checks import REGISTRY
from preflight.core.metrics import declaration

# Each vendor's name for a step.
CONTEXT = {"cuda": "cuDevicePrimaryCtxRetain", "ascend": "aclrtSetDevice"}
ALLOCATE = {"cuda": "cuMemAlloc_v2", "ascend": "aclrtMalloc"}
SYNC = {"cuda": "cuCtxSynchronize", "ascend": "aclrtSynchronizeStream"}
RELEASE = {"cuda": "cuDevicePrimaryCtxRelease_v2", "ascend": "aclrtResetDevice"}
ADD = {"cuda": "pf_add", "ascend": "aclnnAdd"}
GELU = {"cuda": "pf_gelu_sum", "ascend": "aclnnGeluV2"}

CORE = ["init", "free-memory", "malloc", "rng-uniform", "rng-normal", "fused-reduce"]
# The reductions are most of a stand-in's time.
BRIEF = ("--skip", "fused-reduce")


# Root opens any file, unless it gives up that right.
AS_A_USER = (
    ("setpriv", "--bounding-set=-dac_override,-dac_read_search") if os.geteuid() == 0 else ()
)


def need(*things):
    """Skip unless these programs and files are here."""
    for thing in things:
        if not (thing.exists() if isinstance(thing, Path) else shutil.which(thing)):
            pytest.skip(f"needs {thing}; docs/project/development.md says how to get it")


def has_nvidia_gpu():
    """Find out without preflight, so that a bug in its discovery cannot hide the GPU."""
    if glob.glob("/dev/nvidia[0-9]*"):
        return True
    return "GPU 0:" in subprocess.getoutput("nvidia-smi -L")  # WSL has no such device node


def until(condition, seconds=60):
    end = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < end, "it never happened"
        time.sleep(0.02)
    return result


def suspend(pids, seconds):
    """Stop these processes and continue them, in this order, as `scontrol suspend` does."""

    def send(number):
        for pid in pids:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, number)

    send(signal.SIGSTOP)
    time.sleep(seconds)
    send(signal.SIGCONT)


def assert_declared(report):
    """Every name in a JSON report has a row in the registry, and every metric is declared."""
    for owner in (report, *report["devices"]):
        for check in owner["checks"]:
            assert check["name"] in REGISTRY or check["name"].startswith("site-")  # a script
            assert [m for m in check["metrics"] if not declaration(check["name"], m)] == []
