"""The fleet as JSON. Its hosts hold only what did not pass: their own reports have the rest."""

from __future__ import annotations

from preflight import __version__
from preflight.commands.fleet.host import Host
from preflight.commands.fleet.merge import Fleet
from preflight.formats import PLAIN, Style, json

SCHEMA = 1


def _host(host: Host) -> dict[str, object]:
    return {
        "host": host.name,
        "verdict": host.verdict,
        "started": host.started or None,
        "devices": [{"id": d.id, "name": d.name, "verdict": d.verdict} for d in host.devices],
        "findings": [finding._asdict() for finding in host.findings],
    }


def render(fleet: Fleet, style: Style = PLAIN) -> str:
    diagnoses = [
        {"check": first.check, "status": first.status, "cause": first.cause, "hosts": list(hosts)}
        for first, hosts in fleet.diagnoses
    ]
    head = {"schema": SCHEMA, "version": __version__, "verdict": fleet.verdict}
    body = {"diagnoses": diagnoses, "hosts": list(map(_host, fleet.hosts))}
    return json.dump({**head, "exit_code": fleet.exit_code, **body})
