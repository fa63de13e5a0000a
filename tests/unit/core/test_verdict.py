"""The one function that computes verdicts."""

from dataclasses import replace

import pytest

from preflight.core.finding import OTHER_DEVICES, failed, passed, warned
from preflight.core.report import DeviceReport
from preflight.core.verdict import judge
from tests.samples import sample

BAD, WARNING = failed("memory-fault", ""), warned("degraded", "")
IN_USE = warned("device-occupied", "")


def device(name, *findings, skipped_as=None):
    checks = tuple(finding.result("check") for finding in findings or [passed("")])
    return DeviceReport(name, "H100", None, None, "healthy", True, checks, skipped_as=skipped_as)


def report(*devices, host=()):
    checks = tuple(finding.result("check") for finding in host)
    return replace(sample(None), checks=checks, devices=devices)


@pytest.mark.parametrize(
    ("findings", "skipped_as", "strict", "of_run", "of_device", "checked"),
    [
        ([WARNING], None, False, "healthy", "healthy", True),
        ([WARNING], None, True, "environment", "environment", True),
        ([IN_USE], None, True, "environment", "environment", True),
        ([IN_USE], "busy", True, "healthy", "busy", False),
        ([IN_USE, WARNING], "busy", True, "environment", "environment", False),
        ([IN_USE, BAD], "busy", False, "faulty", "faulty", True),
        ([IN_USE, failed("timeout", "")], "busy", True, "error", "busy", True),
        ([], "error", False, "healthy", "error", False),
    ],
)
def test_a_device(findings, skipped_as, strict, of_run, of_device, checked):
    judged = judge(report(device("cuda:0", *findings, skipped_as=skipped_as)), strict)
    assert judged.verdict == of_run
    assert judged.devices[0].verdict == of_device
    assert judged.devices[0].checked == checked


@pytest.mark.parametrize(
    ("applies_to", "is_picked"),
    [(None, False), ("cuda", False), ("ascend", True), (OTHER_DEVICES, True)],
)
def test_a_job_is_stopped_only_by_what_concerns_its_devices(applies_to, is_picked):
    host = [failed("library-missing", "", applies_to=applies_to)]
    judged = judge(report(device("cuda:0", BAD), device("cuda:1"), host=host), chosen=["cuda:1"])
    assert judged.picked == (("cuda:1",) if is_picked else ())
    assert judged.verdict == ("healthy" if is_picked else "faulty")


@pytest.mark.parametrize("unfit", [device("cuda:0", BAD), device("cuda:0", skipped_as="busy")])
def test_only_a_healthy_device_is_picked(unfit):
    assert judge(report(unfit, device("cuda:1")), chosen=["cuda:0", "cuda:1"]).picked == ()


def test_a_verdict_never_improves():
    strictly = judge(report(device("cuda:0"), device("cuda:1", WARNING)), strict=True)
    assert judge(strictly) == strictly
    assert judge(strictly, chosen=["cuda:0"]) == strictly
