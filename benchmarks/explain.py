"""How `explain` streams."""

import random
import tempfile

from benchmarks import timing
from tests.fakes.machine import COMMAND

MB = 10**6
ERROR = "[rank2]: RuntimeError: CUDA error: an illegal memory access was encountered\n"


def ordinary_text():
    """A megabyte of a training run and a test run, with time stamps."""
    pick = random.Random(1)
    kinds = (
        "[rank{1}]: INFO trainer.py:412 epoch {1} step {0} loss {2:.4f} lr 3.0e-04 tokens/s {0}",
        "tests/models/test_attention.py::test_forward[cuda-float16-{0}] PASSED [ {1}%]",
        "Downloading shard {1} of 8 from the cache: {2:.1f} GB, error count 0, memory {0} MiB",
        "node-{1}:{0}:{0} [0] NCCL INFO Channel 0{1}/0 : {1}[{1}] -> 1[1] via P2P/CUMEM",
    )
    lines = (
        f"2026-03-01T10:{i % 60:02}:12.{i:07}Z "
        + pick.choice(kinds).format(pick.randrange(10**5), pick.randrange(8), pick.random())
        for i in range(10_000)
    )
    return ("\n".join(lines))[: MB - 1] + "\n"


def cost(piece, times):
    with tempfile.NamedTemporaryFile("w") as log:
        log.writelines([piece] * times + [ERROR])
        log.flush()
        return timing.cost(COMMAND, "explain", log.name)


def explain():
    text = ordinary_text()
    shapes = {
        "ordinary text": (text, 1000),
        "one huge line": (text.replace("\n", " "), 1000),
        "a million repeats of an error": (ERROR * 1000, 1000),
    }
    for name, (piece, times) in shapes.items():
        (tenth, _), (whole, peak) = cost(piece, times // 10), cost(piece, times)
        size = len(piece) * times / MB
        detail = f"{size / whole:.0f} MB/s, at most {peak:.0f} MiB"
        timing.show(f"{name}, {size:.0f} MB, over a tenth of it", f"{whole / tenth:.1f}x", detail)


BENCHMARKS = {"explain": explain}
