"""The states that Huawei documents, each laid over the figures of a real, idle machine."""

import pytest

from tests.fakes.machine import GIB, HEAP_POISON, MIB
from tests.recordings import store

pytestmark = pytest.mark.thorough
PASSIVE = ("--level", "passive")
INIT = ("--only", "init,free-memory")


def recorded(machine, name="ascend-a2", **settings):
    return store.replay(machine, store.load(name)).set("ascend", **settings)


def test_the_cpus_compression_engine_is_no_npu(machine):
    recorded(machine).on_the_bus("ascend")
    machine.pci_function("0000:75:00.0", "0x19e5", "0x120000", model="0xa250")
    assert machine.run(*PASSIVE, "--strict").code == 0


def test_an_npu_under_another_vendor_id_is_counted(machine):
    recorded(machine, on={"aclInit": "error 507899"})
    machine.pci_function("0000:c1:00.0", "0x20c6", "0x120000", model="0xd802")
    assert ("host", "pci-driver", "driver-missing") in machine.run(*PASSIVE).failures


def test_two_chips_of_one_card_do_not_wait_for_each_other(machine):
    recorded(machine, "ascend-310p", on={"aclrtSetDevice": "sleep 3000"})
    machine.set("ascend:1", pci=machine.get("ascend:0", "pci"))
    run = machine.run(*INIT, "--strict", short_deadlines=True)
    assert run.code == 0, run


def test_a_slow_first_operator_is_no_hang(machine):
    recorded(machine, on={"aclrtSynchronizeStream": "sleep 2600"})
    run = machine.run(*INIT, short_deadlines=True)
    assert run.code == 0, run


@pytest.mark.parametrize(
    ("level", "code", "status"),
    [
        (1, 0x80818C00, "fail"),
        (1, 0x8C0E4E00, "fail"),
        (1, 0x80C98008, "fail"),
        (0, 0x80F78009, "fail"),
        (2, 0x80E20207, "warn"),
        (1, 0x81078607, "warn"),
    ],
)
def test_a_fault_code_follows_the_vendors_scheduler(machine, level, code, status):
    run = recorded(machine).set("ascend:1", health=level, alarms=[code]).run(*PASSIVE)
    assert (
        run.found("fail", "warn") == run.found(status) == {("ascend:1", "health", "hardware-alarm")}
    )
    assert run.code == (5 if status == "fail" else 0)
    assert f"{code:08X}" in run.words


def test_an_older_cann_does_without_gelu_v2(machine):
    run = machine.ascend(cann="8.1").run("--only", "fused-reduce", "--strict")
    assert run.code == 0, run
    assert "aclnnGelu" in machine.called()


@pytest.mark.parametrize(
    "settings", [{"on": {"aclrtDeviceCanAccessPeer": "error 207000"}}, {"peer_pool": MIB}]
)
def test_a_chip_that_cannot_copy_to_peers_skips_it(machine, settings):
    others = "fused-reduce,memory-sweep,matmul,bandwidth"
    run = recorded(machine, **settings).run(
        "--level", "standard", "--skip", others, "--memory", "2M", "--strict"
    )
    assert run.code == 0, run
    assert run.check("peer-copy", "ascend:0")["status"] == "skip"


def test_no_nvidia_advice_is_given_for_an_npu(machine):
    run = recorded(machine, bad_link=[0, 1]).run("--only", "peer-copy")
    assert run.code == 1
    assert "ACS" in run.words
    assert "NCCL" not in run.words


def test_no_reading_comes_from_freed_memory(machine):
    run = recorded(machine, retired=3).run(*PASSIVE, "--strict", env=HEAP_POISON)
    assert run.code == 0, run
    assert run.check("memory-repair", "ascend:0")["data"]["done"] == 3


def test_an_unanswered_ping_on_every_npu_is_no_fault(machine):
    assert recorded(machine, port=3).run(*PASSIVE, "--strict").code == 0


