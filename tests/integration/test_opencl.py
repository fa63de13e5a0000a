"""OpenCL, on the real PoCL and Oclgrind."""

from pathlib import Path

import pytest

from tests.support import CORE, need

pytestmark = pytest.mark.integration

POCL = Path("/etc/OpenCL/vendors/pocl.icd")
OCLGRIND = Path("/usr/lib/oclgrind/liboclgrind-rt-icd.so")
# Every kernel on small, odd sizes, since Oclgrind interprets each instruction.
KERNELS = """
import numpy as np
from preflight.backends.base import pattern
from preflight.backends.base.gemm import Product
from preflight.backends.opencl import backend
from preflight.backends.base.protocol import Arena, fetch
from preflight.checks.support import arithmetic, generators

cl = backend.create()
cl.start()
device = cl.device(0, cl.identify(0))
device.open()
arena, written = Arena(device), pattern.random(5)
chunks = [arena.empty((words,), np.uint64) for words in (20_006, 2)]
for device.striped in (False, True):
    device.sweep(chunks, None, written)
    assert not device.sweep(chunks, written, written.inverse(), descending=True)
    assert device.sweep(chunks, written, None).words == 20_008
out = arena.empty((404,), np.float32)
for name in ("uniform", "normal"):
    device.fill_random(name, out, 5)
    expected = getattr(generators, "philox_" + name)(5, 404)
    assert np.allclose(fetch(device, out), expected, atol=1e-3)
for dtype in (np.float32, np.float16):
    x, y = (arena.from_host(np.ones(shape, dtype)) for shape in ((5, 1, 7, 1), (1, 3, 1, 9)))
    for name in ("add", "multiply", "tanh", "sum", "mul_add_sum", "gelu_sum"):
        operands = (x, y) if name[:3] in ("add", "mul") else (x,)
        rows, *rest = np.broadcast_shapes(*(each.shape for each in operands))
        size = (1 if "sum" in name else rows) * int(np.prod(rest))
        device.compute(name, arena.empty((size - {short},), dtype), *operands)
for kind in ("shared", "atomics"):
    assert (device.units.chain(kind, 5, 4, 1).rows == arithmetic.answer(kind, 5, 4)).all()
a, b = (arena.from_host(np.ones((3, 16), np.float32)) for _ in "ab")
product = Product("fp32", 16, 3, arena.empty((16, 16), np.float32), a, b)
load = device.products.load(arena)
load.repeat(product, arena.from_host(np.full((16, 16), 3, np.float32)), 1)
assert not any(load.finish())
print("done")
"""


@pytest.fixture
def pocl(machine):
    need(POCL)
    return machine.opencl(3)


@pytest.mark.engine
def test_several_devices_pass_the_standard_level(pocl):
    pocl.env["POCL_MEMORY_LIMIT"] = "1"  # which caps a buffer at 256 MiB
    run = pocl.run("-d", "opencl", "--level", "standard", "--memory", "300M")
    assert (run.code, list(run.verdicts)) == (0, ["opencl:0", "opencl:1", "opencl:2"]), run
    for device in run.verdicts:
        names = (*CORE, "memory-sweep", "compute-units", "gemm")
        assert {run.check(name, device)["status"] for name in names} == {"pass"}


def test_it_is_checked_only_when_asked_for(pocl):
    assert list(pocl.nvidia().run("--only", "init").verdicts) == ["cuda:0"]
    assert list(pocl.run("-d", "opencl:2", "--only", "init").verdicts) == ["opencl:2"]


def test_the_selftest_passes(pocl):
    run = pocl.command("selftest", "-d", "opencl:1")
    assert run.code == 0, run
    assert "10 of 10 injected faults" in run.words, run


def test_it_needs_no_path_even_with_a_cold_cache(pocl):
    del pocl.env["PATH"], pocl.env["POCL_CACHE_DIR"]
    assert pocl.run("-d", "opencl:0", "--only", "init").code == 0


@pytest.mark.parametrize(
    ("env", "cause", "words"),
    [
        ({"OCL_ICD_VENDORS": "/var/empty"}, "driver-missing", "CL_PLATFORM_NOT_FOUND_KHR"),
        ({"POCL_CACHE_DIR": "/proc/none"}, "no-device", "POCL_CACHE_DIR"),
    ],
)
def test_a_real_failure_to_start_is_diagnosed(pocl, env, cause, words):
    run = pocl.run("-d", "opencl", env=env)
    assert (run.code, run.failures) == (4, {("host", "discover-opencl", cause)})
    assert words in run.words


@pytest.fixture
def oclgrind(machine):
    need(OCLGRIND)
    (machine.folder / "oclgrind.icd").write_text(str(OCLGRIND))
    machine.env.update(OCL_ICD_VENDORS=str(machine.folder), OCLGRIND_DATA_RACES="1")
    return machine


def test_oclgrind_finds_no_bad_access_or_race(oclgrind):
    run = oclgrind.python(KERNELS.format(short=0))
    assert (run.out, run.err) == ("done\n", "")
    assert "Invalid write" in oclgrind.python(KERNELS.format(short=1)).err


def test_auto_checks_another_vendors_gpu_through_opencl(oclgrind):
    oclgrind.file("/dev/kfd")
    run = oclgrind.run("-d", "auto", "--only", "init")
    assert run.verdicts == {"opencl:0": "healthy"}, run


def test_a_gpu_whose_free_memory_is_unknown_is_still_checked(oclgrind):
    skipped = "malloc,rng-uniform,rng-normal,fused-reduce"
    run = oclgrind.run("-d", "opencl", "--skip", skipped)
    assert (run.code, run.check("free-memory", "opencl:0")["status"]) == (0, "skip"), run
    assert not oclgrind.run("-d", "opencl", "--on-busy", "skip").device("opencl:0")["probed"]
