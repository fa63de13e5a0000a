"""The real HIP runtime and the real hiprtc, which both work without a GPU up to a point."""

import os
import re
import struct
import subprocess
import sys

import msgspec
import pytest

from tests.fakes.build import REAL_ROCM
from tests.support import need
from tests.unit.backends.test_declarations import declared

pytestmark = [pytest.mark.integration, pytest.mark.engine]

# This build also needs its own libstdc++, so ROCM_PATH would not be enough.
WITH_ROCM = {"LD_LIBRARY_PATH": str(REAL_ROCM / "lib")}
COMPILE = """
import pathlib, sys, tempfile
from preflight.backends.amd import backend
with tempfile.TemporaryDirectory() as folder:
    modules = backend.create().compile(sys.argv[1], for_all_levels=True, folder=folder)
for module, code in modules.items():
    pathlib.Path(module).write_bytes(code)
"""


@pytest.fixture(autouse=True)
def rocm():
    need(REAL_ROCM)


def kernels_of(code):
    """Read the metadata of a code object, which is MessagePack in an ELF note."""
    note = re.search(rb"\x07\0\0\0(.{4})\x20\0\0\0AMDGPU\0\0", code, re.S)
    [size] = struct.unpack("<I", note[1])
    return msgspec.msgpack.decode(code[note.end() : note.end() + size])["amdhsa.kernels"]


@pytest.mark.parametrize(
    ("target", "lanes", "matrix_kernels"),
    [
        ("gfx90a:sramecc+:xnack-", 64, 5),
        ("gfx942:sramecc+:xnack-", 64, 6),
        ("gfx1100", 32, 0),
        ("gfx1201", 32, 0),
    ],
)
def test_every_kernel_compiles_with_no_spills(tmp_path, target, lanes, matrix_kernels):
    env = {**os.environ, **WITH_ROCM}
    subprocess.run([sys.executable, "-c", COMPILE, target], cwd=tmp_path, env=env, check=True)
    kernels = [each for module in tmp_path.iterdir() for each in kernels_of(module.read_bytes())]
    assert len(kernels) == 25 + matrix_kernels
    for kernel in kernels:
        spills = (".sgpr_spill_count", ".vgpr_spill_count", ".private_segment_fixed_size")
        assert [kernel[name] for name in spills] == [0, 0, 0], kernel[".name"]
        assert kernel[".wavefront_size"] == lanes
    [registers] = (each for each in kernels if each[".name"] == "pf_chain_registers")
    assert registers[".vgpr_count"] >= 224


def test_the_real_libraries_export_what_we_bind():
    libraries = [REAL_ROCM / "lib" / name for name in ("libamdhip64.so.6", "libhiprtc.so.6")]
    exported = subprocess.check_output(["nm", "-D", "--defined-only", *libraries], text=True)
    ours = {name for name in declared("amd")[0] if name.startswith("hip")}
    assert ours <= set(re.findall(r" T (\w+)", exported))


@pytest.mark.skipif(os.path.exists("/dev/kfd"), reason="this host has a real AMD GPU")
def test_the_real_runtime_with_no_device(machine):
    run = machine.run("--device", "amd", env=WITH_ROCM)
    assert (run.code, run.check("discover-amd")["cause"]) == (4, "no-device"), run
    assert "hipInit returned 100 (hipErrorNoDevice): there is no /dev/kfd" in run.words
    assert "the driver's kernel module is not loaded" in run.words


def with_real_compiler(machine, model):
    """Put the real hiprtc next to the simulated runtime, which checks each code object."""
    folder = machine.folder / "rocm"
    folder.mkdir()
    (folder / "libamdhip64.so.6").symlink_to(machine.libraries / "rocm/libamdhip64.so.6")
    (folder / "libhiprtc.so.6").symlink_to(REAL_ROCM / "lib/libhiprtc.so.6")
    machine.path += [folder, REAL_ROCM / "lib"]
    return machine.amd(1, model, rocm=False, sms=2)


def test_each_kernel_is_in_the_module_that_is_asked_for_it(machine):
    deep = ("--level", "deep", "--duration", "1s", "--memory", "2M", "--strict")
    run = with_real_compiler(machine, "MI300X").run(*deep)
    assert (run.code, run.check("burn-in", "amd:0")["status"]) == (0, "pass"), run


def test_the_real_compiler_on_a_chip_that_it_does_not_know(machine):
    run = with_real_compiler(machine, "MI355X").run()
    assert (run.code, run.failures) == (4, {("amd:0", "init", "arch-unsupported")}), run
    assert machine.litter() == []
