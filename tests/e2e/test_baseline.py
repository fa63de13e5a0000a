"""`--baseline`, in the gate and in `fleet`."""

import gzip
import json

import pytest

from tests.fakes.machine import GIB

SMALL = ("--only", "gemm,links,pcie,rdma,free-memory", "--memory", "1M")
PASSIVE = ("--level", "passive")
thorough = pytest.mark.thorough


def save(machine, name, *arguments):
    (machine.cwd / name).write_text(json.dumps(machine.run(*arguments).report))
    return name


def with_ports(machine, count=2):
    for index in range(count):
        machine.rdma_card(index)
    return machine


@pytest.mark.parametrize(("speed", "warns"), [(79, True), pytest.param(81, False, marks=thorough)])
def test_a_device_under_four_fifths_of_the_baseline_warns_at_any_size(machine, speed, warns):
    old = save(with_ports(machine.nvidia(sms=4, chip=61)), "old.json", *SMALL)
    machine.set("cuda", speed=speed, milliwatt_limit=400000, default_milliwatts=700000)
    run = machine.run(*SMALL, "--baseline", old)
    assert (run.code, run.warnings) == (0, {("cuda:0", "baseline", "degraded")} if warns else set())
    assert ("79% of the baseline. Likely reason: a power cap of 400 W" in run.words) == warns


@thorough
def test_a_host_is_as_good_as_its_own_report_and_the_level_follows_the_baseline(machine, vendor):
    arguments = ("--skip", "fused-reduce,compute-units,matmul", "--memory", "2M")
    old = save(machine.add(vendor, 2, sms=4), "old.json", "--level", "standard", *arguments)
    run = machine.run(*arguments, "--baseline", old, "--strict")
    assert (run.code, run.report["level"]) == (0, "standard"), run
    assert run.check("baseline", f"{vendor}:1")["status"] == "pass"


@pytest.mark.parametrize(
    ("change", "owner", "words"),
    [
        (
            lambda m: m.set("cuda:1", absent=1).remove("/dev/nvidia1"),
            "host",
            "1 NVIDIA H100 80GB HBM3, while the baseline has 2",
        ),
        (lambda m: m.set("cuda", links=0), "cuda:0", "0 links up, while the baseline has 18"),
        (lambda m: m.set("cuda", links_up=12), "cuda:0", "12 links up, while the baseline has 18"),
        (lambda m: m.set("cuda", width=8, most_width=8), "cuda:0", "8 PCIe lanes, while"),
        (
            lambda m: m.set("cuda", generation=4, most_generation=4),
            "cuda:0",
            "4 as its PCIe generation",
        ),
        (
            lambda m: m.rdma_card(1, "1: DOWN"),
            "host",
            "1 active RDMA ports, while the baseline has 2",
        ),
        (
            lambda m: m.remove("/sys/class/infiniband/*/ports/1/state"),
            "host",
            "0 active RDMA ports",
        ),
    ],
)
def test_fewer_devices_links_or_ports_warn(machine, change, owner, words):
    old = save(with_ports(machine.nvidia(2)), "old.json", *PASSIVE)
    assert machine.run(*PASSIVE, "--baseline", old, "--strict").code == 0
    change(machine)
    run = machine.run(*PASSIVE, "--baseline", old)
    assert (owner, "baseline-counts", "degraded") in run.warnings
    assert words in run.words


def test_links_that_cannot_be_read_are_not_called_down(machine):
    old = save(machine.nvidia(2), "old.json", *PASSIVE)
    machine.path.remove(machine.libraries / "nvml")
    run = machine.run("--skip", "fused-reduce", "--baseline", old)
    assert run.check("baseline-counts", "cuda:0")["status"] == "skip", run


def test_a_run_on_some_devices_or_without_ports_misses_none(machine):
    old = save(with_ports(machine.nvidia(2)), "old.json", *PASSIVE)
    strict = (*PASSIVE, "--baseline", old, "--strict")
    assert machine.run(*strict, "-d", "cuda:1", "--skip", "rdma").code == 0
    assert machine.command("run", "--count", "1", *strict, "--", "true").code == 0


def test_a_model_that_has_disappeared_is_missed(machine):
    old = save(machine.nvidia(2).set("cuda:1", name="NVIDIA L4"), "old.json", *PASSIVE)
    machine.set("cuda:1", absent=1).remove("/dev/nvidia1")
    assert "0 NVIDIA L4, while the baseline has 1" in machine.run(*PASSIVE, "--baseline", old).words


def test_a_value_that_warned_in_the_baseline_does_not_lower_the_bar(machine):
    old = save(machine.nvidia(2).set("cuda:1", links_up=6), "old.json", *PASSIVE)
    run = machine.set("cuda:0", links_up=6).run(*PASSIVE, "--baseline", old)
    assert run.warnings == {(f"cuda:{index}", "baseline-counts", "degraded") for index in "01"}


@thorough
def test_a_device_in_use_is_not_compared_and_is_no_change(machine):
    old = save(
        machine.nvidia(2, sms=4, chip=61), "old.json", *SMALL[:1], "gemm,free-memory", *SMALL[2:]
    )
    arguments = ("--only", "gemm,free-memory", *SMALL[2:], "--baseline", old)
    cron = (*arguments, "--history", "history.db", "--only-changes")
    assert machine.run(*cron).out == ""
    run = machine.set("cuda:1", holders=[1, GIB], speed=50).run(*cron)
    assert (run.out, run.check("baseline", "cuda:1")["cause"]) == ("", "device-occupied")
    assert machine.run(*arguments, "--on-busy", "skip", "--strict").code == 0


