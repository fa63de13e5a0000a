"""Counts the instructions in the loops of the CUDA memory test, after NVIDIA's assembler."""

import re
import subprocess
import tempfile

from benchmarks import timing
from scripts.generate import BACKENDS
from tests.fakes.build import VENDOR


def machine_code(chip):
    """Return the memory test's lines, each as (label, instruction)."""
    with tempfile.NamedTemporaryFile() as cubin:
        assemble = [VENDOR / "nvcc/bin/ptxas", f"-arch=sm_{chip}", "-e", "pf_sweep"]
        subprocess.run([*assemble, BACKENDS / "cuda/ptx/walking.ptx", "-o", cubin.name], check=True)
        disassemble = [VENDOR / "nvdisasm/bin/nvdisasm", "-c", cubin.name]
        listing = subprocess.run(disassemble, check=True, capture_output=True).stdout
    return re.findall(r"(?m)^(\.L_x_\d+):|/\*[0-9a-f]+\*/ +(.*);", listing.decode())


def sweep_loops(chip):
    """Return (reads, writes, instructions for 16 bytes) for each loop over whole tiles."""
    loops, labels, code = [], {}, []
    for label, instruction in machine_code(chip):
        if label:
            labels[label] = len(code)
            continue
        code.append(instruction)
        target = re.search(r"BRA .*(\.L_x_\d+)", instruction)
        if target and target[1] in labels:
            body = code[labels[target[1]] :]
            reads, writes, branches = (
                sum(name in line for line in body) for name in ("LDG.E.128", "STG.E.128", "BRA")
            )
            if max(reads, writes) > 1 and branches <= 2:
                loops.append((reads > 0, writes > 0, len(body) / max(reads, writes)))
    return loops


def instructions():
    for chip in (90, 100):
        loops = sweep_loops(chip)
        kinds = {"verify and write": (True, True), "verify": (True, False), "write": (False, True)}
        for name, kind in kinds.items():
            counts = [loop[2] for loop in loops if loop[:2] == kind]
            figures = f"{min(counts):.0f} to {max(counts):.0f}"
            timing.show(f"sm_{chip}, instructions to {name} 16 bytes, by pattern", figures)


BENCHMARKS = {"instructions": instructions}
