"""A report and its JSON form."""

import json
from pathlib import Path

import pytest

from preflight import Report
from preflight.core.report import seconds_of
from tests.fakes.pool import FakePool, checks_of

STORED = sorted(Path(__file__).parents[2].glob("data/released/*/reports/*.json"))


def test_a_report_survives_json():
    report = FakePool(cuda=2).run(level="standard")
    assert Report.from_dict(json.loads(json.dumps(report.to_dict()))) == report


@pytest.mark.parametrize("path", STORED, ids=lambda path: path.stem)
def test_a_released_report_opens_whole(path):
    def only_old_fields(new, old):
        if isinstance(old, dict):
            return {key: only_old_fields(new[key], old[key]) for key in old}
        return list(map(only_old_fields, new, old)) if isinstance(old, list) else new

    stored = json.loads(path.read_text())
    assert only_old_fields(Report.from_dict(stored).to_dict(), stored) == stored


def test_an_old_report_gets_its_versions_and_metrics():
    report = Report.from_dict(json.loads(next(p for p in STORED if p.stem == "gpu01").read_text()))
    assert report.versions == {"driver": "570.86.15", "cuda": "12.8"}
    assert checks_of(report.devices[0])["memory-sweep"].metrics["gb_per_s"] > 0


@pytest.mark.parametrize("rest", ["01:00:00Z", "01:00:00", "06:30:00+05:30", "01:00:00.250Z"])
def test_a_time_stamp_may_have_been_rewritten_by_another_tool(rest):
    assert seconds_of(f"1970-01-01T{rest}") == 3600
