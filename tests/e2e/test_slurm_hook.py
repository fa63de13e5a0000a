"""When the Slurm hook drains a node, and when it resumes one."""

import os
import time
import uuid

import pytest

from tests.fakes import amdgpu
from tests.fakes.machine import GIB
from tests.fakes.slurm import Slurm
from tests.netns import script
from tests.support import until

pytestmark = pytest.mark.thorough

XID_48 = "NVRM: Xid (PCI:{cuda:1}): 48, pid=1, name=job, An uncorrectable double bit error"
ALL_CLEAR = "NVRM: Xid (PCI:{cuda:1}): 154, GPU recovery action changed from 0x1 (R) to 0x0 (None)"
JOB = {"CUDA_VISIBLE_DEVICES": "1", "SLURM_JOB_GPUS": "1", "SLURM_JOB_USER": "someone"}
BOOT_ID = "/proc/sys/kernel/random/boot_id"


class Node:
    def __init__(self, machine):
        self.machine, self.slurm = machine, Slurm(machine)
        self.history = machine.folder / "n1.db"
        self.slurm.set("n1")
        self.log = ""

    def hook(self, *more, stage=None, timeout_after=(), **env):
        """Run the hook. Returns whether the node is drained afterwards."""
        if stage:
            env = {"SLURM_SCRIPT_CONTEXT": f"{stage}_slurmd", "SLURM_JOB_ID": "7", **env}
        line = ("--history", self.machine.folder / "{host}.db", "--skip", "reduce,rng,malloc")
        env["SLURMD_NODENAME"] = "n1"
        line += ("--resume", *more)
        run = self.machine.command("slurm-hook", *line, env=env, timeout_after=timeout_after)
        self.code, self.log = run.code, run.err
        return self.slurm.reason("n1") != "none"

    def reboot(self):
        self.machine.file(BOOT_ID, str(uuid.uuid4()))
        self.machine.file("/dev/kmsg")
        self.machine.kernel_says("Linux version 6.8")

    def clear(self, name):
        assert self.machine.command("history", self.history, "--clear", name).code == 0

    def stays_drained(self, words, *more):
        assert self.hook(*more), self.log
        assert words in self.log


@pytest.fixture
def node(machine):
    return Node(machine.nvidia(2).kernel_says("Linux version 6.8"))


def with_xid(node, **settings):
    node.machine.kernel_says(XID_48, age=20).set("cuda:1", **settings)
    assert node.hook(), node.log
    assert node.slurm.reason("n1").startswith("preflight: cuda:1 memory-fault in ")


def test_an_xid_that_has_grown_old_is_no_repair_but_a_reboot_is(node):
    with_xid(node)
    node.machine.file("/dev/kmsg")  # the kernel's buffer has dropped it
    node.machine.kernel_says("something else")
    node.stays_drained("cuda:1: memory-fault in xid at")
    assert "needs a reset or a reboot" in node.machine.command("history", node.history).words
    node.reboot()
    assert not node.hook()
    assert "resumed" in node.log
    assert "No repair" not in node.machine.command("history", node.history).words


def test_a_driver_that_asks_for_no_recovery_does_not_show_a_reset(node):
    with_xid(node)
    node.machine.file("/dev/kmsg")
    node.machine.kernel_says(XID_48, age=301)
    node.stays_drained("needs a reset or a reboot")
    assert "warning: cuda:1 memory-fault in xid" in node.log
    node.machine.kernel_says(ALL_CLEAR)
    assert not node.hook(), node.log


@pytest.mark.parametrize("has_new_xid", [False, True])
def test_counters_that_are_zero_again_show_a_reset(node, has_new_xid):
    with_xid(node, uncorrected=1)
    node.machine.set("cuda:1", uncorrected=0)
    assert node.hook()  # the Xid is still recent
    if has_new_xid:
        first = time.time()
        until(lambda: time.time() > first + 2)  # the history counts whole seconds
        node.machine.kernel_says(XID_48)
        assert node.hook()
    node.machine.file("/dev/kmsg")
    node.machine.kernel_says("something else")
    assert node.hook() == has_new_xid, node.log


def test_wrong_data_needs_a_person(node):
    node.machine.set("cuda:1", wrong="pf_add")
    assert node.hook()
    node.machine.set("cuda:1", hidden=70 * GIB)
    node.stays_drained("failure: cuda:1 wrong-result in history")
    node.machine.set("cuda:1", wrong="", hidden=0)
    node.reboot()
    node.stays_drained("needs a new part, or --clear")
    node.clear("cuda:1")
    node.machine.set("cuda:0", hidden=70 * GIB)
    node.stays_drained("cuda:0 could not be checked")
    node.machine.set("cuda:0", hidden=0)
    assert not node.hook()


def test_a_new_card_is_a_repair(node):
    node.machine.set("cuda:1", wrong="pf_add")
    assert node.hook()
    node.machine.set("cuda:1", wrong="", uuid=uuid.uuid4())
    assert not node.hook(), node.log


