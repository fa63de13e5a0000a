"""A program that uses what release 0.2.0 added to the API and the flags. Do not change it."""

import dataclasses
import json
import pickle
import subprocess
import sys

import preflight


def command(*words):
    line = [sys.executable, "-m", "preflight", *words]
    return subprocess.run(line, capture_output=True, text=True)


with preflight.reserve(1, device="cpu", only="init", history="h.db") as devices:
    assert isinstance(devices, preflight.Devices)
    assert [device.id for device in devices] == list(devices.report.picked) == ["cpu:0"]
    assert "PREFLIGHT_RESERVATION" in devices.env
    report = devices.report
assert isinstance(report, preflight.Report)
assert (bool(report), report.checked, report.changes) == (True, True, ())
assert report.devices[0].last_probed == report.started
assert preflight.Report.from_dict(report.to_dict()) == report
assert "HEALTHY" in str(pickle.loads(pickle.dumps(report)))
assert "<table" in dataclasses.replace(report, host="a")._repr_html_()
try:
    with preflight.reserve(2, device="cpu", only="init"):
        sys.exit("two CPUs were reserved")
except preflight.PreflightError as error:
    refused = error.report
assert isinstance(refused, preflight.Report)
assert refused.exit_code == 4

quick = ("-d", "cpu", "--only", "init")
assert command("run", *quick, "--", "sh", "-c", "exit 9").returncode == 9
assert command("run", *quick, "--count", "2", "--", "true").returncode == 74
done = command(*quick, "--history", "h.db", "--only-changes")
assert (done.returncode, done.stdout) == (0, "")
summary = json.loads(command("history", "h.db", "--format", "json").stdout)
assert (summary["schema"], summary["runs"], summary["host"]["state"]) == (1, 2, "healthy")
assert [(each["id"], each["probes"]) for each in summary["devices"]] == [("cpu:0", 2)]
assert command("history", "h.db", "--clear", "cpu:0").returncode == 0
print("it works")
