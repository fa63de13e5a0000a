"""The registry of commands. Each is the function `command` in the file of its name.

This is read before anything slow is imported, so it imports nothing slow itself.
"""

import enum


class Needs(enum.Flag):
    """What a command needs to have set up before it runs."""

    NOTHING = 0
    WORKERS = enum.auto()  # the fork server
    REPORT = enum.auto()  # older `--report` files are replaced, and signals wait for the run
    EVAL = enum.auto()  # a shell evaluates its output, so a failure has to print `(exit N)`
    WRAPPER = enum.auto()  # the exit code is another program's, so ours is 70 plus the usual one


MAIN = "check"
COMMANDS = {
    MAIN: (Needs.WORKERS | Needs.REPORT, ""),
    "list": (Needs.WORKERS, "List the devices, their reservations, and the checks."),
    "config": (Needs.NOTHING, "Show the settings and limits that apply."),
    "run": (
        Needs.WORKERS | Needs.REPORT | Needs.WRAPPER,
        "Reserve healthy devices, and run a command on them.",
    ),
    "pick": (Needs.WORKERS | Needs.REPORT | Needs.EVAL, "Choose N healthy devices for a job."),
    "compare": (
        Needs.WORKERS | Needs.REPORT,
        "Find out whether a command fails on only one device.",
    ),
    "history": (Needs.NOTHING, "Show what has changed, and which devices fail intermittently."),
    "explain": (Needs.NOTHING, "Read a job's log, and show the root cause of its failure."),
    "fleet": (
        Needs.NOTHING,
        "Check many hosts separately, and compare them. You start it once, on one host.",
    ),
    "cluster": (
        Needs.WORKERS,
        "Test the network between hosts with an all-reduce. You start it on every host.",
    ),
    "slurm-hook": (Needs.WORKERS, "Check a Slurm node, and drain or resume it."),
    "selftest": (Needs.WORKERS, "Inject faults, to show that the checks detect them."),
    "completion": (Needs.NOTHING, "Print a script for tab completion in a shell."),
}
SUBCOMMANDS = [name for name in COMMANDS if name != MAIN]
