"""Hands PTX to a real driver's compiler."""

import subprocess
import sys

from tests.fakes.build import VENDOR
from tests.support import need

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


def statuses(release, ptx, chips):
    library = VENDOR / release / "libnvidia-ptxjitcompiler.so.1"
    need(library)
    command = [sys.executable, "-c", COMPILE, library, *map(str, chips)]
    return [int(line) for line in subprocess.check_output(command, input=ptx, text=True).split()]
