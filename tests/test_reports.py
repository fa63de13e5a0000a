"""The formats, with text from outside at its worst."""

import json
import re

from hypothesis import given
from hypothesis import strategies as st

from preflight import reports
from preflight.finding import failed
from tests.samples import hostile_reports, sample


def test_the_json_report_has_the_promised_shape():
    document = json.loads(reports.load("json").render(sample(), reports.PLAIN))
    kinds = {key: type(value) for key, value in document.items()}
    assert kinds == {
        **dict.fromkeys(("schema", "exit_code", "seed"), int),
        **dict.fromkeys(("version", "verdict", "host", "started", "level"), str),
        **dict.fromkeys(("checks", "devices"), list),
        "seconds": float,
    }
    device = document["devices"][0]
    assert list(device) == ["id", "name", "uuid", "pci", "verdict", "probed", "checks"]
    assert list(device["checks"][0]) == [
        "name",
        "status",
        "cause",
        "summary",
        "fix",
        "seconds",
        "data",
    ]


def test_a_wrong_value_of_nan_stays_strict_json():
    result = failed("wrong-result", "", data={"observed": [float("nan")]}).result("init")
    assert result.data == {"observed": ["nan"]}


@given(hostile_reports(), st.booleans())
def test_the_table_fits_and_obeys_nothing(report, verbose):
    shown = reports.load("table").render(report, reports.Style(verbose=verbose))
    for line in shown.split("\n"):
        assert len(line) <= 80
        assert line.isprintable()
        assert not re.search(r"^\s*::|##(vso)?\[", line)


@given(hostile_reports())
def test_json_keeps_hostile_text_whole(report):
    shown = reports.load("json").render(report, reports.PLAIN)
    assert json.loads(shown) == report.to_dict()
    assert shown.isascii()
    assert not re.search(r"##(vso)?\[", shown)
