"""`preflight selftest`, and a campaign of the single-bit faults that it plants."""

import json
from collections import Counter

import pytest

from tests.fakes.machine import GIB


def results(run):
    return Counter(trial["result"] for trial in json.loads(run.out)["faults"])


def test_it_passes_on_the_cpu(machine):
    run = machine.command("selftest", "--device", "cpu")
    assert run.code == 0, run
    assert "11 of 11 injected faults were caught" in run.words, run


@pytest.mark.thorough
def test_it_passes_on_the_accelerators(machine, vendor):
    run = machine.add(vendor, sms=4).command("selftest", "--format", "json")
    expected = {"caught": 11} if vendor == "cuda" else {"caught": 10, "skipped": 1}
    assert (run.code, results(run)) == (0, expected), run


def test_it_plants_nothing_on_a_busy_device(machine):
    run = machine.nvidia(hidden=70 * GIB).command("selftest")
    assert run.code == 3
    assert "device-occupied" in run.words
    assert "cuMemAlloc_v2" not in machine.called()
