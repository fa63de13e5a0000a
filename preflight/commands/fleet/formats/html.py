"""One page with no script and no network: a map of every device, and each finding's evidence."""

from __future__ import annotations

import functools
import html
from collections.abc import Iterator
from pathlib import Path

from preflight.commands.fleet.host import Finding, Host
from preflight.commands.fleet.merge import Fleet, fold_names
from preflight.core import text
from preflight.core.causes import CAUSES
from preflight.formats import PLAIN, Style
from preflight.formats.summary import HOST

# So that the map does not rest on colour alone.
_SIGNS = {"healthy": "", "warn": "!", "busy": "B", "error": "?", "environment": "E", "faulty": "X"}
_HEAD = """<!doctype html>
<html lang="en"><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
 content="default-src 'none'; style-src 'unsafe-inline'">"""


@functools.lru_cache(maxsize=4096)
def _safe(words: str) -> str:
    return html.escape(text.escape_ci_commands(words)).encode("ascii", "xmlcharrefreplace").decode()


def _tag(kind: str, words: str | None = None) -> str:
    return f'<span class="tag {kind}">{_safe(words or kind)}</span>'


def _cause(finding: Finding) -> str:
    known = CAUSES.get(finding.cause) if finding.status == "fail" else None
    return _tag(known.verdict if known else finding.status, finding.cause)


def _diagnoses(fleet: Fleet, anchors: dict[str, str]) -> Iterator[str]:
    yield "<h2>Diagnoses</h2><table><tr><th>Cause<th>Hosts<th>Fix"
    for first, hosts in fleet.diagnoses:
        cause = f"{_cause(first)}<small>{_safe(first.check)}</small>"
        link = f'<a href="#{anchors[next(iter(hosts))]}">{_safe(fold_names(hosts))}</a>'
        yield f"<tr><td>{cause}<td>{link}<td>{_safe(first.fix)}"
    yield "</table>"


def _row(host: Host, anchor: str | None) -> str:
    element, link = ("a", f' href="#{anchor}"') if anchor else ("span", "")
    warned = {finding.device for finding in host.findings}

    def cell(owner: str, about: str, verdict: str) -> str:
        kind = "warn" if verdict == "healthy" and owner in warned else verdict
        title = f'title="{_safe(about)}: {kind}"'
        return f'<{element} class="cell {kind}"{link} {title}>{_SIGNS[kind]}</{element}>'

    cells = [cell(HOST, "the host", host.verdict), "&nbsp;"]
    cells += [cell(d.id, f"{d.id} {d.name}", d.verdict) for d in host.devices]
    return (
        f'<div class="host"><{element}{link}>{_safe(host.name)}</{element}>{"".join(cells)}</div>'
    )


def _evidence(host: Host, anchor: str) -> Iterator[str]:
    cards = {d.id: ", ".join(filter(None, (d.name, d.card))) for d in host.devices}
    facts = _safe(", ".join(filter(None, (host.started, host.drivers))))
    yield f'<section id="{anchor}"><h3>{_safe(host.name)} {_tag(host.verdict)}</h3>'
    yield f"<small>{facts}</small><table>"
    for finding in host.findings:
        device, check, _, _, summary, fix = finding
        card = f"<small>{_safe(cards[device])}</small>" if device in cards else ""
        yield f"<tr><td>{_safe(device)} {_safe(check)}<br>{_cause(finding)}"
        yield f"<td>{_safe(summary)}{card}<td>{_safe(fix)}"
    yield "</table></section>"


def _body(fleet: Fleet) -> Iterator[str]:
    anchors = {host.name: f"h{index}" for index, host in enumerate(fleet.hosts) if host.findings}
    counts = (_tag(kind, f"{len(hosts)} {kind}") for kind, hosts in fleet.by_verdict().items())
    yield f"<h1>{_safe(fleet.verdict_line())}</h1><p>{' '.join(counts)}</p>"
    yield from _diagnoses(fleet, anchors) if anchors else ()
    legend = " ".join(_tag(kind, f"{sign} {kind}") for kind, sign in _SIGNS.items())
    yield f"<h2>Map</h2><p><small>The host, then each of its devices. {legend}</small></p>"
    yield '<div class="map">'
    yield from (_row(host, anchors.get(host.name)) for host in fleet.hosts)
    yield "</div>" + ("<h2>Evidence</h2>" if anchors else "")
    for host in fleet.hosts:
        yield from _evidence(host, anchors[host.name]) if host.findings else ()


def render(fleet: Fleet, style: Style = PLAIN) -> str:
    title = f"<title>preflight fleet: {fleet.verdict}</title>"
    rules = f"<style>\n{Path(__file__).with_name('page.css').read_text()}</style>"
    return "\n".join((_HEAD, title, rules, *_body(fleet), "</html>\n"))
