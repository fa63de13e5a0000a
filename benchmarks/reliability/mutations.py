"""Breaks the verdict logic on purpose, one place at a time. The unit tests have to notice.

Each mutant is made in a copy of the source, and runs against the test files named for it here.
`python -m benchmarks.reliability.mutations [PART...]` runs every mutant of the files whose path
contains one of the parts, and lists those that survive.
"""

import ast
import os
import random
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.fakes.build import ROOT

JOBS = ["commands/test_pick.py", "commands/test_reserve.py", "commands/test_one_verdict.py"]
RUNNER = ["runner", *JOBS, "commands/test_selftest.py", "checks/interconnect", "history"]
TELEMETRY = ("ecc", "fabric", "free_memory", "health", "links", "memory_repair", "modes", "pcie")
HISTORY = ("faults", "identity", "outcomes", "recorder", "rules", "trends")
TESTS = {
    **{
        f"preflight/core/{name}.py": ["core"]
        for name in ("severity", "verdict", "comparison", "metrics")
    },
    **{f"preflight/runner/{name}.py": RUNNER for name in ("plan", "session", "peer_comparison")},
    **{f"preflight/runner/device_{name}.py": RUNNER for name in ("result", "runner", "session")},
    "preflight/runner/group_runner.py": RUNNER,
    **{f"preflight/commands/{name}.py": JOBS for name in ("pick", "reserve")},
    **{f"preflight/commands/fleet/{n}.py": ["commands/fleet"] for n in ("merge", "outliers")},
    **{f"preflight/history/{name}.py": ["history"] for name in HISTORY},
    "checks/interconnect/peer_copy.py": ["checks/interconnect"],
    **{
        f"checks/telemetry/{name}.py": [f"checks/telemetry/test_{name}.py"]
        for name in (*TELEMETRY, "thermal", "xid")
    },
}
SWAPS = {
    ast.Eq: ast.NotEq,
    ast.NotEq: ast.Eq,
    ast.In: ast.NotIn,
    ast.NotIn: ast.In,
    ast.Lt: ast.LtE,
    ast.LtE: ast.Lt,
    ast.Gt: ast.GtE,
    ast.GtE: ast.Gt,
}
# Hypothesis would spend most of the time on making a failing example smaller.
PYTEST = """
import sys, pytest, tests.conftest
from hypothesis import Phase, settings
settings.register_profile("mutants", settings.default, phases=[Phase.explicit, Phase.generate])
settings.load_profile("mutants")
sys.exit(pytest.main())
"""


def mutants(source):
    """Yield (the change, the new source): a comparison flipped, or a term or a branch dropped."""
    tree = ast.parse(source)
    for node in list(ast.walk(tree)):
        if isinstance(node, ast.Compare) and type(node.ops[0]) in SWAPS:
            field, changes = "ops", [[SWAPS[type(node.ops[0])](), *node.ops[1:]]]
        elif isinstance(node, ast.BoolOp) and isinstance(node.op, ast.And):
            field, terms = "values", node.values
            changes = [[*terms[:i], ast.Constant(True), *terms[i + 1 :]] for i in range(len(terms))]
        elif isinstance(node, ast.If) and ast.unparse(node.test) != "TYPE_CHECKING":
            field, changes = "test", [ast.Constant(False)]
        else:
            continue
        original = getattr(node, field)
        for change in changes:
            setattr(node, field, change)
            yield f"line {node.lineno}: {ast.unparse(node).splitlines()[0]}", ast.unparse(tree)
        setattr(node, field, original)


def is_noticed(copy, tests):
    """A mutant that makes a test wait for ever is noticed too."""
    command = [sys.executable, "-B", "-c", PYTEST, "-xq", "-pno:xdist", "-pno:cacheprovider"]
    command += ["--tb=no", "--ignore=tests/unit/runner/test_verdict_rule.py"]  # it is too slow
    try:
        files = [f"tests/unit/{name}" for name in tests]
        done = subprocess.run([*command, *files], cwd=copy, capture_output=True, timeout=120)
    except subprocess.TimeoutExpired:
        print("a mutant was stopped after 120 s", flush=True)
        return True
    return done.returncode != 0


def survivors_of(share):
    survivors = []
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder)
        for name in ("preflight", "checks", "tests"):
            shutil.copytree(ROOT / name, copy / name, symlinks=True)
        shutil.copy(ROOT / "pyproject.toml", copy)
        for tests in {tuple(TESTS[path]) for path, *_ in share}:
            assert not is_noticed(copy, tests)
        for path, change, source in share:
            original = (copy / path).read_text()
            (copy / path).write_text(source)
            if not is_noticed(copy, TESTS[path]):
                survivors.append(f"{path}, {change}")
            (copy / path).write_text(original)
    return survivors


def mutations(count=120, parts=("",)):
    """Try a random sample of `count` mutants, or all of them if `count` is None."""
    paths = [path for path in TESTS if any(part in path for part in parts)]
    every = [(path, *each) for path in paths for each in mutants((ROOT / path).read_text())]
    tried, cores = random.Random(1).sample(every, count or len(every)), os.cpu_count()
    with ThreadPoolExecutor(cores) as pool:
        shares = pool.map(survivors_of, [tried[core::cores] for core in range(cores)])
        survivors = sorted(each for share in shares for each in share)
    noticed = len(tried) - len(survivors)
    return Counter(possible=len(every), noticed=noticed, survived=len(survivors)), survivors


if __name__ == "__main__":
    tally, survivors = mutations(None, sys.argv[1:] or [""])
    print(*survivors, dict(tally), sep="\n")
