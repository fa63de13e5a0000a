"""Devices of the same model are each other's control."""

from dataclasses import replace

import pytest

from preflight.backends.base.types import Identity
from preflight.core.finding import Finding, failed, passed, skipped
from tests.fakes.pool import FakePool, checks_of, problems

GOOD = passed("")
WRONG, OTHER = (failed("wrong-result", "", signature=mark) for mark in "ab")
DOUBTFUL = Finding("error", "", "wrong-result", fails_if_peer_passes=True)


def rate(value):
    return passed("").with_metrics(memory_gb_per_s=value)


def statuses(findings, **script):
    answers = {(ordinal, "bandwidth"): finding for ordinal, finding in enumerate(findings)}
    report = FakePool({**answers, **script}, cuda=len(findings)).run(level="standard")
    return [next(c.status for c in d.checks if c.name == "bandwidth") for d in report.devices]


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
        ([replace(WRONG, metrics=rate(1).metrics), rate(100)], "fail pass"),
        ([replace(WRONG, status="warn")] * 2, "warn warn"),
    ],
)
def test_peers_decide_whose_fault_it_is(findings, expected):
    assert statuses(findings) == expected.split()


def test_a_device_of_another_model_is_no_control():
    models = [Identity("H100"), Identity("T4")]
    assert statuses([DOUBTFUL, GOOD], identify=models) == ["error", "pass"]


def with_digest(value, **metrics):
    return Finding("pass", "", digests={"the result": value}, metrics=metrics)


@pytest.mark.parametrize(
    ("findings", "expected"),
    [
        (list(map(with_digest, "aab")), "pass pass fail"),
        (list(map(with_digest, "ab")), "error error"),
        (list(map(with_digest, "aabb")), "error error error error"),
        ([with_digest("a"), GOOD], "pass pass"),
        (
            [with_digest("a"), with_digest("a"), replace(DOUBTFUL, digests={"the result": "b"})],
            "pass pass fail",
        ),
        (
            [replace(failed("timeout", ""), digests={"the result": "b"}), *map(with_digest, "aa")],
            "error pass pass",
        ),
        (
            [with_digest("a", tuned=1), with_digest("a", tuned=1), with_digest("b", tuned=0)],
            "pass pass warn",
        ),
        ([with_digest("a", tuned=0), with_digest("a", tuned=0)], "pass pass"),
        ([replace(WRONG, metrics={"tuned": 0}), with_digest("a", tuned=1)], "fail pass"),
    ],
)
def test_peers_vote_on_results_that_the_host_cannot_check(findings, expected):
    assert statuses(findings) == expected.split()


def test_the_rate_of_a_device_in_use_is_not_compared():
    in_use = Finding("pass", "", in_use=True)
    assert statuses([rate(1), rate(100)], **{"free-memory": in_use}) == ["pass", "pass"]


def test_the_ports_of_a_device_in_use_are_still_compared():
    script = {(i, "links"): passed("").with_metrics(roce_ports_up=int(i > 0)) for i in range(3)}
    script["free-memory"] = Finding("pass", "", in_use=True)
    [down, *others] = FakePool(script, ascend=3).run(level="passive").devices
    assert checks_of(down)["links"].summary == "0 RoCE ports up, while its peers have 1"
    assert list(map(problems, others)) == [{}, {}]
