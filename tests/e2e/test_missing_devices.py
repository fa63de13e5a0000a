"""A host that has lost a card is not healthy, and another job's loss does not fail this one."""

import pytest

from tests.recordings import store

pytestmark = pytest.mark.thorough
PASSIVE = ("--level", "passive")
LOST = {("host", "lost-devices", "device-lost")}
FELL_OFF = "NVRM: Xid (PCI:{cuda:1}): 79, pid='<unknown>', GPU has fallen off the bus."

# settings of card 1, and the kernel's line
WAYS = {
    "Xid 79": ({"absent": 1}, FELL_OFF),
    "fell off, with no Xid": ({"absent": 1}, "NVRM: GPU {cuda:1}.0: GPU has fallen off the bus."),
    "did not start": ({"absent": 1}, "NVRM: GPU {cuda:1}.0: RmInitAdapter failed! (0x62:0x40:2015)"),
    "only NVML lists it": ({"unlisted": 1}, ""),
    "it asks for a reset": ({"unlisted": 1, "recovery_action": 1}, ""),
    "no power cable": ({"dropped": 8}, ""),
    "no interrupts": ({"dropped": 11}, ""),
    "lost to NVML": ({"dropped": 15}, ""),
}  # fmt: skip


@pytest.fixture
def node(machine):
    recording = store.load("8x-h100")
    return store.replay(machine, {**recording, "cards": recording["cards"][:3]})


@pytest.mark.parametrize("way", WAYS)
def test_a_missing_gpu_is_named_by_its_address(node, way):
    settings, line = WAYS[way]
    if not line:
        node.on_the_bus("cuda")
    run = node.set("cuda:1", **settings).kernel_says(line).run(*PASSIVE)
    assert run.failures == LOST, run
    assert run.code == 5
    assert node.get("cuda:1", "pci") in run.words
    assert list(run.verdicts.values()) == ["healthy", "healthy"]


def test_a_card_that_is_unbound_beside_its_twins_is_lost(machine, vendor):
    machine.add(vendor, 2).on_the_bus(vendor)
    ids = ("0x19e5", "0x120000", None, "0xd802") if vendor == "ascend" else ()
    machine.pci_function("0000:c1:00.0", *ids)
    run = machine.run(*PASSIVE)
    assert run.failures == LOST
    assert "0000:c1:00.0 is missing" in run.words
    assert machine.in_container().run(*PASSIVE, "--strict").code == 0


def test_an_npu_that_only_dcmi_lists_is_lost(machine):
    run = machine.ascend(3).set("ascend:2", unlisted=1).run(*PASSIVE)
    assert run.failures == LOST
    assert machine.get("ascend:2", "pci") in run.words


def test_an_unbound_card_of_another_model_is_not_lost(node):
    node.on_the_bus("cuda").pci_function("0000:c1:00.0", model="0x128b")
    assert node.run(*PASSIVE).code == 0


@pytest.mark.parametrize("how", ["variable", "selection", "container"])
def test_another_jobs_loss_does_not_fail_this_job(node, how):
    node.on_the_bus("cuda").set("cuda:1", absent=1).kernel_says(FELL_OFF)
    if how == "container":
        node.in_container().remove("/dev/nvidia1")
    env = {"CUDA_VISIBLE_DEVICES": "0"} if how == "variable" else {}
    run = node.run(*PASSIVE, "--strict", *["-d", "cuda:0"] * (how == "selection"), env=env)
    assert run.code == 0, run


@pytest.mark.parametrize(("value", "failures"), [("0,1,2", LOST), ("0,7,2", set())])
def test_a_variable_that_names_every_card_does_not_excuse_a_loss(node, value, failures):
    node.on_the_bus("cuda").set("cuda:1", unlisted=int(bool(failures)))
    assert node.run(*PASSIVE, env={"CUDA_VISIBLE_DEVICES": value}).failures == failures


def test_a_lost_card_that_is_asked_for_by_address_is_faulty(node):
    node.set("cuda:1", absent=1).kernel_says(FELL_OFF)
    assert node.run(*PASSIVE, "-d", node.get("cuda:1", "pci")).failures == LOST


XID_95 = "NVRM: Xid (PCI:{cuda:1}): 95, Uncontained: FBHUB. RST: Yes"
ALL_CLEAR = (
    "NVRM: Xid (PCI:{cuda:1}): 154, GPU recovery action changed from 0x1 (Reset) to 0x0 (None)"
)
RELOADED = "NVRM: loading NVIDIA UNIX x86_64 Kernel Module  580.105.08"
DID_NOT_START = WAYS["did not start"][1]


@pytest.mark.parametrize(
    ("code", "lines", "env"),
    [
        (803, [FELL_OFF], {}),
        (802, [XID_95], {}),
        (999, [XID_95, ALL_CLEAR], {}),
        (999, [FELL_OFF, RELOADED], {}),
        (0, [DID_NOT_START], {"CUDA_VISIBLE_DEVICES": "5"}),
    ],
)
def test_a_line_that_does_not_explain_a_failed_driver_blames_no_card(node, code, lines, env):
    node.set("cuda", on={"cuInit": f"error {code}"}).kernel_says(*lines)
    assert node.run(*PASSIVE, env=env).code == 4


@pytest.mark.parametrize("how", ["UUIDs", "MIG elsewhere", "a second loss"])
def test_a_logged_loss_counts_where_the_lists_cannot_be_compared(node, how):
    node.set("cuda:1", unlisted=1).kernel_says(FELL_OFF)
    uuids = ",".join(f"GPU-{node.get(f'cuda:{index}', 'uuid')}" for index in (0, 1))
    if how == "MIG elsewhere":
        node.set("cuda:2", mig=1)
    if how == "a second loss":
        node.set("cuda:2", absent=1).kernel_says(FELL_OFF.replace("cuda:1", "cuda:2"))
    env = {} if how == "MIG elsewhere" else {"CUDA_VISIBLE_DEVICES": uuids}
    assert node.run(*PASSIVE, env=env).failures == LOST


def test_a_card_that_went_to_a_virtual_machine_is_not_lost(node):
    node.set("cuda:1", absent=1).pci_function(node.get("cuda:1", "pci"), driver="vfio-pci")
    assert node.kernel_says(DID_NOT_START).run(*PASSIVE, "--strict").code == 0


def test_two_chips_at_one_address_fill_two_device_nodes(machine):
    machine.ascend(2).set("ascend:1", pci=machine.get("ascend:0", "pci")).on_the_bus("ascend")
    machine.pci_function("0000:c1:00.0", "0x19e5", "0x120000", "devdrv", "0xd802")
    assert machine.in_container().run(*PASSIVE, "--strict").code == 0


def test_a_containers_node_with_no_device_behind_it_is_reported(node):
    node.in_container().set("cuda:1", absent=1)
    assert node.run(*PASSIVE).warnings == {("host", "lost-devices", "no-device")}
    assert node.kernel_says(FELL_OFF).run(*PASSIVE).failures == LOST


def test_a_rank_whose_gpu_is_lost_does_not_pass_on_the_other_ranks_gpu(machine):
    machine.nvidia(2).set("cuda:1", absent=1).kernel_says(FELL_OFF)
    run = machine.run(*PASSIVE, "-d", "local", env={"LOCAL_RANK": "1"})
    assert run.failures == LOST
    assert ("host", "device-count", "no-device") in run.warnings
    assert machine.run(*PASSIVE, "-d", "local", "--strict", env={"LOCAL_RANK": "0"}).code == 0
