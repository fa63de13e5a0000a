"""How vendor libraries are found and kept."""

import gc
import shutil
from pathlib import Path

import pytest

from preflight.backends.base import libraries
from preflight.backends.cuda import curand, gemm
from preflight.backends.cuda._ffi import ffi
from preflight.core.errors import Unavailable
from tests.fakes import build
from tests.support import need


def test_a_library_stays_loaded_when_its_handle_is_dropped(tmp_path):
    need("g++", *build.NEEDS)
    path = shutil.copy(build.libraries() / "nvml/libnvidia-ml.so.1", tmp_path / "libkept.so")
    # The loader would give this copy to anyone who asks for its soname, so it gets another.
    path.write_bytes(path.read_bytes().replace(b"libnvidia-ml.so.1", b"libnvidia-xx.so.1"))
    libraries.open_file(ffi, str(path))
    gc.collect()
    assert str(path) in Path("/proc/self/maps").read_text()


@pytest.mark.parametrize(("chip", "is_wheel_first"), [(72, False), (87, False), (86, True)])
def test_a_jetson_tries_its_own_libraries_before_wheels(
    monkeypatch, tmp_path, chip, is_wheel_first
):
    tried = []

    def refuse(ffi, path, *_):
        tried.append(path)
        raise OSError("not loadable")

    wheels = {
        name: tmp_path / f"nvidia/{name[3:9]}/lib" / name
        for name in ("libcurand.so.10", "libcublas.so.12")
    }
    for path in wheels.values():
        path.parent.mkdir(parents=True)
        path.touch()
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(libraries, "open_file", refuse)
    assert gemm.find_cublas(12060, chip) is None
    with pytest.raises(Unavailable):
        curand._find(12060, chip)
    for name, path in wheels.items():
        assert (tried.index(str(path)) < tried.index(name)) == is_wheel_first
