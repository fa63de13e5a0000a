"""Check that no environment variable attaches a debugger or a profiler to every process."""

from preflight.backends.base.installation import DriverStatus, Installation
from preflight.core import text
from preflight.core.finding import Finding, passed, warned
from preflight.core.options import Options


def run(installation: Installation, status: DriverStatus, options: Options) -> Finding:
    if names := installation.debug_variables():
        summary = f"{text.listed(names)} can slow a job down, or make it wait after a fault"
        return warned(
            "degraded",
            summary,
            "Unset each of these variables with `unset NAME`, unless you are debugging.",
            data={"set": names},
        )
    return passed("none is set")