@thorough
def test_a_run_that_did_not_compare_a_value_announces_no_recovery(machine):
    with_ports(machine.nvidia(2, sms=4, chip=61))
    counts, rates = save(machine, "counts.json", *PASSIVE), save(machine, "rates.json", *SMALL)
    machine.set("cuda:0", speed=50).set("cuda:1", absent=1).remove("/dev/nvidia1")
    history = ("--history", "history.db")
    assert len(machine.run(*SMALL, "--baseline", rates, *history).report["changes"]) == 2
    job = ("run", "--count", "1", *PASSIVE, "--baseline", counts, *history, "--", "true")
    assert machine.command(*job).code == 0
    assert machine.run(*PASSIVE, "--baseline", counts, *history).report["changes"] == []


@thorough
def test_copies_among_some_devices_are_not_compared_with_those_among_all(machine):
    copies = ("--only", "bandwidth,peer-copy", "--memory", "64M")
    old = save(machine.nvidia(2, sms=4, no_switch=1), "old.json", *copies)
    machine.set("cuda", peer_speed=10)
    assert machine.run(*copies, "--baseline", old, "--strict").code == 4
    assert machine.run(*copies, "--baseline", old, "--strict", "-d", "cuda:0,1").code == 0


def test_slots_that_differ_by_design_match_the_hosts_own_report(machine):
    machine.nvidia(3).set("cuda:1", width=4, most_width=4)
    old = save(machine, "old.json", *PASSIVE)
    assert machine.run(*PASSIVE, "--baseline", old, "--strict").code == 0


@thorough
@pytest.mark.parametrize(
    ("settings", "arguments", "words"),
    [
        ({"name": "NVIDIA H200"}, SMALL, "the baseline has no NVIDIA H200"),
        ({}, PASSIVE, "this run measured none"),
        ({}, (*SMALL[:3], "4M"), "ran gemm at another size or with another library"),
        ({"on": {"cublasCreate_v2": "error 1"}}, SMALL, "ran gemm at another size or with another"),
    ],
)
def test_rates_that_cannot_be_compared_are_no_silent_pass(machine, settings, arguments, words):
    old = save(with_ports(machine.nvidia(sms=4, chip=61)), "old.json", *SMALL)
    run = machine.set("cuda", **settings).run(*arguments, "--baseline", old)
    assert ("cuda:0", "baseline", "not-checked") in run.warnings
    assert words in run.words


def fleet_of(machine, folder, report):
    (machine.cwd / folder).mkdir()
    for number in range(16):
        host = {**report, "host": f"{folder}{number:02}"}
        (machine.cwd / folder / f"{number}.json").write_text(json.dumps(host))
    return folder


def test_sixteen_hosts_at_three_fifths_of_a_fleets_report_fail_their_acceptance(machine):
    with_ports(machine.nvidia(2, sms=4, chip=61))
    old = fleet_of(machine, "old", machine.run(*SMALL).report)
    new = fleet_of(machine, "new", machine.set("cuda", speed=60, throttle=0x02).run(*SMALL).report)
    assert machine.command("fleet", old, "--report", "json=fleet.json").code == 0
    assert machine.command("fleet", new, "--strict").code == 0
    assert machine.command("fleet", old, "--strict", "--baseline", "fleet.json").code == 0
    run = machine.command("fleet", new, "--strict", "--baseline", "fleet.json")
    assert run.code == 4
    assert "warn new[00-15], baseline: degraded" in run.words
    assert "60% of the baseline. Likely reason: a locked clock" in run.words
    assert machine.run(*SMALL, "--strict", "--baseline", "fleet.json").code == 4
    device = json.loads((machine.cwd / "fleet.json").read_text())["hosts"][0]["devices"][1]
    assert (device["serial"], device["metrics"]["gemm"]["fp32_gflop_per_s"]) == (
        "1650124000001",
        50000,
    )
    assert device["ratings"]["gemm"]["mhz"] == {"expected": 1980, "share": 1}


@pytest.mark.parametrize(
    "saved",
    [
        gzip.compress,
        lambda data: data.decode().encode("utf-16"),
        lambda data: b"\xef\xbb\xbf" + data,
    ],
)
def test_a_baseline_is_read_as_people_save_it(machine, saved):
    old = machine.cwd / save(machine.nvidia(), "old.json", *PASSIVE)
    old.write_bytes(saved(old.read_bytes()))
    run = machine.set("cuda", links_up=12).run(*PASSIVE, "--baseline", old)
    assert run.warnings == {("cuda:0", "baseline-counts", "degraded")}


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (None, "it cannot be read: No such file"),
        ("", "it is not one JSON report"),
        ("[" * 100_000, "it is not one JSON report"),
        ('{"a": 1}', "it is not preflight's report"),
        (
            '{"schema": 1, "diagnoses": [], "hosts": [{"devices": [], "findings": []}]}',
            "merge the hosts' reports again",
        ),
        ('{"schema": 1, "diagnoses": [], "hosts": []}', "it has no device"),
    ],
    ids=range(6),
)
def test_a_bad_baseline_is_refused_in_one_line(machine, content, words):
    if content is not None:
        (machine.cwd / "old.json").write_text(content)
    run = machine.nvidia().command("--baseline", "old.json")
    assert (run.code, run.err.count("\n")) == (2, 1)
    assert words in run.err


def test_a_baseline_that_is_also_the_report_is_refused_and_kept(machine):
    old = machine.cwd / save(machine.nvidia(), "old.json", *PASSIVE)
    before = old.read_bytes()
    run = machine.command("--baseline", old, "--report", f"json={old}")
    assert (run.code, old.read_bytes()) == (2, before)
    assert "If --report names this file too" in run.err
