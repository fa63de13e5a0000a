"""Runs the check on Slurm's nodes. Each has its own srun, or one drained node would stop all."""

from __future__ import annotations

import contextlib
import os
import re
import subprocess
import time

from preflight.commands.fleet.remote import Launch, report_of
from preflight.core import host_patterns, text
from preflight.core.errors import UsageError
from preflight.core.report import Report
from preflight.process.run_context import TICK

_SINFO_SECONDS = 60
_QUEUE_SECONDS = 10
_CANCEL_SECONDS = 5
_SRUN = ("srun", "--job-name=preflight", "--nodes=1", "--ntasks=1", f"--immediate={_QUEUE_SECONDS}")
_DEVICES = re.compile(r"(?:^|,)([gn]pu:[^,( ]+)", re.IGNORECASE)


def _sinfo() -> list[str]:
    command = ("sinfo", "--noheader", "--Node", "--format=%N %R %G")
    try:
        done = subprocess.run(
            command, capture_output=True, text=True, errors="replace", timeout=_SINFO_SECONDS
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        reason = getattr(error, "strerror", "it gave no answer")
        raise UsageError(f"--slurm: cannot run sinfo: {reason}") from None
    if done.returncode or not done.stdout.strip():
        reason = text.clip(done.stderr.strip().rpartition("\n")[2], 200) or "it names no node"
        fix = "Check that `sinfo` works here, or use --nodes without --slurm"
        raise UsageError(f"--slurm: sinfo failed: {reason.rstrip('.')}. {fix}")
    return done.stdout.splitlines()


def _whole_node_flags() -> dict[str, list[str]]:
    """Return every node, with the flags that make srun allocate its partition and its devices."""
    partitions: dict[str, list[str]] = {}
    devices: dict[str, list[str]] = {}
    for line in _sinfo():
        node, partition, resources = line.split(" ", 2)
        partitions.setdefault(node, []).append(partition)
        devices[node] = _DEVICES.findall(resources)
    flags = {node: [f"--partition={','.join(names)}"] for node, names in partitions.items()}
    for node, resources_of_node in devices.items():
        if resources_of_node:  # in some releases, --exclusive alone gives a job no GPU
            flags[node].append(f"--gres={','.join(resources_of_node)}")
    return flags


def nodes(pattern: str) -> dict[str, list[str]]:
    """Return the nodes to check, with srun's flags for each.

    Without a pattern these are this job's nodes, or all nodes outside a job.
    """
    names = []
    if pattern:
        names = host_patterns.expand("--nodes", pattern)
    elif of_job := os.environ.get("SLURM_JOB_NODELIST"):
        names = host_patterns.expand("SLURM_JOB_NODELIST", of_job)
    if "SLURM_JOB_ID" in os.environ:
        if not names:
            raise UsageError("SLURM_JOB_NODELIST is not set in this job; pass --nodes", "--slurm")
        return {name: ["--overlap"] for name in names}
    flags = _whole_node_flags()
    return {name: ["--exclusive", *flags.get(name, [])] for name in names or flags}


def _run(name: str, flags: list[str], launch: Launch) -> Report:
    if launch.is_over():
        return launch.no_answer(name)
    end = time.monotonic() + launch.seconds + _QUEUE_SECONDS
    command = [*_SRUN, f"--nodelist={name}", *flags, *launch.options, *launch.command(name)]
    # srun passes the environment on. Our variables have become flags, or are about our own output.
    env = {key: value for key, value in os.environ.items() if not key.startswith("PREFLIGHT_")}
    nothing, pipe = subprocess.DEVNULL, subprocess.PIPE
    try:
        srun = subprocess.Popen(
            command, stdin=nothing, stdout=pipe, stderr=pipe, env=env, start_new_session=True
        )
    except OSError as error:
        return report_of(name, b"", b"", f"srun cannot be run: {error.strerror}")
    while time.monotonic() < end and not launch.is_over():
        with contextlib.suppress(subprocess.TimeoutExpired):
            out, err = srun.communicate(timeout=TICK)
            launch.on_output(name, out)
            return report_of(name, out, err, f"srun {text.describe_exit(srun.returncode)}")
    srun.terminate()  # which makes it cancel its job
    with contextlib.suppress(subprocess.TimeoutExpired):
        srun.communicate(timeout=_CANCEL_SECONDS)
    srun.kill()
    return launch.no_answer(name)


def gather(nodes: dict[str, list[str]], launch: Launch) -> list[Report]:
    return launch.context.parallel_map(
        lambda name: _run(name, nodes[name], launch), list(nodes), launch.fanout
    )
