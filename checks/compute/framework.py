"""Check that the job's own framework runs on this device, and computes the right answers."""

from __future__ import annotations

from typing import Any

import numpy as np

from preflight.backends.base.types import Identity
from preflight.checks.support import compare, generators, reductions, statistics
from preflight.checks.support.reductions import Case
from preflight.core import text
from preflight.core.causes import CAUSES
from preflight.core.finding import Finding, failed, passed, warned
from preflight.core.options import Options
from preflight.frameworks.runner import Failure, run_probe
from preflight.logs.api import explain

_REPEATS = 5
_VALUES = list(range(1, 65))
_MAX_MESSAGE_LENGTH = 400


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


def _diagnose(name: str, title: str, failure: Failure, data: dict[str, Any]) -> Finding:
    """Find the cause of an exception or a crash in the framework."""
    step, message = failure.step, text.clip(" ".join(failure.message.split()), _MAX_MESSAGE_LENGTH)
    summary = f"{title} failed at `{step}`: {message}"
    data = {**data, "step": step, "output": failure.output}
    if message.startswith("ModuleNotFoundError") and step in ("import", "attach"):
        fix = "Install it, or pass the job's own interpreter with --python."
        return failed("library-missing", summary, fix, data=data)
    if step.startswith("fused") and not failure.crashed:
        fix = "Jobs that compile nothing will run. Otherwise install what its compiler needs."
        return warned("framework-failed", summary, fix, data=data)
    if message.startswith("WrongDeviceError"):
        fix = f"Install a build of {name} for this kind of device."
        return failed("framework-failed", message.partition(": ")[2], fix, data=data)
    # The output may name the cause. Accept no hardware cause from it: only our own probes may mark
    # a device as faulty.
    for known in explain(f"{failure.output}\nError: {failure.message}").findings:
        if CAUSES[known.cause].verdict in ("busy", "environment"):
            return failed(known.cause, summary, known.fix, data=data)
    return failed("crash" if failure.crashed else "framework-failed", summary, data=data)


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
        return _diagnose(name, title, failure, data)
    summary = (
        f"{title} passed: allocation, random numbers, {len(cases)} fused and unfused reductions"
    )
    return passed(summary, **data)
