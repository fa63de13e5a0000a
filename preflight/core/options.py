"""A run's options, checked once for the command line and for Python."""

from __future__ import annotations

import math
import os
import shlex
import shutil
from collections.abc import Collection
from dataclasses import dataclass

from preflight.backends import BACKENDS
from preflight.checks import CHECKS, FRAMEWORKS, LEVELS, Check
from preflight.core import selector, values
from preflight.core.errors import UsageError

_DURATION = 600.0
_SPELLINGS = {"pytorch": "torch", "torch_npu": "torch", "torch-npu": "torch"}


@dataclass(frozen=True)
class Options:
    selector: selector.Selector
    level: str
    expect: int
    min_free: values.Amount | None  # None leaves it to the kind of device
    wait: float
    skip_busy: bool
    timeout: float | None
    only: frozenset[str]
    skip: frozenset[str]
    seed: int
    strict: bool
    min_disk: values.Amount | None
    min_shm: values.Amount | None
    xid_window: float
    ignore_xid: frozenset[int]
    frameworks: frozenset[str]
    python: str | None
    memory: values.Amount | None
    duration: float
    given: tuple[tuple[str, object], ...] = ()  # the arguments that were not left at their default

    def replay_command(self) -> str:
        """The shell command that repeats this run, on the same devices and with the same inputs."""
        variables = (entry.variable for entry in BACKENDS.values())
        words = [
            f"{name}={shlex.quote(os.environ[name])}"
            for name in variables
            if name and name in os.environ
        ]
        words.append("preflight")
        for name, value in {**dict(self.given), "seed": self.seed}.items():
            words.append(f"--{name.replace('_', '-')}")
            if value is not True:
                is_list = isinstance(value, Collection) and not isinstance(value, str)
                words.append(
                    shlex.quote(",".join(values.parse_list(name, value)) if is_list else str(value))
                )
        return " ".join(words)

    def reaches(self, level: str) -> bool:
        return LEVELS.index(self.level) >= LEVELS.index(level)

    def why_not(self, check: Check) -> str | None:
        """Why a check is left out of this run, or None if it is in."""
        if check.name in self.skip:
            return "left out by --skip"
        if check.scope == "framework" and check.name not in self.frameworks:
            return "not named in --framework"
        if self.only and check.name not in self.only:
            return "not named in --only"
        if check.probes and self.level == "passive":
            return "--level passive makes no context"
        if check.name in self.only and not check.probes:
            return None
        return None if self.reaches(check.level) else f"it is part of --level {check.level}"

    def lists(self, check: Check) -> bool:
        """Whether a report names the check. Those of the quick level show even as skips."""
        if check.scope == "framework":
            return check.name in self.frameworks
        return check.level == "quick" or not check.probes or self.reaches(check.level)

    def plan(self) -> list[Check]:
        return [check for check in CHECKS.values() if self.why_not(check) is None]


