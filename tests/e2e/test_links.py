"""NVLink, the fabric and PCIe, in the states that operators have reported."""

import pytest

from tests.fakes.machine import MIB
from tests.support import ALLOCATE

LINKS = ("--only", "links,pcie,fabric", "--level", "passive")
PEER_COPY = ("--only", "peer-copy", "--memory", "32M")
thorough = pytest.mark.thorough


def b200s(machine, count=3):
    return machine.nvidia(count, name="NVIDIA B200", chip=100, sms=4)


@pytest.mark.parametrize(
    ("arguments", "env", "status"),
    [
        ((), {}, "fail"),
        (("-d", "cuda:0,1"), {}, "fail"),
        (("-d", "cuda:0"), {}, "warn"),
        ((), {"CUDA_VISIBLE_DEVICES": "0"}, "warn"),
        (("-d", "local"), {"LOCAL_RANK": "0", "GROUP_WORLD_SIZE": "1", "WORLD_SIZE": "3"}, "fail"),
        (("-d", "local"), {"LOCAL_RANK": "0", "GROUP_WORLD_SIZE": "1", "WORLD_SIZE": "1"}, "warn"),
    ],
)
def test_a_gpu_with_no_link_up_fails_only_in_a_job_with_several(machine, arguments, env, status):
    run = b200s(machine).set("cuda:0", links_up=0).run(*LINKS, *arguments, env=env)
    assert (
        run.found("fail", "error", "warn")
        == run.found(status)
        == {("cuda:0", "links", "link-fault")}
    )
    assert "0 of 18 NVLink links are up, while a peer has 18" in run.words
    assert "cooling" not in run.words


def test_a_job_gets_such_a_gpu_only_if_it_needs_one(machine):
    b200s(machine, 2).set("cuda:0", links_up=0)
    assert machine.command("run", "--count", "1", "-d", "cuda:0", *LINKS, "--", "true").code == 0
    assert machine.command("run", "--count", "2", *LINKS, "--", "true").code == 75
    assert machine.command("pick", "1", *LINKS).out.strip().endswith("=1")


def test_the_warning_in_a_job_with_one_gpu_does_not_clear_the_remembered_fault(machine):
    b200s(machine, 2).set("cuda:0", links_up=0)
    history = (*LINKS, "--history", "history.db")
    assert machine.run(*history).code == 5
    assert machine.run(*history, "-d", "cuda:0").failures == {("cuda:0", "history", "link-fault")}
    assert machine.set("cuda:0", links_up=18).run(*history, "--strict").code == 0


@pytest.mark.parametrize(
    ("count", "settings", "warns"),
    [
        (2, {"links_up": 0}, True),
        (1, {"links_up": 0}, False),
        (2, {"mig": 1}, False),
        (2, {"name": "NVIDIA H100 PCIe", "links_up": 0}, False),
        (2, {"name": "NVIDIA H100 NVL", "links_up": 12}, False),
        (2, {"name": "NVIDIA GH200 480GB", "links_up": 0}, False),
    ],
)
def test_a_host_with_no_link_up_warns_only_if_it_was_built_with_links(
    machine, count, settings, warns
):
    run = machine.nvidia(count, **settings).run(*LINKS)
    expected = {(f"cuda:{index}", "links", "link-fault") for index in range(count) if warns}
    assert (run.code, run.warnings) == (0, expected)


def test_a_lost_gpu_is_not_blamed_on_the_one_that_looks_at_its_links(machine):
    b200s(machine).set("cuda:0", links_up=0).set("cuda:1", nvml_error=15)
    run = machine.run(*LINKS, env={"CUDA_VISIBLE_DEVICES": "0"})
    assert (run.code, run.warnings) == (0, {("cuda:0", "links", "link-fault")})


def test_a_process_hides_neither_lost_links_nor_lost_lanes(machine, holder):
    b200s(machine).set("cuda:2", links_up=17, width=8, holders=[holder, 600 * MIB])
    warned = {check for device, check, _ in machine.run("--level", "passive").warnings}
    assert warned == {"links", "pcie", "free-memory"}


def test_each_end_of_a_dead_link_warns(machine):
    """Seven real V100, from Azure/azhpc-diagnostics."""
    machine.nvidia(7, name="Tesla V100-SXM2-32GB", chip=70, links=6, no_switch=1)
    for index, up in enumerate([6, 6, 6, 4, 5, 4, 5]):
        machine.set(f"cuda:{index}", links_up=up)
    assert machine.run(*LINKS).warnings == {(f"cuda:{i}", "links", "degraded") for i in range(3, 7)}


@pytest.mark.parametrize(
    ("scope", "settings", "warned"),
    [("cuda", {}, "012"), ("cuda:1", {}, "1"), ("cuda", {"no_switch": 1}, "")],
)
def test_links_to_a_switch_with_no_peer_access_warn(machine, scope, settings, warned):
    run = b200s(machine).set(scope, peer_access=0, **settings).run(*LINKS)
    assert run.warnings == {(f"cuda:{index}", "links", "link-fault") for index in warned}


