"""The committed PTX, against its source and against real drivers' compilers."""

import subprocess
import sys

import pytest

from scripts import generate
from tests.standins.build import VENDOR
from tests.support import need

CHIPS = {
    "r470": [50, 60, 70, 75, 80, 86],
    "r535": [50, 70, 75, 80, 89, 90],
    "r595": [75, 80, 90, 100, 120],
}
# In a process of its own, since the three compilers share a name.
COMPILE = """
import ctypes, sys
library, ptx = ctypes.CDLL(sys.argv[1]), sys.stdin.buffer.read()
for chip in sys.argv[2:]:
    compiler = ctypes.c_void_p()
    library.nvPTXCompilerCreate(ctypes.byref(compiler), ctypes.c_size_t(len(ptx)), ptx)
    flags = (ctypes.c_char_p * 1)(f"--gpu-name=sm_{chip}".encode())
    print(library.nvPTXCompilerCompile(compiler, 1, flags))
"""


def committed(module):
    return (generate.BACKENDS / f"cuda/{module}.ptx").read_text()


def statuses(release, ptx, chips):
    library = VENDOR / release / "libnvidia-ptxjitcompiler.so.1"
    need(library)
    command = [sys.executable, "-c", COMPILE, library, *map(str, chips)]
    return [int(line) for line in subprocess.check_output(command, input=ptx, text=True).split()]


@pytest.mark.parametrize("module", generate.PTX_MODULES)
def test_the_ptx_is_current(module):
    need(generate.NVRTC)
    assert generate.ptx_module(module) == committed(module), "run scripts/generate.py"


@pytest.mark.parametrize("module", generate.PTX_MODULES)
@pytest.mark.parametrize("release", CHIPS)
def test_real_driver_compilers_accept_it(release, module):
    chips = [chip for chip in CHIPS[release] if chip >= generate.PTX_MODULES[module][0]]
    assert statuses(release, committed(module), chips) == [0] * len(chips)


def test_an_old_driver_would_refuse_newer_ptx():
    assert statuses("r470", committed("kernels").replace(".version 6.0", ".version 7.8"), [80]) != [
        0
    ]