def parse(
    *,
    device: object = "all",
    level: object = None,
    expect: object = None,
    min_free: object = None,
    wait: object = 0,
    on_busy: object = "fail",
    timeout: object = None,
    only: object = None,
    skip: object = None,
    seed: object = None,
    strict: object = False,
    min_disk: object = None,
    min_shm: object = None,
    xid_window: object = "2h",
    ignore_xid: object = None,
    framework: object = None,
    python: object = None,
    memory: object = None,
    duration: object = None,
) -> Options:
    defaults = parse.__kwdefaults__ or {}
    given = tuple(
        (k, v)
        for k, v in locals().items()
        if k in defaults and v not in (None, [], (), defaults[k])
    )
    if not isinstance(strict, bool):
        raise values.usage_error("--strict", strict, "give True or False")
    if seed is None:
        seed = int.from_bytes(os.urandom(4), "little")
    named = _check_names("--only", only)
    if level is None:
        level = max(
            ["quick", *(CHECKS[name].level for name in named if CHECKS[name].probes)],
            key=LEVELS.index,
        )
    options = Options(
        selector=selector.parse(device),
        level=values.choice("--level", level, LEVELS),
        expect=1 if expect is None else values.parse_int("--expect", expect, 1, 65536),
        min_free=None if min_free is None else values.amount("--min-free", min_free),
        wait=0 if wait is None else values.duration("--wait", wait),
        skip_busy=values.choice("--on-busy", on_busy, ("fail", "skip")) == "skip",
        timeout=None if timeout is None else values.duration("--timeout", timeout),
        only=named,
        skip=_check_names("--skip", skip),
        seed=values.parse_int("--seed", seed, 0, 2**63 - 1),
        strict=strict,
        min_disk=None if min_disk is None else values.amount("--min-disk", min_disk),
        min_shm=None if min_shm is None else values.amount("--min-shm", min_shm),
        xid_window=values.duration("--xid-window", xid_window),
        ignore_xid=frozenset(
            values.parse_int("--ignore-xid", word, 0, 999999)
            for word in values.parse_list("--ignore-xid", ignore_xid)
        ),
        frameworks=_frameworks(framework),
        python=None if python is None else _interpreter(python),
        memory=None if memory is None else values.amount("--memory", memory),
        duration=_DURATION if duration is None else values.duration("--duration", duration),
        given=given,
    )
    if options.timeout == 0:
        raise values.usage_error("--timeout", timeout, "give a time above zero, or leave it out")
    if only is not None and not options.only:
        raise values.usage_error("--only", only, "name at least one check, or leave it out")
    if options.frameworks and options.level == "passive":
        raise UsageError("--framework: it needs a context, which --level passive does not make")
    if options.python and not options.frameworks:
        raise UsageError("--python: it is for --framework; name a framework, or leave it out")
    if options.memory and options.memory.value < (0.001 if options.memory.is_percent else 1 << 20):
        raise values.usage_error("--memory", memory, "give at least 1MiB, or skip memory-sweep")
    if memory is not None and not options.reaches("standard"):
        raise UsageError("--memory: it is for memory-sweep; pass --level standard too")
    if duration is not None and options.level != "deep":
        raise UsageError("--duration: it is for --level deep; pass that too, or use --timeout")
    if options.level == "deep" and options.duration >= (options.timeout or math.inf):
        raise values.usage_error("--timeout", timeout, "give more than --duration, 10m by default")
    _refuse_empty_plan(options)
    return options


def _frameworks(value: object) -> frozenset[str]:
    names = (_SPELLINGS.get(word.lower(), word) for word in values.parse_list("--framework", value))
    return frozenset(values.choice("--framework", name, FRAMEWORKS) for name in names)


def _interpreter(value: object) -> str:
    """Links are kept, since a virtual environment's interpreter is one."""
    path = os.path.expanduser(str(value))
    found = shutil.which(os.path.join(path, "bin", "python") if os.path.isdir(path) else path)
    if found is None:
        raise values.usage_error("--python", str(value), "give the path of the job's interpreter")
    return found


def _check_names(option: str, value: object) -> frozenset[str]:
    return frozenset(
        values.choice(option, name, CHECKS) for name in values.parse_list(option, value)
    )


def _refuse_empty_plan(options: Options) -> None:
    plan = options.plan()
    for name in sorted(options.only):
        if reason := options.why_not(CHECKS[name]):
            raise UsageError(f"--only: {name} cannot run ({reason}); drop one of the two")
    if options.level == "deep" and not any(c.probes and c.scope == "device" for c in plan):
        raise UsageError("--level: deep has no probe left to repeat; name one, or use standard")
    if options.only:
        return
    if all(check.on_host for check in plan):
        raise UsageError("--skip: no device check is left to run; skip fewer")
    if options.level != "passive" and not any(check.probes for check in plan):
        raise UsageError("--skip: no probe is left to run; skip fewer, or pass --level passive")
