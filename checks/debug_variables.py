"""No variable attaches a debugger or a profiler to every process."""

from __future__ import annotations

from preflight import text
from preflight.backends.setup import Setup, Standing
from preflight.finding import Finding, passed, warned
from preflight.options import Options


def run(setup: Setup, standing: Standing, options: Options) -> Finding:
    if names := setup.debug_variables():
        summary = f"{text.listed(names)} can slow a job down, or make it wait after a fault"
        return warned(
            "degraded", summary, "Unset it, unless you are debugging.", data={"set": names}
        )
    return passed("none is set")
