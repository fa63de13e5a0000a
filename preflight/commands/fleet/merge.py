"""A fleet as a whole: its verdict, and its hosts folded by diagnosis."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from preflight.commands.fleet import outliers
from preflight.commands.fleet.host import Finding, Host
from preflight.core import text
from preflight.core.causes import EXIT_CODES, Verdict, worst
from preflight.formats.summary import severity, spans

_NUMBERED = re.compile(r"(.*?)([0-9]{1,9})([^0-9]*)", re.DOTALL)


class Diagnosis(NamedTuple):
    """The hosts that have the same cause in the same check, each with its first such finding."""

    first: Finding
    hosts: dict[str, Finding]


class Fleet(NamedTuple):
    verdict: Verdict
    hosts: list[Host]  # the gravest first
    diagnoses: list[Diagnosis]  # likewise

    @property
    def ok(self) -> bool:
        return self.verdict == "healthy"

    @property
    def exit_code(self) -> int:
        return EXIT_CODES[self.verdict]

    def by_verdict(self) -> dict[Verdict, list[Host]]:
        groups: dict[Verdict, list[Host]] = {}
        for host in self.hosts:
            groups.setdefault(host.verdict, []).append(host)
        return groups

    def verdict_line(self) -> str:
        healthy = sum(host.verdict == "healthy" for host in self.hosts)
        devices = text.pluralize(sum(len(host.devices) for host in self.hosts), "device")
        share = f"{healthy} of {text.pluralize(len(self.hosts), 'host')} healthy"
        return f"{self.verdict.upper()}: {share}; {devices} seen (exit {self.exit_code})"


def _order(name: str) -> tuple[str, str, int, int]:
    match = _NUMBERED.fullmatch(name)
    return (match[1], match[3], len(match[2]), int(match[2])) if match else (name, "", 0, 0)


def fold_names(names: Iterable[str]) -> str:
    """As in `gpu[01-03,07] login1`."""
    groups: dict[tuple[str, str, int], list[int]] = {}
    for head, tail, width, number in sorted(map(_order, names)):
        groups.setdefault((head, tail, width), []).append(number)

    def fold(head: str, tail: str, width: int, numbers: list[int]) -> str:
        inner = spans(numbers, width) if width else ""
        return f"{head}[{inner}]{tail}" if numbers[1:] else f"{head}{inner}{tail}"

    return " ".join(fold(*key, numbers) for key, numbers in groups.items())


def _named_apart(hosts: Sequence[Host]) -> list[Host]:
    """Two reports under one name both count: the newer may be another container's."""
    seen: Counter[str] = Counter()
    apart = []
    for host in hosts:
        seen[host.name] += 1
        nth = seen[host.name]
        apart.append(host._replace(name=f"{host.name} (report {nth})") if nth > 1 else host)
    return apart


def summarise(given: Sequence[Host], strict: bool = False) -> Fleet:
    hosts = _named_apart(given)
    for index, finding in list(outliers.find(hosts)):
        host = hosts[index]
        hosts[index] = host._replace(findings=(*host.findings, finding))
    for index, host in enumerate(hosts if strict else ()):
        skip_reason = {device.id for device in host.devices if device.verdict == "busy"}
        warnings = (finding for finding in host.findings if finding.status == "warn")
        if any(
            each.device not in skip_reason or each.cause != "device-occupied" for each in warnings
        ):
            hosts[index] = host._replace(verdict=worst([host.verdict, "environment"]))
    hosts.sort(key=lambda host: (-EXIT_CODES[host.verdict], not host.findings, _order(host.name)))
    diagnoses: dict[tuple[str, ...], Diagnosis] = {}
    for host in hosts:
        for finding in host.findings:
            key = (finding.check, finding.status, finding.cause)
            diagnoses.setdefault(key, Diagnosis(finding, {})).hosts.setdefault(host.name, finding)
    ranked = sorted(
        diagnoses.values(), key=lambda each: -severity(each.first.status, each.first.cause)
    )
    return Fleet(worst(host.verdict for host in hosts), hosts, ranked)
