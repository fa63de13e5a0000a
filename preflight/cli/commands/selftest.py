"""`preflight selftest`."""

from typing import Annotated

import typer

from preflight.cli import flags, progress
from preflight.cli.outputs import Outputs
from preflight.commands import selftest
from preflight.config import merge as config
from preflight.process.run_context import RunContext
from preflight.runner import plan

_OPTIONS = ("device", "min_free", "timeout", "seed", "lock_dir")


@flags.with_run_options(*_OPTIONS)
def command(
    given: dict[str, object],
    cli: typer.Context,
    format: Annotated[str, flags.format_option("selftest")] = "table",
    verbose: flags.Verbose = False,
) -> int:
    """Inject faults into preflight's own work on the devices, to show that checks detect them."""
    given, policy = config.load({**given, **selftest.FIXED_OPTIONS}, (*_OPTIONS, "host_name"))
    options = plan.options_of(given, policy._replace(scripts={}))
    outputs = Outputs("selftest", format, verbose=verbose)
    with progress.shown(context := RunContext(options.timeout)):
        result = selftest.run(options, cli.obj, context)
    outputs.show(result)
    return result.exit_code
