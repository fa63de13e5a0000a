"""The survey is for a machine that is rarely at hand, so it is rehearsed here."""

import json
import subprocess
import sys

import pytest

from scripts import hardware_survey
from tests.standins.build import ROOT
from tests.standins.machine import GIB
from tests.test_ptx import statuses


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


def test_a_real_compiler_accepts_the_surveys_ptx():
    assert statuses("r535", hardware_survey.WHERE_PTX, [70, 90]) == [0, 0]
