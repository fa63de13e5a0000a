"""Devices of the same model are each other's control."""

from dataclasses import replace

import pytest

from preflight.backends.base.types import Identity
from preflight.core.finding import Finding, Score, failed, passed, skipped
from tests.fakes.pool import FakePool

GOOD = passed("")
WRONG, OTHER = (failed("wrong-result", "", signature=mark) for mark in "ab")
DOUBTFUL = Finding("error", "", "wrong-result", fails_if_peer_passes=True)


def rate(value):
    return Finding("pass", "", scores={"GB/s": Score(value, 0.7)})


def statuses(findings, **script):
    answers = {(ordinal, "malloc"): finding for ordinal, finding in enumerate(findings)}
    report = FakePool({**answers, **script}, cuda=len(findings)).run()
    return [next(c.status for c in d.checks if c.name == "malloc") for d in report.devices]


@pytest.mark.parametrize(
    ("findings", "expected"),
    [
        ([WRONG], "fail"),
        ([WRONG, WRONG], "error error"),
        ([WRONG, WRONG, skipped("")], "error error skip"),
        ([WRONG, WRONG, GOOD], "fail fail pass"),
        ([WRONG, WRONG, OTHER], "fail fail fail"),
        ([failed("memory-fault", "")] * 2, "fail fail"),
        ([DOUBTFUL], "error"),
        ([DOUBTFUL, DOUBTFUL], "error error"),
        ([DOUBTFUL, GOOD], "fail pass"),
        ([rate(70), rate(100), rate(100)], "pass pass pass"),
        ([rate(69), rate(100), rate(100)], "warn pass pass"),
        ([rate(69), rate(100)], "warn pass"),
        ([rate(1), GOOD], "pass pass"),
        ([replace(WRONG, scores=rate(1).scores), rate(100)], "fail pass"),
        ([replace(WRONG, status="warn")] * 2, "warn warn"),
    ],
)
def test_neighbours_decide_whose_fault_it_is(findings, expected):
    assert statuses(findings) == expected.split()


def test_a_device_of_another_model_is_no_control():
    models = [Identity("H100"), Identity("T4")]
    assert statuses([DOUBTFUL, GOOD], identify=models) == ["error", "pass"]
