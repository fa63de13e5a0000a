"""Counts the instructions in the loops of our CUDA kernels, after NVIDIA's assembler."""

import re
import subprocess
import tempfile

from benchmarks import timing
from scripts.generate import BACKENDS
from tests.fakes.build import VENDOR

GEMM_MODULES = {"fp16": "products_70", "bf16": "products_80", "tf32": "products_80"}


def machine_code(module, kernel, chip):
    """Return a kernel's lines, each as (label, instruction)."""
    with tempfile.NamedTemporaryFile() as cubin:
        assemble = [VENDOR / "nvcc/bin/ptxas", f"-arch=sm_{chip}", "-e", kernel]
        source = BACKENDS / f"cuda/ptx/{module}.ptx"
        subprocess.run([*assemble, source, "-o", cubin.name], check=True)
        disassemble = [VENDOR / "nvdisasm/bin/nvdisasm", "-c", cubin.name]
        listing = subprocess.run(disassemble, check=True, capture_output=True).stdout
    return re.findall(r"(?m)^(\.L_x_\d+):|/\*[0-9a-f]+\*/ +(.*);", listing.decode())


def loops(module, kernel, chip):
    """Yield the instructions of each loop."""
    labels, code = {}, []
    for label, instruction in machine_code(module, kernel, chip):
        if label:
            labels[label] = len(code)
            continue
        code.append(instruction)
        target = re.search(r"BRA.* .*(\.L_x_\d+)", instruction)
        if target and target[1] in labels:
            yield code[labels[target[1]] :]


def count(pattern, body):
    return sum(bool(re.search(pattern, line)) for line in body)


def sweep_loops(chip):
    """Return (reads, writes, instructions for 16 bytes) for each loop over whole tiles."""
    found = []
    for body in loops("walking", "pf_sweep", chip):
        reads, writes, branches = (count(name, body) for name in ("LDG.E.128", "STG.E.128", "BRA"))
        if max(reads, writes) > 1 and branches <= 2:
            found.append((reads > 0, writes > 0, len(body) / max(reads, writes)))
    return found


def gemm_loop(form, chip):
    """Return the main loop's loads that may be from global memory, and its matrix instructions."""
    bodies = loops(GEMM_MODULES[form], f"pf_product_{form}", chip)
    body = max(bodies, key=lambda body: count("HMMA", body))
    return count(r"\bLDG?\.", body), count("HMMA", body)


def instructions():
    for chip in (90, 100):
        found = sweep_loops(chip)
        kinds = {"verify and write": (True, True), "verify": (True, False), "write": (False, True)}
        for name, kind in kinds.items():
            counts = [loop[2] for loop in found if loop[:2] == kind]
            figures = f"{min(counts):.0f} to {max(counts):.0f}"
            timing.show(f"sm_{chip}, instructions to {name} 16 bytes, by pattern", figures)
    for chip in (80, 90, 100):
        for form in GEMM_MODULES:
            loads, multiplications = gemm_loop(form, chip)
            what = f"sm_{chip}, our {form} GEMM: global loads for a matrix instruction"
            timing.show(what, f"{loads / multiplications:.3f}", f"{loads} for {multiplications}")


BENCHMARKS = {"instructions": instructions}
