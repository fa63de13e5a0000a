"""Sends the trace of a run to standard error or to a file: `--debug` and `--log-file`."""

from __future__ import annotations

import logging
import os
import sys

from preflight import __version__
from preflight.cli.startup import Invocation
from preflight.core import text
from preflight.core.errors import UsageError
from preflight.core.launchers import RANK_VARIABLES
from preflight.core.options import ROWS, variable_of
from preflight.core.vendors import CONTAINER_VARIABLES, TOOLKIT_VARIABLES, VARIABLES

# The variables that decide which libraries and devices a run finds. Others may hold secrets.
_VARIABLES = (
    *("LD_LIBRARY_PATH", "LD_PRELOAD", "CONDA_PREFIX", *TOOLKIT_VARIABLES),
    *("SLURM_JOB_ID", "SLURM_JOB_GPUS", "SLURM_STEP_GPUS", "SLURM_GPUS_ON_NODE"),
    *("NCCL_IB_HCA", "NCCL_IB_DISABLE", "NCCL_CONF_FILE"),
    *(*VARIABLES, *CONTAINER_VARIABLES, *RANK_VARIABLES, *map(variable_of, ROWS)),
)


def variables() -> dict[str, str]:
    return {name: os.environ[name] for name in _VARIABLES if name in os.environ}


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return text.escape_ci_commands(super().format(record))


def start(invocation: Invocation, to_stderr: bool, path: str | None) -> None:
    handlers: list[logging.Handler] = []
    if to_stderr:
        handlers.append(logging.StreamHandler())
    if path:
        try:
            handlers.append(logging.FileHandler(os.path.expanduser(path), encoding="utf-8"))
        except OSError as error:
            raise UsageError(f"cannot write {path}: {error.strerror}", "--log-file") from None
    if handlers:
        attach(invocation, *handlers)


def attach(invocation: Invocation, *handlers: logging.Handler) -> None:
    """Send the trace to these handlers too. Its first lines describe the whole run."""
    log = logging.getLogger("preflight")
    log.setLevel(logging.DEBUG)
    logging.raiseExceptions = False  # a full disk must not print a traceback for every line
    first_lines = (
        f"preflight {__version__}, Python {sys.version}, {os.uname()}",
        f"{invocation.name}, arguments: {invocation.own_arguments}",
        f"variables: {variables()}",
    )
    records = [logging.makeLogRecord({"msg": line}) for line in first_lines]
    for handler in handlers:
        handler.setFormatter(_Formatter("%(asctime)s %(message)s"))
        log.addHandler(handler)
        for record in records:
            handler.handle(record)
