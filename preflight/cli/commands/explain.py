"""`preflight explain`."""

import sys
from collections.abc import Iterator
from typing import Annotated, Optional

import typer

from preflight.cli import console, flags
from preflight.core import values
from preflight.core.errors import UsageError
from preflight.formats import Style

Logs = Annotated[
    Optional[list[str]],
    typer.Argument(
        metavar="[LOG]...", help="The logs of one job; - or none for stdin.", show_default=False
    ),
]


def command(logs: Logs = None, form: flags.TableOrJson = "table") -> None:
    """Name the root cause in a failed job's log. Exits 0 whenever the log could be read."""
    as_json = values.choice("--format", form, ("table", "json")) == "json"
    if not logs and sys.stdin is not None and sys.stdin.isatty():
        raise UsageError("name a log, or pipe one in: preflight explain job.log")

    from preflight.formats import explain_table, json
    from preflight.logs import api, reader

    def read(path: str) -> tuple[Optional[str], Iterator[bytes]]:
        if path != "-":
            return path, reader.of_file(path, console.complain)
        if sys.stdin is None:
            raise UsageError("cannot read standard input: it is closed")
        return None, reader.of_stream(sys.stdin.buffer, "standard input", console.complain)

    explanation = api.explain_all(map(read, dict.fromkeys(logs or ["-"])))
    if as_json:
        console.out(json.dump(explanation.to_dict()))
    else:
        console.out(explain_table.render(explanation, Style(console.wants_colour(sys.stdout))))
