"""Findings, and their form in a report."""

from preflight.core.finding import failed


def test_a_wrong_value_of_nan_stays_strict_json():
    result = failed("wrong-result", "", data={"observed": [float("nan")]}).result("init")
    assert result.data == {"observed": ["nan"]}


def test_a_metric_that_was_not_measured_is_left_out():
    result = failed("hang", "").with_metrics(celsius=None, links_up=0).result("links")
    assert result.metrics == result.data == {"links_up": 0}
    assert "out of service" in result.fix


def test_a_cause_that_means_could_not_tell_is_an_error():
    assert [failed(cause, "").status for cause in ("timeout", "hang")] == ["error", "fail"]
