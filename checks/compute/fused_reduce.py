"""Check that fused and unfused reductions match NumPy, on irregular shapes and in repeated runs."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from preflight.backends.base.protocol import Arena, Device, Tensor, allocating, fetch
from preflight.checks.support import compare, reductions
from preflight.checks.support.reductions import Case
from preflight.core.errors import Unavailable
from preflight.core.finding import Finding, failed, passed
from preflight.core.options import Options

_REPEATS = 5


class _Trial(NamedTuple):
    """The result of running a case several times, either fused or unfused."""

    wrong: list[compare.Mismatch]
    unavailable: str | None = None

    def __str__(self) -> str:
        if self.unavailable:
            return "not available"
        if self.wrong:
            return f"wrong in {len(self.wrong)} of {_REPEATS} runs"
        return f"right in all {_REPEATS} runs"


def _unfused(
    device: Device, arena: Arena, case: Case, out: Tensor, inputs: list[Tensor], sum_first: bool
) -> Callable[[], None]:
    """Return a function that computes the case with one launch for each operation."""
    x, *y = inputs
    source = arena.empty((1, *x.shape[1:]), x.dtype) if sum_first else x
    work = out if sum_first else arena.empty((x.shape[0], *out.shape[1:]), out.dtype)

    def operand(term: str | float) -> Tensor:
        if isinstance(term, str):
            return source if term == "x" else y[0]
        return arena.from_host(np.full((1,) * len(out.shape), term, out.dtype))

    steps = [(name, [operand(term) for term in terms]) for name, terms in case.steps]

    def launch() -> None:
        if sum_first:
            device.compute("sum", source, x, wait=False)
        for position, (name, operands) in enumerate(steps):
            is_last = sum_first and position == len(steps) - 1
            device.compute(name, work, work if position else source, *operands, wait=is_last)
        if not sum_first:
            device.compute("sum", out, work)

    return launch


def _repeat(device: Device, case: Case, out: Tensor, launch: Callable[[], None]) -> _Trial:
    wrong: list[compare.Mismatch] = []
    # NaN detects an output that is never written. A number detects one that is added to.
    fillers = [np.full(out.shape, value, out.dtype) for value in (np.nan, 1000)]
    for repeat in range(_REPEATS):
        device.upload(out, fillers[repeat % 2])
        try:
            launch()
        except Unavailable as reason:
            return _Trial(wrong, str(reason))
        if mismatch := compare.mismatch(case.expected, fetch(device, out), case.tolerance):
            wrong.append(mismatch)
    return _Trial(wrong)


def _run_case(device: Device, case: Case) -> tuple[_Trial, _Trial]:
    """Run a case fused and unfused, and return both results."""
    with allocating(device) as arena:
        inputs = [arena.from_host(array) for array in case.inputs]
        out = arena.empty(case.expected.shape, case.inputs[0].dtype)
        fused = _repeat(device, case, out, lambda: device.compute(case.operation, out, *inputs))
        # Summing first saves most of the work. But if the fused result is wrong, the unfused run
        # must use the same shapes, to show whether only fusion is at fault.
        unfused = _unfused(device, arena, case, out, inputs, case.is_linear and not fused.wrong)
        return fused, _repeat(device, case, out, unfused)


def run(device: Device, options: Options) -> Finding:
    cases = reductions.cases(options.seed, device.sums_in_float32)
    trials = [(case, *_run_case(device, case)) for case in cases]
    bad = [
        (case, fused, unfused) for case, fused, unfused in trials if fused.wrong or unfused.wrong
    ]
    if bad:
        # One fault often breaks several cases. Report the smallest, which is the easiest to read.
        case, fused, unfused = min(bad, key=lambda trial: trial[0].expected.size)
        first = (fused.wrong or unfused.wrong)[0]
        scope = "Fused only" if not unfused.wrong else "Unfused too"
        summary = (
            f"{case.name}: {first}. {scope if fused.wrong else 'Unfused only'}: fused was "
            f"{fused}, unfused {unfused}. {len(bad)} of {len(trials)} cases failed"
        )
        data = {
            "case": case.name,
            **first._asdict(),
            "runs": _REPEATS,
            "fused_wrong_runs": len(fused.wrong),
            "unfused_wrong_runs": len(unfused.wrong),
            "failed_cases": [trial[0].name for trial in bad],
        }
        signature = f"{case.name} {first.signature}"
        return failed("wrong-result", summary, data=data, signature=signature)

    gaps = [trial.unavailable for _, *pair in trials for trial in pair if trial.unavailable]
    reasons = "; ".join(dict.fromkeys(gaps))
    if len(gaps) == 2 * len(trials):
        raise Unavailable(reasons)
    summary = f"{len(trials)} cases match NumPy, fused and unfused, {_REPEATS} times each"
    return passed(summary + (f", except that {reasons}" if gaps else ""), cases=len(trials))
