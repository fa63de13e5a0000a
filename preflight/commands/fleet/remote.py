"""What to run on each host, and what to make of its answer."""

from __future__ import annotations

import contextlib
import os
import re
import shlex
import sys
from collections.abc import Mapping

from preflight.commands.fleet.host import Host, Unreadable, hosts_in, without_report
from preflight.core import text

MAX_BYTES = 16 << 20  # of one host's output
_ROUTINE = re.compile(r"^preflight: (\[.*%, )?\d+ s;|: task 0: Exited")


def command_line(program: str | None, given: Mapping[str, object], timeout: float) -> list[str]:
    """It has a timeout of its own, since it would outlive a connection that we gave up on."""
    words = ["--format=json", f"--timeout={timeout:.3f}"]
    for name, value in given.items():
        if name != "timeout":
            words.append(f"--{name.replace('_', '-')}" + ("" if value is True else f"={value}"))
    # A shell that ssh starts rarely has the user's virtual environment on its path.
    ours = shlex.quote(os.path.dirname(os.path.abspath(sys.argv[0])))
    return ["/bin/sh", "-c", f'PATH="$PATH":{ours}; {program or "preflight"} {shlex.join(words)}']


def host_of(name: str, out: bytes, err: bytes, ending: str) -> Host:
    """Under the name that was asked for, since hosts may share their own."""
    said = out.decode(errors="replace")
    start = said.find('{\n  "schema"')  # a login script may have printed before it
    with contextlib.suppress(Unreadable):
        if start >= 0:
            return next(hosts_in(said[start:]))._replace(name=name)
    lines = [line for line in err.decode(errors="replace").splitlines() if line.strip()]
    # The last words that are not a progress line or srun's own note of the end.
    words = [line for line in lines if not _ROUTINE.search(line)][-1:]
    what = "its report was cut short" if start >= 0 else "no report"
    summary = ": ".join([f"{what}, and {ending}", *(text.clip(line, 200) for line in words)])
    return without_report(name, "unreachable", summary)
