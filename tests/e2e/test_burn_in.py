"""The load of the deep level."""

import contextlib
import os
import pty

import pytest

from preflight.process.run_context import RunContext
from preflight.runner import plan
from preflight.runner.deep_level import Rounds
from tests.fakes import clock
from tests.fakes.machine import MIB

pytestmark = pytest.mark.thorough

BURN_IN = ("--only", "burn-in", "--memory", "2M")
HARDWARE_SLOWDOWN, SOFTWARE_THERMAL = 0x48, 0x20


def burn_in(machine, seconds=2, *more):
    """Run one load, which lasts so long on a simulated clock."""
    arguments = ("-d", "all", *BURN_IN, "--duration", "0", *more)
    return machine.run(*arguments, through=clock.simulated(seconds))


def test_a_healthy_device_passes_and_leaks_nothing(machine, vendor):
    run = burn_in(machine.add(vendor, 2, sms=4), 2, "--strict")
    assert (run.code, run.check("burn-in", f"{vendor}:1")["data"]["bytes"]) == (0, 2 * MIB), run
    assert "leak" not in machine.called()


def test_the_load_shows_how_strong_it_was(machine):
    run = burn_in(machine.nvidia(sms=4, milliwatts=665000, mhz=1410), 3, "-v")
    metrics = run.check("soak", "cuda:0")["metrics"]
    assert metrics.pop("loaded_seconds") > 0
    assert metrics == {
        "peak_watts": 665,
        "peak_power_percent": 95,
        "lowest_mhz": 1410,
        "throttled_seconds": 0,
    }
    assert "peak power 665 W, 95% of its limit, lowest clock 1410 MHz" in run.words


def test_sensors_are_read_and_the_sweep_is_queued_while_products_are_in_flight(machine):
    burn_in(machine.nvidia(sms=4), 3)
    names = " ".join(call.name for call in machine.calls("cuda:0"))
    batches = [
        each for each in names.split("cuCtxSynchronize") if "nvmlDeviceGetPowerUsage" in each
    ]
    halves = [batch.split("nvmlDeviceGetPowerUsage") for batch in batches]
    assert any("cublasGemmEx" in before and "cuLaunchKernel" in after for before, after in halves)


@pytest.mark.parametrize(
    ("reasons", "code", "cause"),
    [(HARDWARE_SLOWDOWN, 5, "hardware-alarm"), (SOFTWARE_THERMAL, 0, "degraded")],
)
def test_a_slowdown_during_the_load_is_judged(machine, reasons, code, cause):
    run = burn_in(machine.nvidia(sms=4, throttle=reasons, celsius=88), 6)
    assert (run.code, run.check("burn-in", "cuda:0")["cause"]) == (code, cause)
    assert run.check("soak", "cuda:0")["metrics"]["throttled_seconds"] > 0


def test_one_wrong_product_among_many_fails_the_device(machine, vendor):
    machine.add(vendor, 2, sms=4).set(
        f"{vendor}:1", bad_tile=[96, 0], bad_tile_after=20, bad_tile_once=1
    )
    run = burn_in(machine, 5)
    assert (run.code, run.failures) == (5, {(f"{vendor}:1", "burn-in", "wrong-result")})
    assert "first in row 96" in run.words


def test_other_bits_only_warn_where_cann_does_not_promise_the_same(machine):
    machine.ascend(
        bad_tile=[96, 0], bad_tile_after=3, on={"aclrtCtxSetSysParamOpt": "error 207000"}
    )
    run = burn_in(machine)
    assert (run.code, run.warnings) == (0, {("ascend:0", "burn-in", "wrong-result")})


def test_a_gpu_whose_clock_sinks_under_the_power_cap_warns(machine):
    run = burn_in(machine.nvidia(2, sms=4, mhz=1700).set("cuda:1", mhz=900), 6)
    assert (run.code, run.warnings) == (0, {("cuda:1", "burn-in", "degraded")})
    assert "burn-in clock: 900 MHz, while its peers have 1700" in run.words


@pytest.mark.parametrize(
    ("count", "verdicts"), [(3, ["faulty", "healthy", "healthy"]), (2, ["error", "error"])]
)
def test_a_device_that_is_always_wrong_in_the_last_bit_is_found_by_its_twins(
    machine, count, verdicts
):
    run = burn_in(machine.nvidia(count, sms=4).set("cuda:0", bad_tile=[96, 0]))
    assert list(run.verdicts.values()) == verdicts


def test_bits_are_compared_only_between_devices_that_used_the_same_library(machine):
    """The injected last bit stands for the different order of summation in our own kernel."""
    machine.nvidia(3, sms=4).set("cuda:0", bad_tile=[96, 0], on={"cublasCreate_v2": "error 1"})
    run = burn_in(machine, 1)
    assert (run.code, run.warnings) == (0, {("cuda:0", "burn-in", "driver-error")}), run
    libraries = [run.check("burn-in", f"cuda:{index}")["data"]["library"] for index in (0, 1)]
    assert [name.split(",")[0] for name in libraries] == ["preflight's own kernel", "cuBLAS"]


def test_a_crash_of_the_sensors_does_not_end_the_load(machine):
    run = burn_in(machine.nvidia(sms=4, on={"nvmlDeviceGetPowerUsage": "crash"}))
    assert (run.code, run.warnings) == (0, {("cuda:0", "monitoring", "crash")}), run
    assert run.check("burn-in", "cuda:0")["status"] == "pass"


def test_a_product_that_is_never_computed_does_not_pass(machine):
    run = burn_in(machine.nvidia(sms=4, cublas=False, idle_kernel="pf_product_fp16"))
    assert (run.code, run.failures) == (1, {("cuda:0", "burn-in", "wrong-result")})


def test_it_ends_before_the_timeout(monkeypatch):
    now, context = [1.0], RunContext()  # the first second went to starting the driver
    monkeypatch.setattr(Rounds, "_now", lambda _: now[0])
    monkeypatch.setattr(RunContext, "remaining", lambda _: max(8 - now[0], 0))
    options = plan.make_options({"level": "deep", "duration": "7.9s", "timeout": "8s"})
    deep = Rounds(context, options, "cpu:0", 0)
    for load in deep.loads(lambda: True):
        now[0] += load.duration
    assert 1 < now[0] < 8
    assert not list(deep.probes(lambda: True))


def test_a_terminal_gets_a_bar_with_the_time_that_is_left(machine):
    ours, theirs = pty.openpty()
    arguments = ("-d", "cpu", *BURN_IN, "--duration", "4s")
    with machine.start(*arguments, stderr=theirs, env={"TERM": "xterm"}) as process:
        os.close(theirs)
        shown = b""
        while b"s left" not in shown:
            shown += os.read(ours, 1 << 16)
        with open(ours, "rb", buffering=0) as terminal, contextlib.suppress(OSError):
            terminal.read()
        assert process.wait() == 0
    assert "━━━".encode() in shown


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"milliwatts": 665000}, None),
        ({"milliwatts": 280000}, "it drew only 40% of its power limit"),
        ({"milliwatts": 665000, "cublas": False}, "because there is no usable cuBLAS"),
    ],
)
def test_the_table_says_when_the_load_was_weak(machine, settings, words):
    run = burn_in(machine.nvidia(sms=4, **settings), 2, "--strict")
    assert (run.code, "the load may be too weak" in run.words) == (0, bool(words))
    assert (words or "") in run.words
