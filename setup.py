"""Build the CPU library with CMake. The metadata is in pyproject.toml."""

from __future__ import annotations

import subprocess
import sys
import tempfile
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_ext import build_ext


class CMakeBuild(build_ext):
    def get_ext_filename(self, fullname: str) -> str:
        # cffi opens a plain shared library, so the name carries no Python version.
        return str(Path(*fullname.split("."))) + ".so"

    def build_extension(self, ext: Extension) -> None:
        output = Path(self.get_ext_fullpath(ext.name)).resolve().parent
        source = Path(__file__).resolve().parent
        with tempfile.TemporaryDirectory() as build:
            configure = ["-GNinja", f"-DCMAKE_LIBRARY_OUTPUT_DIRECTORY={output}"]
            try:
                subprocess.run(["cmake", "-S", source, "-B", build, *configure], check=True)
            except (OSError, subprocess.CalledProcessError):
                # The accelerators need nothing compiled here, so the install goes on.
                print("warning: no C compiler works, so `--device cpu` will not", file=sys.stderr)
                return
            subprocess.run(["cmake", "--build", build], check=True)


class AnyPythonWheel(bdist_wheel):
    def get_tag(self) -> tuple[str, str, str]:
        return "py3", "none", super().get_tag()[2]


setup(
    ext_modules=[Extension("preflight.backends.cpu.libpreflight_cpu", [], optional=True)],
    cmdclass={"build_ext": CMakeBuild, "bdist_wheel": AnyPythonWheel},
)
