"""Runs the command with a simulated clock in `gemm` and `burn-in`.

The amount of work in those checks then does not depend on the speed of the machine.
"""

from __future__ import annotations

import sys
from dataclasses import replace
from typing import Any

from preflight import checks

_FULL_SIZE = "full size"


def simulated(load_seconds: float = 2, slow_pci: str = "") -> tuple[str, ...]:
    """Return the `through` argument of `Machine.run`.

    Each load of the burn-in lasts `load_seconds`, which is about four batches for each second.
    In `gemm`, the host needs 40 ms for a multiplication on the device at `slow_pci`.
    """
    return sys.executable, __file__, str(load_seconds), slow_pci


def full_size() -> tuple[str, ...]:
    """Like `simulated`, but a GEMM of size 256 counts as the largest, and takes the host 3 ms.

    A simulated device's own clock gives the same rate at any size, and 4096 would take minutes.
    """
    return simulated(slow_pci=_FULL_SIZE)


class Clock:
    """Replaces the module `time`. Each reading moves it on by one step."""

    def __init__(self, step: float) -> None:
        self._now, self._step = 0.0, step

    def sleep(self, seconds: float) -> None:
        self._now += seconds

    def monotonic(self) -> float:
        self._now += self._step
        return self._now

    perf_counter = monotonic


def _main(load_seconds: float, slow_pci: str) -> None:
    load = checks.load

    def load_with_clock(name: str) -> Any:
        """This runs in the worker, so the supervisor still imports no check."""
        run = load(name)

        def run_with_clock(device: Any, options: Any) -> Any:
            from preflight.checks.support import gemm_trial, loaded_memory, matrices

            if name == "burn-in":
                clock, options = Clock(0.05), replace(options, duration=load_seconds)
            elif slow_pci == _FULL_SIZE:
                clock, matrices.LARGEST = Clock(0.003), matrices.SMALLEST
                gemm_trial._LOAD_SECONDS = 0.02
            else:
                clock = Clock(0.04 if device.sensors.pci_address == slow_pci else 0.015)
            for module in (matrices, gemm_trial, loaded_memory, sys.modules[run.__module__]):
                vars(module)["time"] = clock
            return run(device, options)

        return run_with_clock if name in ("burn-in", "gemm") else run

    checks.load = load_with_clock
    from preflight.cli.main import main

    main()


if __name__ == "__main__":
    _, seconds, address, *sys.argv = sys.argv
    _main(float(seconds), address)