def test_a_flapping_card_stays_drained(node):
    for stays in (False, True):
        with_xid(node)
        node.reboot()
        assert node.hook() == stays
    assert "cuda:1 is flapping" in node.log
    node.slurm.set("n1")  # a person resumes it, and so it does not block the repair of a driver
    assert not node.hook()
    for error in ("error 803", ""):
        node.machine.set("cuda", on={"cuInit": error})
        assert node.hook() == bool(error)


def test_a_drain_that_was_not_possible_is_made_later(node):
    node.machine.set("cuda:1", wrong="pf_add")
    assert not node.hook("--max-drains", "0")
    node.machine.set("cuda:1", wrong="")
    assert node.hook()
    assert node.slurm.reason("n1").startswith("preflight: cuda:1 wrong-result")
    node.slurm.set("n1")  # a person's decision counts
    assert not node.hook()


def test_a_waiver_ends_an_owed_drain_and_lets_a_node_resume(node):
    waiver = node.machine.folder / "waiver.toml"
    waiver.write_text('[[override]]\ncheck = "ecc"\nstatus = "ignore"\nreason = "ticket 1"\n')
    node.machine.set("cuda:1", uncorrected=1)
    assert not node.hook("--max-drains", "0")
    assert not node.hook("--config", waiver), node.log
    assert node.hook()
    assert not node.hook("--config", waiver), node.log


def test_no_drain_is_owed_for_a_card_that_was_removed_on_purpose(node):
    assert not node.hook()
    node.machine.set("cuda", count=1)
    assert not node.hook("--max-drains", "0")
    node.clear("cuda:1")
    assert not node.hook(), node.log


def test_no_drain_is_owed_for_a_driver_that_works_again(node):
    node.machine.set("cuda:1", wrong="pf_add")
    assert node.hook()
    node.machine.set("cuda:1", wrong="")
    node.slurm.set("n1")  # a person resumes it, although no repair has been seen
    assert not node.hook()
    node.machine.set("cuda", on={"cuInit": "error 803"})
    assert not node.hook("--max-drains", "0")
    node.machine.set("cuda", on={"cuInit": ""})
    assert not node.hook(), node.log


@pytest.mark.parametrize(
    ("owner", "call"), [("cuda:1", "cuDevicePrimaryCtxRetain"), ("cuda", "cuInit")]
)
def test_a_start_that_stalls_in_three_health_checks_is_a_dead_driver(node, owner, call):
    node.machine.on_the_bus("cuda").set(owner, on={call: "hang"})

    def check():
        (node.machine.folder / "calls").unlink(missing_ok=True)
        stalled = f"{owner} {call}".removeprefix("cuda ")
        return node.hook("--timeout", "1s", timeout_after=[stalled])

    assert [check(), check(), check()] == [False, False, True]


def test_a_card_with_partitions_must_be_back_or_replaced(node):
    node.machine.set("cuda", mig=1, total=10 * GIB, name="NVIDIA H100 80GB HBM3 MIG 1g.10gb")
    node.machine.set("cuda:1", wrong="pf_add")
    assert node.hook()
    node.machine.set("cuda:1", wrong="", uuid=uuid.uuid4(), serial="77").set("cuda", count=1)
    node.reboot()
    node.stays_drained("is missing")
    node.machine.set("cuda", count=2)
    assert not node.hook(), node.log


@pytest.mark.parametrize("job", [{}, {"stage": "prolog", **JOB}])
def test_a_new_node_whose_driver_finds_none_of_its_cards(node, job):
    node.machine.on_the_bus("cuda").set("cuda", on={"cuInit": "error 100"})
    assert node.hook(**job), node.log


def test_a_device_that_was_gone_needs_a_reboot(node):
    assert not node.hook()
    node.machine.set("cuda", count=1)
    assert node.hook()
    node.machine.set("cuda", count=2)
    node.stays_drained("needs a reset or a reboot")
    node.reboot()
    assert not node.hook()


@pytest.mark.parametrize(
    ("error", "gres", "has_worked", "drains"),
    [
        (803, "gpu:2", False, True),
        (802, "gpu:2", False, True),
        (999, "(null)", True, True),
        (100, "(null)", True, True),
        (100, "(null)", False, False),  # a node without a GPU, with the same image
    ],
)
def test_a_dead_driver(node, error, gres, has_worked, drains):
    node.slurm.set("n1", gres=gres)
    if has_worked:
        assert not node.hook()
    node.machine.set("cuda", on={"cuInit": f"error {error}"})
    assert node.hook() == drains
    assert "failure: host" in node.log
    node.machine.set("cuda", on={"cuInit": ""})
    assert not node.hook(), node.log


@pytest.mark.parametrize(
    ("more", "env"),
    [
        (("--device", "cuda:9"), {}),
        (("--device", "ascend"), {}),
        (("--expect", "9"), {}),
        (("--min-fre", "1G"), {}),
        (("--max-drains", "eight"), {}),
        (("--path", "/no/such/folder"), {}),
        ((), {"CUDA_VISIBLE_DEVICES": "9"}),
    ],
)
def test_a_typing_error_is_logged_and_drains_nothing(node, more, env):
    node.machine.on_the_bus("cuda")
    assert not node.hook()
    assert node.log == ""
    assert not node.hook(*more, **env)
    assert node.log
    assert not node.hook(*more, stage="prolog", **{**JOB, **env})
    assert node.code != 5


