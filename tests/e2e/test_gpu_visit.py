"""The survey is for a machine that is rarely at hand, so it is rehearsed here."""

import json
import subprocess
import sys

import pytest

from scripts import gpu_visit, hardware_survey
from tests.fakes.build import ROOT
from tests.fakes.machine import GIB
from tests.ptx_compiler import statuses

# The simulated GPU is as slow as this machine, so the steps that have to finish get more time.
PATIENT_VISIT = """
import sys
from scripts import gpu_visit
gpu_visit.SECONDS.update(dict.fromkeys(("install", "report", "bench"), 1200))
gpu_visit.run(*sys.argv[1:])
"""


@pytest.mark.thorough
def test_the_survey_records_answers_and_failures(machine):
    machine.nvidia(total=GIB)
    command = [sys.executable, ROOT / "scripts/hardware_survey.py", machine.cwd / "out.json"]
    subprocess.run(command, env=machine.environment(), capture_output=True)
    answers = json.loads((machine.cwd / "out.json").read_text())
    # The stand-in runs the project's C++, so it has no way to run the survey's own PTX.
    assert [name for name in answers if "failed" in answers[name]] == ["blocks_to_reach_every_sm"]
    assert answers["curand_streams"]["uniform_differing"] == 0
    assert answers["visibility_codes"]["0,0"] == "101"


@pytest.mark.packaging
def test_the_whole_visit_runs_from_carried_wheels(machine):
    script, wheels = ROOT / "scripts/gpu_visit.py", machine.folder / "wheels"
    version = "{}.{}".format(*sys.version_info)
    subprocess.run([sys.executable, script, "prepare", wheels, version], check=True)
    env = machine.nvidia(total=2 * GIB, sms=4).environment()
    subprocess.run([sys.executable, "-c", PATIENT_VISIT, wheels, machine.cwd], env=env, cwd=ROOT)
    summary = json.loads((machine.cwd / "summary.json").read_text())
    for step in ("install", "report", "bench"):
        assert summary[step]["outcome"] == "exit 0", (machine.cwd / f"{step}.log").read_text()
    assert "test_every_core_check_passes[0] PASSED" in (machine.cwd / "tests.log").read_text()
    assert "shutdown_seconds" in json.loads((machine.cwd / "survey.json").read_text())
    assert sum(gpu_visit.SECONDS.values()) < 8 * 60


def test_a_real_compiler_accepts_the_surveys_ptx():
    assert statuses("r535", hardware_survey.WHERE_PTX, [70, 90]) == [0, 0]
