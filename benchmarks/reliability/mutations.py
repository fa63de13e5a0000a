"""Breaks the verdict logic on purpose, one place at a time. The unit tests have to notice.

Each mutant is made in a copy of the source, and runs against the test files named for it here.
"""

import ast
import random
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from tests.fakes.build import ROOT

RUNNER = ["runner", "commands", "checks/interconnect"]
TELEMETRY = ("ecc", "fabric", "free_memory", "health", "links", "memory_repair", "modes", "pcie")
TESTS = {
    "preflight/core/severity.py": ["core/test_severity.py"],
    **{f"preflight/runner/{name}.py": RUNNER for name in ("plan", "session", "peer_comparison")},
    **{f"preflight/runner/device_{name}.py": RUNNER for name in ("result", "runner", "session")},
    "preflight/runner/group_runner.py": RUNNER,
    "preflight/commands/pick.py": ["commands"],
    **{f"preflight/history/{name}.py": ["history"] for name in ("device_rules", "host_rules")},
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


def mutants(source):
    """Yield (the change, the new source): a comparison flipped, or a term or a branch dropped."""
    tree = ast.parse(source)
    for node in list(ast.walk(tree)):
        if isinstance(node, ast.Compare) and type(node.ops[0]) in SWAPS:
            field, changes = "ops", [[SWAPS[type(node.ops[0])](), *node.ops[1:]]]
        elif isinstance(node, ast.BoolOp) and isinstance(node.op, ast.And):
            field, terms = "values", node.values
            changes = [[*terms[:i], ast.Constant(True), *terms[i + 1 :]] for i in range(len(terms))]
        elif isinstance(node, ast.If):
            field, changes = "test", [ast.Constant(False)]
        else:
            continue
        original = getattr(node, field)
        for change in changes:
            setattr(node, field, change)
            yield f"line {node.lineno}: {ast.unparse(node).splitlines()[0]}", ast.unparse(tree)
        setattr(node, field, original)


def is_noticed(copy, tests):
    command = [sys.executable, "-B", "-m", "pytest", "-xq", "-pno:xdist", "-pno:cacheprovider"]
    command += ["--ignore=tests/unit/runner/test_verdict_rule.py"]  # too slow to run for each
    try:
        files = [f"tests/unit/{name}" for name in tests]
        done = subprocess.run([*command, *files], cwd=copy, capture_output=True, timeout=20)
    except subprocess.TimeoutExpired:
        return True
    return done.returncode != 0


def mutations(count=120):
    every = [(path, *each) for path in TESTS for each in mutants((ROOT / path).read_text())]
    tally, survivors = Counter({"possible": len(every)}), []
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder)
        for name in ("preflight", "checks", "tests"):
            shutil.copytree(ROOT / name, copy / name, symlinks=True)
        shutil.copy(ROOT / "pyproject.toml", copy)
        assert not is_noticed(copy, ["runner", "commands", "checks/telemetry"])
        for path, change, source in random.Random(1).sample(every, count):
            (copy / path).write_text(source)
            noticed = is_noticed(copy, TESTS[path])
            tally["noticed" if noticed else "survived"] += 1
            survivors += [] if noticed else [f"{path}, {change}"]
            shutil.copy(ROOT / path, copy / path)
    return tally, survivors
