"""Check that the job's own framework runs on this device, and computes the right answers."""

from __future__ import annotations

from typing import Any

import numpy as np

from preflight.backends.base.types import Identity
from preflight.checks.support import compare, framework_failure, generators, reductions, statistics
from preflight.checks.support.reductions import Case
from preflight.core.finding import Finding, passed
from preflight.core.options import Options
from preflight.frameworks.probe import run_probe

_REPEATS = 5
_VALUES = list(range(1, 65))


def _request(name: str, backend: str, seed: int, cases: list[Case]) -> dict[str, Any]:
    return {
        "framework": name,
        "backend": backend,
        "seed": seed % 2**32,
        "values": _VALUES,
        "draws": generators.COUNT,
        "repeats": _REPEATS,
        "cases": [
            {
                "name": case.name,
                "operation": case.operation,
                "dtype": case.inputs[0].dtype.name,
                "inputs": [array.tolist() for array in case.inputs],
            }
            for case in cases
        ],
    }


def _mismatches(case: Case, runs: list[list[float]]) -> list[compare.Mismatch]:
    shaped = (np.reshape(run, case.expected.shape) for run in runs)
    return [
        wrong for run in shaped if (wrong := compare.mismatch(case.expected, run, case.tolerance))
    ]


def _first_wrong(answers: dict[str, Any], cases: list[Case]) -> str | None:
    """Describe the first wrong answer, or return None if all are right."""
    if "allocate" in answers and (
        wrong := compare.mismatch(2.0 * np.array(_VALUES), np.array(answers["allocate"]))
    ):
        return f"doubling a tensor: {wrong}"
    for distribution in ("uniform", "normal"):
        values = answers.get(distribution)
        tests = [] if values is None else statistics.run_tests(distribution, values)
        if broken := [str(test) for test in tests if not test.holds]:
            return f"its {distribution} generator: {'; '.join(broken)}"
    for case in cases:
        fused, unfused = (
            _mismatches(case, answers.get(f"{mode} {case.name}", []))
            for mode in ("fused", "unfused")
        )
        if fused or unfused:
            runs = f"{len(fused)} of {_REPEATS} runs fused, and {len(unfused)} unfused"
            return f"{case.name}: {(fused or unfused)[0]}. It was wrong in {runs}"
    return None


def run(name: str, backend: str, identity: Identity, options: Options) -> Finding:
    # Use only the irregular shapes, because each case costs a compilation.
    cases = [case for case in reductions.cases(options.seed, False) if case.expected.ndim > 2]
    environment = dict([identity.visible_as] if identity.visible_as else [])
    answers, failure = run_probe(
        options.python, environment, _request(name, backend, options.seed, cases)
    )
    title, data = f"{name} {answers.get('import', '')}".strip(), {"version": answers.get("import")}
    if wrong := _first_wrong(answers, cases):
        # A bug in the framework's compiler is more likely than a faulty chip.
        summary = f"{title}, {wrong}"
        return Finding("error", summary, "wrong-result", data=data, fails_if_peer_passes=True)
    if failure:
        return framework_failure.diagnose(name, backend, title, failure, data, options)
    summary = (
        f"{title} passed: allocation, random numbers, {len(cases)} fused and unfused reductions"
    )
    return passed(summary, **data)
