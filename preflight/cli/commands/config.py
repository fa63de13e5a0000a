"""`preflight config`."""

from typing import Annotated

import typer

from preflight.cli import flags
from preflight.cli.outputs import Outputs
from preflight.commands import config
from preflight.core.options import flag_of, variable_of


@flags.with_run_options()
def command(
    given: dict[str, object],
    cli: typer.Context,
    format: Annotated[str, flags.format_option("config")] = "toml",
) -> int:
    """Show every setting and limit that applies, and where it came from.

    The output is a valid configuration file.
    """
    origins = {
        name: (flag_of if flags.is_typed(cli, name) else variable_of)(name) for name in given
    }
    Outputs("config", format).show(config.listing(given, origins))
    return 0
