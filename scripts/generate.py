"""Regenerate the committed cffi modules and PTX. A test compares them with their sources."""

from __future__ import annotations

import contextlib
import ctypes
import io
import re
import tempfile
from pathlib import Path

import cffi

from preflight.backends.base.kernels import flattened

ROOT = Path(__file__).resolve().parent.parent
NATIVE = ROOT / "native"
BACKENDS = ROOT / "preflight" / "backends"
NVRTC = ROOT / ".vendor" / "nvrtc" / "lib"

DECLARATIONS = {path.parent.name: path for path in sorted(BACKENDS.glob("*/declarations.h"))}
# module: (source, oldest chip, PTX version). NVRTC stamps its own version, which older
# drivers refuse; ptxas checks the instructions against the older one written here.
PTX_MODULES = {
    "kernels": ("kernels.cu", 50, "6.0"),
    "walking": ("walking.cu", 50, "6.0"),
    **{
        f"units_{chip}": ("units.cu", chip, version)
        for chip, version in ((50, "6.0"), (53, "6.0"), (70, "6.3"), (72, "6.3"), (80, "7.0"))
    },
    **{
        f"products_{chip}": ("products.cu", chip, version)
        for chip, version in ((50, "6.0"), (70, "6.3"), (80, "7.0"))
    },
}


def ffi_module(backend: str) -> str:
    ffi = cffi.FFI()
    ffi.cdef(flattened(DECLARATIONS[backend]))
    ffi.set_source("_ffi", None)
    with tempfile.TemporaryDirectory() as scratch, contextlib.redirect_stdout(io.StringIO()):
        ffi.emit_python_code(f"{scratch}/_ffi.py")
        return Path(scratch, "_ffi.py").read_text()


def ptx_module(name: str) -> str:
    file, chip, version = PTX_MODULES[name]
    ctypes.CDLL(str(NVRTC / "libnvrtc-builtins.so.11.8"))
    nvrtc = ctypes.CDLL(str(NVRTC / "libnvrtc.so.11.2"))
    program, size = ctypes.c_void_p(), ctypes.c_size_t()

    def fetch(part: str) -> str:
        getattr(nvrtc, f"nvrtcGet{part}Size")(program, ctypes.byref(size))
        text = ctypes.create_string_buffer(size.value)
        getattr(nvrtc, f"nvrtcGet{part}")(program, text)
        return text.value.decode()

    source = (NATIVE / "cuda" / file).read_bytes()
    nvrtc.nvrtcCreateProgram(ctypes.byref(program), source, file.encode(), 0, None, None)
    words = (f"--gpu-architecture=compute_{chip}", f"-DPF_CHIP={chip}", f"-I{NATIVE / 'cuda'}")
    flags = [word.encode() for word in (*words, "--std=c++17")]
    if nvrtc.nvrtcCompileProgram(program, len(flags), (ctypes.c_char_p * len(flags))(*flags)):
        raise SystemExit(fetch("ProgramLog"))
    return re.sub(r"(?m)^\.version .*", f".version {version}", fetch("PTX"))


def main() -> None:
    for backend in DECLARATIONS:
        (BACKENDS / backend / "_ffi.py").write_text(ffi_module(backend))
    for name in PTX_MODULES:
        (BACKENDS / "cuda" / "ptx" / f"{name}.ptx").write_text(ptx_module(name))


if __name__ == "__main__":
    main()
