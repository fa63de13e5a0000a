"""What the checks conclude when CANN's own operators count or sum in an unexpected way."""

import pytest

from tests.fakes.machine import MIB

pytestmark = pytest.mark.thorough

SWEEP = ("--only", "memory-sweep", "--memory", "12M")
BURN_IN = ("--only", "burn-in", "--memory", "2M", "--duration", "1s")
NO_COMPARISON = {"aclnnNeTensorGetWorkspaceSize": "error 161002"}
PROOF_LAUNCHES = 2  # of the sum that counts: a full batch, and a short one
CHUNKS_START = 32 * MIB  # after what the memory test holds back


def outcome(run, name="memory-sweep", device="ascend:0"):
    check = run.check(name, device)
    return run.code, check["status"], check["cause"]


def test_the_counts_of_batches_of_any_size_follow_the_alignment_rule(machine):
    """A chunk has 33 tiles, so the counts of a batch take 132 bytes."""
    machine.ascend(largest_block=33 * MIB)
    run = machine.run("--only", "memory-sweep", "--memory", "66M", "--log-file", "trace")
    assert outcome(run) == (0, "pass", None), run
    assert "memory is tested on the device" in (machine.cwd / "trace").read_text()


@pytest.mark.parametrize("miscount", [[8, 0], [63, 4], [8, "nan"]])
def test_a_sum_that_is_wrong_only_in_a_large_batch_fails_its_proof(machine, miscount):
    run = machine.ascend(miscount=miscount).run(*SWEEP)
    assert outcome(run) == (0, "warn", "wrong-result"), run
    assert "When the host compared it instead" in run.words


@pytest.mark.parametrize(
    "fault", [{"miscount": [8, 2]}, {"miscount": [8, "nan"], "miscount_once": 1}]
)
def test_a_count_that_the_host_cannot_confirm_blames_an_npu_only_if_a_peer_passes(machine, fault):
    machine.ascend(2).set("ascend:0", miscount_after=PROOF_LAUNCHES, **fault)
    assert outcome(machine.run(*SWEEP, "-d", "ascend:0")) == (1, "error", "wrong-result")
    assert outcome(machine.run(*SWEEP)) == (5, "fail", "wrong-result")


def test_a_word_that_is_read_wrong_only_once_is_a_memory_fault(machine):
    machine.ascend(miscount=[11, 1], miscount_after=PROOF_LAUNCHES, miscount_once=1)
    assert outcome(machine.run(*SWEEP)) == (5, "fail", "memory-fault")


def test_wrong_counts_do_not_hide_a_stuck_bit(machine):
    offset = 39 * MIB + 8
    machine.ascend(
        miscount=[0, 2], miscount_after=PROOF_LAUNCHES, stuck=[CHUNKS_START + offset, 0, 1]
    )
    run = machine.run("--only", "memory-sweep", "--memory", "40M")
    assert outcome(run) == (5, "fail", "memory-fault")
    assert run.check("memory-sweep", "ascend:0")["data"]["offsets"] == [offset]


def test_wrong_counts_of_the_repeats_in_burn_in_do_not_blame_a_lone_npu(machine):
    run = machine.ascend(miscount=[100, 2]).run(*BURN_IN)
    assert outcome(run, "burn-in") == (1, "error", "wrong-result"), run


def test_burn_in_reports_operators_that_failed_their_proof(machine):
    run = machine.ascend(compares_floats=1).run(*BURN_IN[2:], "--only", "init,burn-in")
    assert run.check("burn-in", "ascend:0")["cause"] == "wrong-result"


@pytest.mark.parametrize("earlier", ["matmul", "gemm"])
def test_burn_in_is_deterministic_after_an_earlier_matrix_multiplication(machine, earlier):
    run = machine.ascend(any_order=1).run(*BURN_IN[2:], "--only", f"{earlier},burn-in", "--strict")
    assert outcome(run, "burn-in") == (0, "pass", None), run


def test_the_reductions_run_in_the_mode_that_jobs_use(machine):
    machine.ascend().run("--only", "fused-reduce,matmul")
    calls = [call.name for call in machine.calls("ascend:0")]
    assert "aclnnReduceSum" not in calls[calls.index("aclrtCtxSetSysParamOpt") :]


def test_a_peer_that_the_host_tested_is_no_proof_against_wrong_counts(machine):
    machine.ascend(2).set("ascend:0", miscount=[8, 2], miscount_after=PROOF_LAUNCHES)
    run = machine.set("ascend:1", on=NO_COMPARISON).run(*SWEEP)
    assert outcome(run) == (1, "error", "wrong-result"), run


def test_a_burn_in_that_cannot_run_is_shown(machine):
    others = "fused-reduce,compute-units,matmul,gemm,bandwidth"
    run = machine.ascend(on=NO_COMPARISON).run(*BURN_IN[2:], "--level", "deep", "--skip", others)
    assert "Skipped on ascend:0: burn-in" in run.words