def test_a_roce_port_that_is_down_warns_only_beside_one_that_is_up(machine):
    down, only_links = {"health": 1, "alarms": [0x81078603]}, ("--only", "links")
    run = recorded(machine).set("ascend:1", **down).run(*only_links)
    assert run.warnings == {("ascend:1", "links", "degraded")}
    assert "0 RoCE ports up, while its peers have 1" in run.words
    run = machine.set("ascend", **down).run(*only_links)
    assert (run.code, run.warnings) == (0, set())
    assert "its RoCE port is down" in run.check("links", "ascend:0")["summary"]


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"old_dcmi": 1, "port": 6},
        {"on": {"dcmi_get_device_network_health": "error -8255"}},
        {"v2": 1},
    ],
)
def test_roce_ports_with_no_cable_are_left_to_the_links_check(machine, settings):
    machine.ascend(2, health=1, alarms=[0x81078603], **settings)
    run = machine.run("--only", "health,links", "--strict")
    assert run.code == 0, run
    assert "its RoCE port is down" in run.check("links", "ascend:0")["summary"]


@pytest.mark.parametrize(
    ("level", "codes", "status"), [(1, [0x81078603, 0x81078607], "warn"), (3, [0x81078603], "fail")]
)
def test_a_roce_port_that_is_down_hides_no_other_alarm(machine, level, codes, status):
    run = machine.ascend(health=level, alarms=codes).run("--only", "health")
    assert run.check("health", "ascend:0")["status"] == status


@pytest.mark.parametrize(
    "settings",
    [{"hccs": [1, 3]}, {"hccs": [0, 1]}, {"hccs": [0, 2]}, {"hccs": [1, 3], "old_dcmi": 1}],
)
def test_a_broken_hccs_link_warns(machine, settings):
    run = recorded(machine).set("ascend:1", **settings).run(*PASSIVE)
    assert run.warnings == {("ascend:1", "links", "link-fault")}


def test_a_stall_in_the_firmware_query_keeps_the_serial_number(machine):
    machine.ascend(on={"dcmi_get_device_component_static_version": "hang"})
    run = machine.run("--level", "standard", "--only", "health", short_deadlines=True)
    assert (run.code, run.warnings) == (0, {("ascend:0", "labels", "timeout")})
    assert run.device("ascend:0")["serial"] == "102357000000"


def test_a_bundle_has_the_firmware_version(machine):
    run = machine.ascend().run("--only", "health", "--bundle", "ticket.zip")
    assert run.device("ascend:0")["firmware"] == "7.7.0.1.231"


def test_a_stall_in_the_ping_blames_no_npu(machine):
    recorded(machine).set("ascend:1", on={"dcmi_get_device_network_health": "hang"})
    run = machine.run("--skip", "fused-reduce")
    assert run.code == 0, run
    assert run.warnings == {("ascend:1", "links", "timeout")}


def test_a_vnpu_with_rounded_memory_is_idle(machine):
    machine.ascend(total=8 * GIB, reserved=GIB + 238 * MIB)
    run = machine.run(*INIT, "--strict", "--on-busy", "skip")
    assert run.verdicts == {"ascend:0": "healthy"}


@pytest.mark.parametrize(
    ("chip", "folder"), [("Ascend950PR_9599", "ascend950"), ("Ascend910_9599", "ascend910_95")]
)
def test_ascend_950_is_read_through_dcmi_v2(machine, chip, folder):
    machine.ascend(3, v2=1, name=chip).install_operators(folder)
    for index in range(3):
        machine.set(f"ascend:{index}", pci="N/A", physical_id=hash(machine.folder) % 10**8 + index)
    machine.set("ascend:1", uncorrected=1).set("ascend:2", ub=[0, 3, 3])
    run = machine.run(*PASSIVE)
    assert run.failures == {("ascend:1", "ecc", "memory-fault")}
    assert run.warnings == {("ascend:2", "links", "link-fault")}
