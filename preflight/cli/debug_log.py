"""Sends the trace of a run to standard error or to a file: `--debug` and `--log-file`."""

from __future__ import annotations

import logging
import os
import re
import sys

from preflight import __version__
from preflight.core import text
from preflight.core.errors import UsageError

# The variables that decide which libraries and devices a run finds. Others may hold secrets.
_VARIABLES = re.compile(
    r"LD_(LIBRARY_PATH|PRELOAD)|CONDA_PREFIX|\w+_VISIBLE_DEVICES?|CUDA_(HOME|PATH)|ROCM_PATH"
    r"|ASCEND_(HOME_PATH|TOOLKIT_HOME|OPP_PATH)|SLURM_(JOB_ID|\w*GPUS\w*)|PREFLIGHT_\w+"
)


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return text.escape_ci_commands(super().format(record))


def start(to_stderr: bool, path: str | None) -> None:
    handlers: list[logging.Handler] = [logging.StreamHandler()] if to_stderr else []
    try:
        handlers += (
            [logging.FileHandler(os.path.expanduser(path), encoding="utf-8")] if path else []
        )
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}", "--log-file") from None
    log = logging.getLogger("preflight")
    logging.raiseExceptions = False  # a full disk must not print a traceback for every line
    for handler in handlers:
        handler.setFormatter(_Formatter("%(asctime)s %(message)s"))
        log.addHandler(handler)
        log.setLevel(logging.DEBUG)
    log.debug("preflight %s, Python %s, %s", __version__, sys.version, os.uname())
    log.debug("arguments: %s", sys.argv[1:])
    log.debug("variables: %s", {k: v for k, v in os.environ.items() if _VARIABLES.fullmatch(k)})
