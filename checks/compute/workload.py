"""Check that a few training steps give the same bits each time, and the same as on the peers."""

from __future__ import annotations

import hashlib
import itertools
from dataclasses import replace
from typing import Any

from preflight.backends.base.types import Identity
from preflight.checks.support import framework_failure
from preflight.core import text
from preflight.core.finding import VARYING_RESULT, Finding, passed, skipped
from preflight.core.options import Options
from preflight.frameworks.probe import run_probe
from preflight.frameworks.script import Failure

_DTYPES, _REPEATS = ("float32", "bfloat16"), 3
_Run = list[list[Any]]  # the description and the hash of each operator


def _digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:16]


def _operator(dtype: str, index: int, description: str) -> str:
    return f"operator {index + 1} of the {dtype} training ({description})"


def _between_repeats(dtype: str, runs: list[_Run], title: str) -> Finding | None:
    """Find the first operator whose result is not the same in every repeat."""
    for index, results in enumerate(itertools.zip_longest(*runs)):
        if (kinds := len(set(map(str, results)))) == 1:
            continue
        what = _operator(dtype, index, next(filter(None, results))[0])
        summary = f"{title}: {what} gave {kinds} different results in {len(runs)} repeats"
        if kinds == len(runs):  # as a kernel with atomic additions does
            summary += ", so torch is not deterministic on this device"
            return Finding("skip", summary, fails_if_peer_passes=True)
        return Finding("error", summary, "wrong-result", fails_if_peer_passes=True)
    return None


def _diagnose(
    failure: Failure, backend: str, title: str, data: dict[str, Any], options: Options
) -> Finding:
    if "deterministic" in failure.message.lower():
        return skipped(f"{title} cannot be made deterministic on this device: {failure.one_line}")
    finding = framework_failure.diagnose("torch", backend, title, failure, data, options)
    if finding.cause == "framework-failed" and failure.step in _DTYPES:
        fix = (
            "This build of torch may lack an operator that the check uses. The job may not need "
            "that operator."
        )
        return replace(finding, status="warn", fix=fix, ran=False)
    return finding


def run(name: str, backend: str, identity: Identity, options: Options) -> Finding:
    environment = dict([identity.visible_as] if identity.visible_as else [])
    request = {"framework": "torch", "backend": backend, "dtypes": _DTYPES, "repeats": _REPEATS}
    answers, failure = run_probe(options.python, environment, request, "workload_script.py")
    title, data = f"torch {answers.get('import', '')}".strip(), {"version": answers.get("import")}
    trained = {dtype: answers[dtype] for dtype in _DTYPES if dtype in answers}
    software = _digest([answers.get("software"), list(trained)])
    for dtype, runs in trained.items():
        if difference := _between_repeats(dtype, runs, title):
            return replace(difference, fingerprint=(software, VARYING_RESULT))
    note = None
    if failure:
        finding = _diagnose(failure, backend, title, data, options)
        if not trained or (finding.is_failure and finding.cause != "arch-unsupported"):
            return finding
        note = f"{failure.step} was skipped: {failure.one_line}"  # as on a chip that lacks it
    digests = {
        _operator(dtype, index, description): str(value)
        for dtype, runs in trained.items()
        for index, (description, value) in enumerate(runs[0])
    }
    summary = f"{title}: {len(digests)} operators in {text.listed(trained)} gave the same results"
    fingerprint = software, _digest(list(digests.values()))
    finding = passed(f"{summary} in {_REPEATS} repeats", **data)
    return replace(finding, digests=digests, fingerprint=fingerprint, note=note)
