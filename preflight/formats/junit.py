"""JUnit XML, for Jenkins and GitLab: a suite for the host and for each device."""

from __future__ import annotations

import xml.etree.ElementTree as xml
from collections.abc import Sequence

from preflight.core.report import HOST, CheckResult, Report
from preflight.core.severity import Status
from preflight.core.text import escape_ci_commands
from preflight.formats import PLAIN, Style, summary


def _case(suite: xml.Element, report: Report, owner: str, check: CheckResult) -> None:
    time = f"{check.seconds:.3f}"  # Jenkins' schema allows no more decimals
    case = xml.SubElement(suite, "testcase", classname=suite.attrib["name"], time=time)
    case.set("name", check.name)
    message = escape_ci_commands(check.summary)
    details = message + (f"\nFix: {escape_ci_commands(check.fix)}" if check.fix else "")
    details += "".join(
        f"\n{escape_ci_commands(line)}" for line in summary.details(report, [owner], check)
    )
    if summary.blocks(report, check):
        tag = "error" if check.status == "error" else "failure"
        xml.SubElement(case, tag, type=str(check.cause), message=message).text = details
    elif check.status in ("pass", "warn"):
        xml.SubElement(case, "system-out").text = f"{check.status}: {details}"
    else:
        xml.SubElement(case, "skipped", message=message)


def _suite(root: xml.Element, report: Report, owner: str, checks: Sequence[CheckResult]) -> None:
    suite = xml.SubElement(root, "testsuite", name=f"preflight.{owner}", tests=str(len(checks)))
    for check in checks:
        _case(suite, report, owner, check)
    for count, tag in (("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
        suite.set(count, str(len(suite.findall(f"testcase/{tag}"))))
    suite.set("time", f"{sum(check.seconds for check in checks):.3f}")
    suite.set("timestamp", report.started.rstrip("Z"))
    suite.set("hostname", escape_ci_commands(report.host))


def render(report: Report, style: Style = PLAIN) -> str:
    root = xml.Element("testsuites", name="preflight", time=f"{report.seconds:.3f}")
    # A case for the whole, since under --strict a run can fail though no check did.
    line = summary.verdict_line(report)
    status: Status = "fail" if not report.ok else "pass" if report.checked else "skip"
    whole = CheckResult("verdict", status, report.verdict, line, None, 0, {})
    _suite(root, report, HOST, (*report.checks, whole))
    for device in report.devices:
        _suite(root, report, device.id, device.checks)
    xml.indent(root)
    body: bytes = xml.tostring(root, "us-ascii")
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{body.decode()}\n'
