"""A campaign of the single-bit faults that the self-test plants, on the CPU."""

import pytest

from preflight import checks
from preflight.backends.cpu import backend
from preflight.commands import selftest
from preflight.core.finding import passed
from preflight.core.selftest import FAULTS, Selftest, Trial
from preflight.runner import plan
from preflight.worker import faults

CAMPAIGN = {
    "memory_test_bit": 400,
    "buffer_bit": 100,
    "unit_bit": 250,
    "matmul_bit": 230,
    "sum_bit": 20,
}


@pytest.fixture(scope="module")
def cpu():
    cores = backend.create()
    cores.start()
    device = cores.device(0, cores.identify(0))
    device.open()
    return device


def caught(device, fault, seed):
    chosen = plan.make_options({"level": "standard", "memory": "1MiB", "seed": seed})
    return selftest.judge(FAULTS[fault], faults.inject(fault, device, chosen)) == "caught"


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
