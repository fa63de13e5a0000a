"""What each release offered and wrote. A program written against one has to keep working."""

import inspect
import json
import re
import shutil
from pathlib import Path

import pytest

import preflight
from preflight.checks import CHECKS
from preflight.core.causes import CAUSES
from preflight.history import store

RELEASES = sorted((Path(__file__).parents[1] / "data/released").iterdir())
SURFACES = {each: json.loads((each / "surface.json").read_text()) for each in RELEASES}
FORMAT_1 = RELEASES[1]  # its history files
FOR_PEOPLE = ("summary", "fix", "data", "command", "version")  # fields whose content may change


@pytest.fixture(params=RELEASES, ids=lambda each: each.name)
def release(request):
    return request.param


def stored(release, name):
    return json.loads((release / name).read_text())


def of_any_release(part):
    return sorted({name for surface in SURFACES.values() for name in surface[part]})


def assert_contains(new, old, same_values=True):
    """Every field of `old` is in `new`, with the same value or at least the same type."""
    assert type(new) is type(old) or (not same_values and None in (new, old))
    if isinstance(old, dict):
        assert set(old) <= set(new)
        for key in set(old) - set(FOR_PEOPLE):
            assert_contains(new[key], old[key], same_values)
    elif isinstance(old, list):
        if old and isinstance(old[0], dict) and {"name", "status"} <= set(old[0]):
            names = {check["name"] for check in old}  # a later release may have more checks
            new = [check for check in new if check["name"] in names]
        assert len(new) == len(old) or not same_values
        for pair in zip(new, old):
            assert_contains(*pair, same_values)
    elif same_values:
        assert new == old


def test_the_public_names_remain(release):
    assert set(SURFACES[release]["names"]) <= set(preflight.__all__)
    for name, attributes in SURFACES[release]["attributes"].items():
        assert set(attributes) <= set(dir(getattr(preflight, name)))


def test_an_old_call_still_binds(release):
    for name, arguments in SURFACES[release]["signatures"].items():
        now = inspect.signature(getattr(preflight, name)).parameters
        for position, (argument, kind, default) in enumerate(arguments):
            assert now[argument].kind.name == kind
            assert default is None or repr(now[argument].default) == default
            assert kind == "KEYWORD_ONLY" or list(now).index(argument) == position
        added = set(now) - {argument for argument, *_ in arguments}
        assert [each for each in added if now[each].default is inspect.Parameter.empty] == []


@pytest.mark.parametrize("command", of_any_release("flags"))
def test_the_flags_remain(machine, command):
    shown = set(re.findall(r"(?<![\w-])--?[\w-]+", machine.command(*command.split(), "--help").out))
    for surface in SURFACES.values():
        assert set(surface["flags"].get(command, ())) <= shown


def test_the_checks_and_causes_remain(release):
    surface = SURFACES[release]
    assert set(surface["checks"]) <= set(CHECKS)
    assert {name: CAUSES[name].verdict for name in surface["causes"]} == surface["causes"]


def test_the_formats_their_fields_and_the_metrics_remain(machine):
    machine.nvidia(2).set("cuda:1", wrong="pf_add")
    run = machine.run(*(f"--report={name}={name}" for name in of_any_release("formats")))
    assert run.code == 5
    for release in RELEASES:
        assert_contains(run.report, stored(release, "reports/gpu02.json"), same_values=False)
    samples = re.sub(r'="[^"]*"', "", (machine.cwd / "prometheus").read_text())
    assert set(of_any_release("metrics")) <= set(samples.split())


@pytest.mark.parametrize("command", of_any_release("json"))
def test_the_other_commands_keep_their_fields(machine, command):
    document = json.loads(machine.command(command, "-d", "cpu", "--format", "json").out)
    for surface in SURFACES.values():
        assert set(surface["json"].get(command, ())) <= set(document)


def test_stored_reports_merge_as_they_did(machine, release):
    shutil.copytree(release / "reports", machine.cwd, dirs_exist_ok=True)
    shutil.copy(release / "fleet.json", machine.cwd)  # an earlier summary is no host
    run = machine.command("fleet", ".", "--format", "json", "--max-age", "36500d")
    new, old = json.loads(run.out), stored(release, "fleet.json")
    for host in old["hosts"]:
        if host["host"] == "gpu03":  # a corrected result: all its devices were skipped as busy
            host["verdict"] = "busy"
    new["hosts"].sort(key=lambda host: host["host"])
    old["hosts"].sort(key=lambda host: host["host"])
    for host in (*new["hosts"], *old["hosts"]):
        host["findings"].sort(key=lambda finding: finding["check"])
    old.pop("left_out", None)
    assert_contains(new, old)


def test_a_stored_log_is_explained_as_it_was(machine, release):
    run = machine.command("explain", "job.log", "--format", "json", cwd=release)
    assert_contains(json.loads(run.out), stored(release, "explain.json"))


def test_a_program_that_was_written_for_it_runs(machine, release):
    run = machine.python((release / "client.py").read_text())
    assert (run.code, run.out) == (0, "it works\n"), run


def as_recorded(machine, vendor, count, domain, file):
    """Give the machine the devices of a stored history, and a copy of that file."""
    for index in range(count):
        uuid, pci = f"{domain:08x}-0000-4000-8000-{index:012}", f"{domain:04x}:{26 + index:x}:00.0"
        machine.set(f"{vendor}:{index}", uuid=uuid, pci=pci)
    return Path(shutil.copy(FORMAT_1 / file, machine.cwd / "h.db"))


def summary(machine):
    return json.loads(machine.command("history", "h.db", "--format", "json").out)


def test_a_history_in_format_1_keeps_everything(machine):
    path = as_recorded(machine.nvidia(3, corrected=9), "cuda", 3, 0x20A, "nvidia.db")
    assert_contains(summary(machine), stored(FORMAT_1, "history.json"))
    assert path.read_bytes() == (FORMAT_1 / "nvidia.db").read_bytes()  # reading changes nothing

    cron = ("--history", "h.db", "--only-changes", "--host-name", "gpu01", "--only")
    run = machine.set("cuda", count=2).run(*cron, "ecc")
    assert run.failures == {
        ("cuda:1", "history", "wrong-result"),
        ("host", "history-devices", "no-device"),
    }
    assert "cuda:1: healthy -> faulty (wrong-result), at " in run.words
    assert "ecc corrected errors grew from 5 to 9" in run.words
    assert machine.set("cuda", count=3).run(*cron, "init").code == 0
    after = summary(machine)
    assert (after["runs"], after["host"]["runs"]) == (6, 6)
    assert [device["runs"] for device in after["devices"]] == [6, 6, 5]
    with store.opened(str(path)) as database:
        rates = [device.rates for device in store.load(database).devices.values()]
    assert [list(map(len, each.values())) for each in rates] == [[3]] * 3


@pytest.mark.parametrize(
    ("host", "faults"), [("npu01", {"dcmi_init": -8020}), ("a-new-container", {})]
)
def test_an_npus_fault_in_format_1_is_found_without_dcmi_and_under_a_new_name(
    machine, host, faults
):
    as_recorded(machine.ascend(2, on=faults), "ascend", 2, 0x20B, "ascend.db")
    run = machine.run("--history", "h.db", "--host-name", host, "--only", "malloc")
    assert run.verdicts == {"ascend:0": "healthy", "ascend:1": "faulty"}