def test_only_its_own_drain_is_resumed(node):
    def drain_and_repair():
        node.slurm.set("n1")
        node.machine.set("cuda", on={"cuInit": "error 803"})
        assert node.hook()
        node.machine.set("cuda", on={"cuInit": ""})
        return node.slurm.reason("n1")

    node.slurm.set("n1", "drained", f"{drain_and_repair()}; ticket 4711")
    assert node.hook()
    drain_and_repair()
    node.history.unlink()  # as on a node without a disk, after a reboot
    assert node.hook()
    node.slurm.set("n1", "drained", f"{drain_and_repair()} : reboot issued")
    assert node.hook(stage="epilog", **JOB)  # which sees only a part of the node
    assert not node.hook()


def test_nothing_is_resumed_unless_the_site_asks(node):
    with_xid(node)
    node.reboot()
    line = ("slurm-hook", "--history", node.history, "--skip", "reduce,rng,malloc")
    assert node.machine.command(*line, env={"SLURMD_NODENAME": "n1"}).code == 0
    assert node.slurm.reason("n1") != "none"


def test_the_limit_on_drains(node):
    node.machine.set("cuda:1", wrong="pf_add")
    node.slurm.set("n2", "drained", "preflight: an earlier fault")
    node.slurm.set("n3", "drained", "a new fan")
    assert not node.hook("--max-drains", "1", stage="prolog", **JOB)
    assert node.code == 0  # or Slurm would drain the node
    assert "not drained, since the limit is 1" in node.log
    assert node.hook("--max-drains", "2", stage="prolog", **JOB)
    assert node.code == 5
    assert node.slurm.reason("n1").startswith("preflight: cuda:1 ")  # the job's cuda:0


def test_a_drain_is_taken_back_if_other_nodes_reached_the_limit_at_the_same_time(node):
    node.machine.set("cuda", on={"cuInit": "error 803"})
    scontrol = node.slurm.folder / "scontrol"
    other = f"echo 'n2|p|gpu:2|drained|preflight: too' >{node.slurm.folder}/n2.node\n"
    scontrol.write_text(scontrol.read_text() + other)
    assert not node.hook("--max-drains", "1")


def test_the_epilog_names_what_a_job_has_left(node, holder):
    node.machine.set("cuda", holders=[holder, 3 * GIB])
    assert not node.hook(stage="epilog", **JOB)
    assert node.code == 0
    [line] = node.log.splitlines()
    assert "n1, epilog of job 7: left on cuda:1" in line
    assert f"pid {holder} (" in line
    assert "holds 3 GiB" in line
    assert os.path.exists(f"/proc/{holder}")
    node.machine.set("cuda", holders=[], hidden=3 * GIB)
    node.hook(stage="epilog", **JOB)
    assert "lists no process that holds the rest" in node.log
    node.hook()
    assert node.log == ""


def test_a_controller_that_does_not_answer_is_logged(node):
    node.machine.set("cuda:1", wrong="pf_add")
    script(node.slurm.folder / "sinfo", "echo Unable to contact slurm controller >&2; exit 1")
    assert not node.hook(stage="prolog", **JOB)
    assert node.code == 0
    assert "sinfo failed: Unable to contact" in node.log


@pytest.mark.parametrize(("given", "name"), [("GPU-1", "cuda:1"), ("all", "cuda:0")])
def test_a_container_with_one_card_does_not_rename_it(node, given, name):
    assert not node.hook()
    second = {key: node.machine.get("cuda:1", key) for key in ("uuid", "pci")}
    node.machine.set("cuda", count=1).set(
        "cuda:0", wrong="pf_add", serial="1650124000001", **second
    )
    line = ("pick", "1", "--host-name=n1", "--history", node.history)
    assert node.machine.command(*line, env={"NVIDIA_VISIBLE_DEVICES": given}).code == 5
    assert f"{name} is faulty" in node.machine.command("history", node.history).words


@pytest.mark.parametrize(("nvidia", "variables"), [(0, "ROCR CUDA"), (1, "ROCR")])
def test_a_prolog_checks_the_jobs_amd_gpus(machine, nvidia, variables):
    """By default, Slurm sets both variables to the indices of the host."""
    node = Node(machine.nvidia(nvidia).amd(4) if nvidia else machine.amd(4))
    amdgpu.card_file(machine, 3, "ras/umc_err_count", "ue: 2\nce: 0")

    def prolog(gpus):
        env = {f"{name}_VISIBLE_DEVICES": gpus for name in variables.split()}
        return node.hook(stage="prolog", SLURM_JOB_GPUS=gpus, **env)

    assert not prolog("1"), node.log
    assert prolog("1,2,3")
    assert node.slurm.reason("n1").startswith("preflight: amd:3 memory-fault in ecc")
