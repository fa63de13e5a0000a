"""What a repair ticket needs: which card it is, and how to repeat the failure."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest

from tests.fakes.machine import COMMAND
from tests.support import ADD

pytestmark = pytest.mark.thorough

IDENTITY = {
    "cuda": {
        "serial": "1650124000003",
        "board": "692-2G520-0200-000",
        "firmware": "96.00.74.00.0D",
        "driver": "570.86.15",
        "smi_id": "GPU 3 in nvidia-smi",
    },
    "ascend": {
        "serial": "102357000003",
        "board": "0x38",
        "firmware": "7.7.0.1.231",
        "driver": "25.0.rc1",
        "smi_id": "NPU 5, chip 1 in npu-smi",
    },
}
VARIABLE = {"cuda": "CUDA_VISIBLE_DEVICES", "ascend": "ASCEND_RT_VISIBLE_DEVICES"}


def test_a_failure_identifies_its_card(machine, vendor):
    machine.add(vendor, 4).set(f"{vendor}:3", wrong=ADD[vendor])
    run = machine.run("--only", "init", env={VARIABLE[vendor]: "1,3"})
    device = run.device(f"{vendor}:1")
    assert {key: device[key] for key in IDENTITY[vendor]} == IDENTITY[vendor]
    assert run.report["kernel"] == os.uname().release
    for words in (*IDENTITY[vendor].values(), device["pci"], os.uname().release):
        assert words in run.words


@pytest.mark.parametrize("form", ["{}", "0000{}", "cuda:{}"])
def test_a_pci_address_selects_its_device(machine, form):
    address = form.format(machine.nvidia(3).get("cuda:2", "pci").upper())
    assert list(machine.run("-d", address, "--only", "init").verdicts) == ["cuda:2"]


def test_the_printed_command_repeats_the_failure(machine):
    machine.nvidia(3).set("cuda:2", rng="flipped")
    env = {"CUDA_VISIBLE_DEVICES": "2,0", "PREFLIGHT_MIN_FREE": "20 GiB"}
    first = machine.run("--only", "init, rng-uniform", "-d", "cuda:0", env=env)
    printed = re.search(r"(?s)Replay: (.*?)\n\n", first.out)[1]
    env = machine.environment(PATH=str(Path(COMMAND).parent), PREFLIGHT_FORMAT="json")
    done = subprocess.run(printed, shell=True, env=env, capture_output=True, text=True)
    assert done.returncode == first.code == 5
    [device] = json.loads(done.stdout)["devices"]
    again = next(check for check in device["checks"] if check["name"] == "rng-uniform")
    assert again["summary"] == first.check("rng-uniform", "cuda:0")["summary"]