@pytest.mark.parametrize(
    ("settings", "status", "words"),
    [
        ({"fabric_health": 0x21AA, "fabric_summary": 2}, "fail", "not assigned to a partition"),
        ({"fabric_health": 0x21AA}, "fail", "not assigned to a partition"),
        ({"fabric_health": 0x11AA, "fabric_summary": 2}, "fail", "unhealthy"),
        ({"fabric_health": 0x11A9, "fabric_summary": 3}, "warn", "bandwidth is degraded"),
        ({"fabric_health": 0x11A6}, "warn", "a route is being recovered"),
        ({"fabric_health": 0x11AA, "fabric_summary": 1}, "pass", "ready"),
    ],
)
def test_the_fabric_is_judged_as_the_driver_judges_it(machine, settings, status, words):
    check = b200s(machine, 1).set("cuda", **settings).run(*LINKS).check("fabric", "cuda:0")
    assert (check["status"], check["metrics"]) == (status, {})
    assert words in check["summary"]


def test_the_fabric_names_its_nvlink_domain(machine):
    b200s(machine, 2).set("cuda:1", fabric_cluster=0xAB, fabric_clique=7)
    run = machine.run(*LINKS)
    assert [run.check("fabric", name)["subject"] for name in run.verdicts] == [
        None,
        "ab" * 16 + "/7",
    ]


def test_a_link_failure_with_no_xid_warns(machine):
    b200s(machine, 1).kernel_says(
        "NVRM: knvlinkDiscoverPostRxDetLinks_GH100: Getting peer0's postRxDetLinkMask failed!",
        "NVRM: knvlinkUpdatePostRxDetectLinkMask_IMPL: Failed to update Rx Detect Link mask!",
    )
    assert machine.run("--level", "passive").warnings == {("cuda:0", "xid", "link-fault")}


@pytest.mark.parametrize(
    ("settings", "warns"),
    [
        ({"generation": 3, "pstate": 0}, True),
        ({"generation": 3, "width": 8, "pstate": 0}, True),
        ({"generation": 1, "width": 8, "pstate": 8}, False),
        ({"generation": 3, "most_generation": 3}, False),
    ],
)
def test_a_lower_pcie_generation_warns_unless_the_gpu_saves_power(machine, settings, warns):
    run = machine.nvidia(3).set("cuda:1", **settings).run(*LINKS)
    assert run.warnings == ({("cuda:1", "pcie", "degraded")} if warns else set())


def test_a_port_of_an_ascend_950_that_has_lost_lanes_warns(machine):
    run = machine.ascend(2, v2=1, ub=[2, 1, 2]).run("--only", "links")
    assert run.warnings == {(f"ascend:{index}", "links", "link-fault") for index in range(2)}


@thorough
@pytest.mark.parametrize(
    ("scope", "settings", "warned", "words"),
    [
        (
            "cuda:1",
            {"peer_access": 0, "peer_speed": 5},
            "1",
            "no direct path with cuda:0, cuda:2 and",
        ),
        ("cuda", {"peer_access": 0, "peer_speed": 5}, "0123", "no direct path"),
        (
            "cuda:1",
            {"send_speed": 10},
            "1",
            "on 3 paths it sends at 37.0 GB/s or less, which is 8%",
        ),
        ("cuda:1", {"peer_speed": 50}, "1", "it receives at 185.0 GB/s"),
        ("cuda", {"peer_speed": 50}, "0123", "41% of its links' 450 GB/s"),
        ("cuda", {"peer_speed": 50, "no_switch": 1}, "", "exact"),
    ],
)
def test_a_gpu_that_has_lost_nvlink_traffic_is_named(machine, scope, settings, warned, words):
    run = machine.nvidia(4, sms=4).set(scope, **settings).run(*PEER_COPY)
    assert run.warnings == {(f"cuda:{index}", "peer-copy", "degraded") for index in warned}
    assert words in run.check("peer-copy", "cuda:1")["summary"]


@thorough
def test_without_a_switch_each_direction_is_compared_with_the_other_links(machine, vendor):
    machine.add(vendor, 4, sms=4, no_switch=1).set(f"{vendor}:1", send_speed=10)
    assert machine.run(*PEER_COPY).warnings == {(f"{vendor}:1", "peer-copy", "degraded")}


@thorough
def test_eight_gpus_allocate_little_and_copy_four_paths_at_a_time(machine):
    assert machine.nvidia(8, sms=4).run("--only", "peer-copy", "--memory", "1M").code == 0
    calls = machine.calls()
    assert sum(call.name == ALLOCATE["cuda"] for call in calls) <= 32
    names = " ".join(f"{call.name}@{call.card}" for call in calls)
    in_flight = [
        {word for word in part.split() if word.startswith("cuMemcpyPeer")}
        for part in names.split("cuCtxSynchronize")
    ]
    assert {len(receivers) for receivers in in_flight} == {0, 4}


@thorough
def test_an_error_of_nvml_on_one_gpu_hides_no_slow_copy_of_the_others(machine):
    machine.nvidia(3, sms=4, peer_speed=10)
    run = machine.set("cuda:2", on={"nvmlDeviceGetNvLinkRemoteDeviceType": "error 15"}).run(
        *PEER_COPY
    )
    assert run.warnings == {(f"cuda:{index}", "peer-copy", "degraded") for index in "01"}
    assert "Note on cuda:2 (peer-copy): the speed is not judged" in run.words
