"""Tells whether Slurm manages this node's GPUs and gave this job none of them."""

from __future__ import annotations

import os
import re
import subprocess

from preflight.host.procfs import read
from preflight.process.watchdog import guard

_GRANTS = ("SLURM_JOB_GPUS", "SLURM_STEP_GPUS", "SLURM_GPUS_ON_NODE")
_CONFIG_FOLDERS = ("/etc/slurm", "/etc/slurm-llnl", "/run/slurm/conf")
_GPU_GRES = re.compile(r"""(?i)\bGres=["']?(?:\S*,)?gpu\b""")
_MAX_INCLUDE_DEPTH = 4
_SCONTROL_SECONDS = 5


def _config_lines(path: str, depth: int = 0) -> list[str]:
    """Return the lines of slurm.conf, without comments and with includes expanded."""
    lines = []
    for line in re.sub(r"\\\s*\n", " ", re.sub("#.*", "", read(path))).splitlines():
        include = re.match(r"(?i)\s*include\s+(\S+)", line)
        if include and depth < _MAX_INCLUDE_DEPTH:
            lines += _config_lines(os.path.join(os.path.dirname(path), include[1]), depth + 1)
        else:
            lines.append(line)
    return lines


def _configured_with_gpus(node: str) -> bool | None:
    """Tell whether slurm.conf gives the node a GPU GRES. None if it does not list the node."""
    from preflight.core import host_patterns  # few runs get here, and it is slow to import

    paths = [os.environ.get("SLURM_CONF", ""), *(f"{at}/slurm.conf" for at in _CONFIG_FOLDERS)]
    by_default = False
    for line in next(filter(None, map(_config_lines, paths)), []):
        if names := re.match(r"(?i)\s*NodeName=(\S+)", line):
            has_gpus = bool(_GPU_GRES.search(line)) if "gres=" in line.lower() else by_default
            if names[1].upper() == "DEFAULT":
                by_default = has_gpus
            elif node in host_patterns.names_in(names[1]):
                return has_gpus
    return None


def _registered_with_gpus(node: str) -> bool:
    """Ask the controller, for nodes that were created dynamically."""
    try:
        command = ["scontrol", "show", "node", node]
        shown = subprocess.run(command, capture_output=True, timeout=_SCONTROL_SECONDS).stdout
    except (OSError, subprocess.TimeoutExpired):
        return False
    return bool(_GPU_GRES.search(shown.decode(errors="replace")))


def is_in_hook() -> bool:
    return os.environ.get("SLURM_SCRIPT_CONTEXT", "").startswith(("prolog", "epilog"))


def gave_no_gpus() -> bool:
    """Tell whether this is a Slurm job that was given none of the node's managed GPUs.

    For such a job Slurm sets no visibility variable, so a driver would list other jobs' GPUs. A
    cluster that allocates whole nodes has no GPU GRES, and there the GPUs are the job's.
    """
    in_hook = is_in_hook()
    in_job = in_hook or "SLURM_JOB_ID" in os.environ
    if not in_job or any(os.environ.get(name) for name in _GRANTS):
        return False
    node = os.environ.get("SLURMD_NODENAME") or os.uname().nodename.partition(".")[0]
    with guard("reading Slurm's configuration", on_device=False):
        configured = _configured_with_gpus(node)
        if configured is None and not in_hook:  # a prolog must not call Slurm's commands
            return _registered_with_gpus(node)
    return bool(configured)
