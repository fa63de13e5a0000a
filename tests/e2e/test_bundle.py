"""`--bundle`: what it holds, what it must not hold, and its replay on another machine."""

import json
import zipfile

import pytest

from tests.fakes.machine import GIB, MIB, Machine
from tests.recordings import bundle, store
from tests.support import BRIEF, CONTEXT, SYNC

FILES = {"report.txt", "report.json", "trace.log", "readings.jsonl", "kernel.log", "host.json"}
DEEPER = ("--level", "standard", "--memory", "32M", *BRIEF)
thorough = pytest.mark.thorough


def test_it_has_the_evidence_and_no_secret(machine):
    machine.nvidia(2, holders=[7, 20 * MIB], **{"process.7": "train.py --key=secret"})
    machine.set("cuda:1", uncorrected=3).on_the_bus("cuda")
    machine.kernel_says("NVRM: Xid (PCI:{cuda:1}): 48, pid=7, a DBE", "sshd[1]: secret login")
    env = {"API_TOKEN": "secret", "PREFLIGHT_TOKEN": "secret", "CUDA_VISIBLE_DEVICES": "0,1"}
    run = machine.run(*BRIEF, "--bundle", "ticket.zip", env=env)
    with zipfile.ZipFile(machine.cwd / "ticket.zip") as archive:
        files = {name: archive.read(name).decode() for name in archive.namelist()}
    assert (run.code, run.err, set(files)) == (5, "", FILES)
    assert json.loads(files["report.json"]) == run.report
    assert "nvmlSystemGetProcessName" in files["trace.log"]
    assert "cuInit(0) = 0" in files["trace.log"]
    assert "Xid" in files["kernel.log"]
    host = json.loads(files["host.json"])
    assert host["versions"]["driver"] == "570.86.15"
    assert host["variables"]["CUDA_VISIBLE_DEVICES"] == "0,1"
    readings = map(json.loads, files["readings.jsonl"].splitlines())
    counts = [r["worker"] for r in readings if "TotalEcc" in r["call"] and r["result"] == 3]
    assert set(counts) == {"cuda:1"}
    assert [name for name, words in files.items() if "secret" in words] == []


def test_a_bundle_that_cannot_be_written_is_not_green(machine):
    (machine.cwd / "file").touch()
    run = machine.command("-d", "cpu", "--only", "init", "--bundle", "file/ticket.zip")
    assert run.code == 1
    assert "--bundle: cannot write file/ticket.zip" in run.err
    assert machine.command("--bundle", "x", "--report", "json=x").code == 2


def case(vendor, settings, code, arguments=BRIEF, marks=thorough):
    return pytest.param(vendor, settings, code, arguments, marks=marks, id=f"{vendor}-{settings}")


@pytest.mark.parametrize(
    ("vendor", "settings", "code", "arguments"),
    [
        case("cuda", {"uncorrected": 2, "celsius": 91}, 5, marks=()),
        case("ascend", {"health": 2, "alarms": [0x80E01801], "alarm_text": "HBM"}, 5, marks=()),
        *(case(vendor, {}, 0, DEEPER) for vendor in ("cuda", "ascend")),
        *(case(vendor, {"holders": [7, 30 * GIB], "total": 40 * GIB}, 3) for vendor in CONTEXT),
        *(case(vendor, {"uncorrected_under_load": 1}, 5) for vendor in CONTEXT),
        *(case(vendor, {"stuck": [0x7BCDEF, 2, 0]}, 5) for vendor in CONTEXT),
        *(case(vendor, {"on": {SYNC[vendor]: "crash"}}, 4) for vendor in CONTEXT),
        *(case(vendor, {"on": {SYNC[vendor]: "hang"}}, 5) for vendor in CONTEXT),
        *(
            case(vendor, {"drops": "upload"}, 5, ("--only", "bandwidth", "--memory", "32M"))
            for vendor in CONTEXT
        ),
        case("cuda", {"bad_sm": 3, "bad_kernel": "pf_matmul_int8"}, 5, DEEPER),
        case("cuda", {"rng": "flipped"}, 5),
        case("ascend", {"unlisted": 1}, 5),
        case("cuda", {"throttle": 0x88}, 5),
        case("cuda", {"repair_pending": 1, "chip": 70, "retired": 4}, 5),
        case("cuda", {"recovery_action": 1}, 5),
        case("cuda", {"sram_worn": 1}, 5),
        case("cuda", {"fabric": 2}, 4),
        case("cuda", {"links_up": 12, "link_failures": 2}, 0),
        case("cuda", {"nvml_error": 15}, 5),
        case("cuda", {"dropped": 15}, 5),
        case("cuda", {"absent": 1}, 5),
        case("cuda", {"log": "NVRM: Xid (PCI:{cuda:1}): 79, GPU has fallen off the bus."}, 5),
        case("cuda", {"wrong": "pf_gelu_sum"}, 5, ("--only", "fused-reduce")),
        case("cuda", {"bad_sm": 3, "bad_kernel": "pf_chain_fp64"}, 5, DEEPER),
        case("cuda", {"bad_inforom": 1, "stuck": [0x2BCDEF0, 2, 0]}, 5, DEEPER),
        case("cuda", {"on": {CONTEXT["cuda"]: "error 214"}}, 5),
        case("ascend", {"hccs": [1, 0], "celsius": 99}, 0),
        case("ascend", {"wrong": "aclnnMatmul"}, 5, DEEPER),
    ],
)
def test_it_replays_to_the_same_findings(machine, vendor, settings, code, arguments):
    machine.add(vendor, 2, sms=8).set(f"{vendor}:1", **settings).on_the_bus(vendor)
    machine.kernel_says(settings.get("log", "usb 1-1: new device"))
    first = machine.run("-d", vendor, *arguments, "--bundle", "ticket.zip", short_deadlines=True)
    recording = json.loads(json.dumps(bundle.parse(machine.cwd / "ticket.zip")))
    other = store.replay(Machine(machine.folder / "other", machine.libraries), recording)
    again = other.run("-d", vendor, *recording["arguments"], short_deadlines=True)
    assert first.code == code, first
    assert (again.code, again.verdicts) == (first.code, first.verdicts), again
    assert (again.failures, again.warnings) == (first.failures, first.warnings)
