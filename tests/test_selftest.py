"""`preflight selftest`, and a campaign of the single-bit faults that it plants."""

import json
from collections import Counter

import pytest

from preflight import checks
from preflight.backends.cpu import backend
from preflight.commands import selftest
from preflight.core.finding import passed
from preflight.core.selftest import FAULTS, Selftest, Trial
from preflight.runner import plan
from preflight.worker import faults
from tests.fakes.machine import GIB

CAMPAIGN = {"swept_bit": 400, "buffer_bit": 100, "unit_bit": 250, "product_bit": 230, "sum_bit": 20}


def results(run):
    return Counter(trial["result"] for trial in json.loads(run.out)["faults"])


def test_it_passes_on_the_cpu(machine):
    run = machine.command("selftest", "--device", "cpu")
    assert (run.code, "8 of 8 planted faults were caught" in run.words) == (0, True), run


@pytest.mark.thorough
def test_it_passes_on_the_accelerators(machine, vendor):
    run = machine.add(vendor, sms=4).command("selftest", "--format", "json")
    expected = {"caught": 8} if vendor == "cuda" else {"caught": 7, "skipped": 1}
    assert (run.code, results(run)) == (0, expected), run


def test_it_plants_nothing_on_a_busy_device(machine):
    run = machine.nvidia(hidden=70 * GIB).command("selftest")
    assert (run.code, "device-occupied" in run.words) == (3, True)
    assert "cuMemAlloc_v2" not in machine.called()


def test_a_timeout_is_not_called_a_miss(machine):
    # The planted hang alone takes longer.
    run = machine.command("selftest", "-d", "cpu", "--timeout", "0.95", "--format", "json")
    assert (run.code, results(run)["missed"]) == (1, 0)


@pytest.fixture(scope="module")
def cpu():
    cores = backend.create()
    cores.start()
    device = cores.device(0, cores.identify(0))
    device.open()
    return device


def caught(device, fault, seed):
    chosen = plan.make_options({"level": "standard", "memory": "1MiB", "seed": seed})
    return selftest.judge(FAULTS[fault], faults.plant(fault, device, chosen)) == "caught"


@pytest.mark.parametrize("fault", CAMPAIGN)
@pytest.mark.thorough
def test_every_fault_of_the_campaign_is_caught_and_located(cpu, fault):
    assert [seed for seed in range(CAMPAIGN[fault]) if not caught(cpu, fault, seed)] == []


def test_a_check_that_overlooks_its_fault_is_a_miss(cpu, monkeypatch):
    real = checks.load("malloc")
    monkeypatch.setattr(
        "preflight.checks.compute.malloc.run", lambda *given: real(*given) and passed("")
    )
    assert not caught(cpu, "buffer_bit", 1)
    control = type("Passed", (), {"exit_code": 0})
    missed = Trial("cpu:0", "", None, "missed", "malloc", None, "")
    assert Selftest(control, [missed]).exit_code == 1
