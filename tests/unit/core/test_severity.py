"""The one order of severity."""

from preflight.core.finding import Finding, failed, most_severe, passed, skipped, warned
from preflight.core.severity import is_problem, severity, verdict_of, worst

RISING = [
    skipped(""),
    passed(""),
    warned("memory-fault", ""),
    failed("timeout", ""),
    failed("device-occupied", ""),
    failed("no-device", ""),
    failed("hang", ""),
]


def test_the_order():
    assert sorted(RISING, key=severity) == RISING
    assert list(filter(is_problem, RISING)) == RISING[2:]


def test_each_outcome_has_its_verdict():
    verdicts = ["healthy"] * 3 + ["error", "busy", "environment", "faulty"]
    assert [verdict_of(each) for each in RISING] == verdicts
    assert [verdict_of(each, strict=True) for each in RISING[1:3]] == ["healthy", "environment"]
    assert worst(verdicts) == "faulty"
    assert worst([]) == "healthy"


def test_an_error_or_an_unknown_cause_blames_no_device():
    assert verdict_of(Finding("error", "", "wrong-result")) == "error"
    assert verdict_of(Finding("fail", "", "a-newer-cause")) == "error"


def test_equally_severe_findings_are_told_together():
    findings = [passed("a"), warned("degraded", "b"), warned("degraded", "c")]
    assert most_severe(findings).summary == "b; c"
