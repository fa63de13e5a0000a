"""The committed PTX, against its source and against real drivers' compilers."""

import re
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from benchmarks.instructions import GEMM_MODULES, gemm_loop, sweep_loops
from scripts import generate
from tests.fakes.build import VENDOR
from tests.ptx_compiler import statuses
from tests.support import need

CHIPS = {
    "r470": [50, 60, 70, 75, 80, 86],
    "r535": [50, 70, 75, 80, 89, 90],
    "r595": [75, 80, 90, 100, 120],
}


def committed(module):
    return (generate.BACKENDS / f"cuda/ptx/{module}.ptx").read_text()


@pytest.mark.parametrize("module", generate.PTX_MODULES)
def test_the_ptx_is_current(module):
    need(generate.NVRTC)
    with ThreadPoolExecutor(1) as pool:  # since NVRTC changes the locale of its thread
        fresh = pool.submit(generate.ptx_module, module).result()
    assert fresh == committed(module), "run scripts/generate.py"


@pytest.mark.parametrize("module", generate.PTX_MODULES)
@pytest.mark.parametrize("release", CHIPS)
@pytest.mark.thorough
def test_real_driver_compilers_accept_it(release, module):
    chips = [chip for chip in CHIPS[release] if chip >= generate.PTX_MODULES[module][1]]
    assert statuses(release, committed(module), chips) == [0] * len(chips)


def test_an_old_driver_would_refuse_newer_ptx():
    assert statuses("r470", committed("kernels").replace(".version 6.0", ".version 7.8"), [80]) != [
        0
    ]


def assembled(module, chip, folder):
    """(what the assembler said, the machine code)."""
    ptxas, nvdisasm = VENDOR / "nvcc/bin/ptxas", VENDOR / "nvdisasm/bin/nvdisasm"
    need(ptxas, nvdisasm)
    source, cubin = generate.BACKENDS / f"cuda/ptx/{module}.ptx", folder / "out.cubin"
    options = {"capture_output": True, "text": True, "check": True}
    said = subprocess.run([ptxas, "-v", f"-arch=sm_{chip}", source, "-o", cubin], **options).stderr
    return said, subprocess.run([nvdisasm, cubin], **options).stdout


@pytest.mark.parametrize("chip", [80, 90])
@pytest.mark.parametrize(
    ("module", "instructions"),
    [
        ("kernels", "LDG.E.128 STG.E.128"),
        ("walking", "LDG.E.128 STG.E.128"),
        ("products_50", "LDG.E.128 FFMA"),
        ("products_70", "HMMA.16816.F32"),
        ("products_80", ".F32.BF16 .F32.TF32"),
        ("units_50", "GLOBALTIMER F2I I2F IMAD FFMA DFMA MUFU.EX2 MUFU.SIN LDS STS SHFL ATOMS"),
        ("units_53", "HFMA2"),
        ("units_70", "HMMA.16816.F32"),
        ("units_72", "IMMA"),
        ("units_80", "BF16_V2 .F32.BF16 .F32.TF32"),
    ],
)
@pytest.mark.thorough
def test_the_machine_code_uses_its_units_and_spills_nothing(tmp_path, module, instructions, chip):
    said, code = assembled(module, chip, tmp_path)
    assert set(re.findall(r"(\d+) bytes (?:stack frame|spill)", said)) == {"0"}
    assert [name for name in instructions.split() if name not in code] == []


@pytest.mark.thorough
def test_the_sweep_needs_at_most_40_instructions_for_16_bytes():
    need(VENDOR / "nvcc/bin/ptxas", VENDOR / "nvdisasm/bin/nvdisasm")
    counts = [count for _, _, count in sweep_loops(90)]
    assert len(counts) == 5
    assert max(counts) <= 40


@pytest.mark.thorough
def test_the_register_chain_holds_its_values_in_registers(tmp_path):
    said, _ = assembled("units_50", 90, tmp_path)
    assert max(map(int, re.findall(r"Used (\d+) registers", said))) > 224


@pytest.mark.thorough
@pytest.mark.parametrize("form", GEMM_MODULES)
def test_our_gemm_has_at_most_one_global_load_for_four_matrix_instructions(form):
    need(VENDOR / "nvcc/bin/ptxas", VENDOR / "nvdisasm/bin/nvdisasm")
    loads, multiplications = gemm_loop(form, 90)
    assert 0 < 4 * loads <= multiplications
