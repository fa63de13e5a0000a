"""Which host, rank and device a finding is about, and what the other ranks did."""

import pytest

import preflight
from preflight.logs.api import explain_all

ECC = "RuntimeError: CUDA error: uncorrectable ECC error encountered"
WAITED = "Watchdog caught collective operation timeout: WorkNCCL(SeqNum=9, OpType=ALLREDUCE)"
TORCHRUN = """
Failures:
[1]:
  time      : 2026-03-01_10:00:09
  host      : gpu02
  rank      : 12 (local_rank: 4)
  exitcode  : -15 (pid: 812)
  error_file: <N/A>
  traceback : Signal 15 (SIGTERM) received by PID 812
------------------------------------------------------------
Root Cause (first observed failure):
[0]:
  time      : 2026-03-01_10:00:07
  host      : gpu02
  rank      : 11 (local_rank: 3)
  exitcode  : 1 (pid: 811)
"""
NOWHERE = (None, None, None)
AICORE = "EZ9999: there is an aicore error"


def nccl(rank, size):
    return f"n7:41:50 [1] NCCL INFO comm 0x55 rank {rank} nranks {size} cudaDev 1 - Init COMPLETE\n"


def first(logs):
    if isinstance(logs, str):
        return preflight.explain(logs).findings[0]
    return explain_all((name, [text.encode()]) for name, text in logs.items()).findings[0]


@pytest.mark.parametrize(
    ("logs", "place"),
    [
        (ECC, (None, None, None)),
        (f"[rank5]: {ECC}", (None, 5, None)),
        (f"[1,7]<stderr>:{ECC}", (None, 7, None)),
        (f"gpu-3: starting\ngpu-3: [rank9]: {ECC}", ("gpu-3", 9, None)),
        (f"python3: starting\npython3: {ECC}", (None, None, None)),
        (f"11: x = 1\n12: {ECC}", (None, None, None)),
        (f"4: Test command: /t\n4: {ECC}", (None, None, None)),
        (f" 4: Traceback\n 4: {ECC}\nsrun: error: n2: tasks 4-5: Exited", ("n2", 4, None)),
        (f"{ECC}\nsrun: error: n2: task 6: Exited with exit code 1", ("n2", 6, None)),
        (f"1: Traceback\n1: [rank9]: {ECC}\nsrun: error: n2: task 1: Exited", ("n2", 9, None)),
        (f"[rank9]: {ECC}\n[rank11]: {ECC}{TORCHRUN}", ("gpu02", 11, "cuda:3")),
        (f"{ECC}\n[E a.cpp:9] [Rank 1] watchdog thread terminated: {ECC}", (None, 1, None)),
        (f"application called MPI_Abort(MPI_COMM_WORLD, 1) - process 2\n{ECC}", (None, 2, None)),
        (ECC + TORCHRUN, ("gpu02", 11, "cuda:3")),
        (f"[rank12]: {ECC}{TORCHRUN}", ("gpu02", 12, "cuda:4")),
        (f"[rank2]: {ECC}{TORCHRUN}", (None, 2, None)),
        ("n7:41:77 [6] init.cc:9 NCCL WARN Cuda failure 'out of memory'", ("n7", None, "cuda:6")),
        (f"ERROR 07-31 15:52:26 [7] {ECC}", (None, None, None)),
        (f"[1,2]<stdout>:n7:41:77 [6] NCCL WARN {ECC}", ("n7", 2, "cuda:6")),
        (f"(Worker pid=41, ip=192.0.2.7) {ECC}", ("192.0.2.7", None, None)),
        (f"[ERROR] (PID:7, Device:2, RankID:10) ERR00100\n{AICORE}", (None, 10, "ascend:2")),
        (f"[ERROR] (PID:7, Device:0, RankID:-1) ERR00100\n{AICORE}", (None, None, "ascend:0")),
        (
            "Mar  1 10:00:00 dgx4 kernel: NVRM: Xid (PCI:0000:3B:00): 79, pid=1",
            ("dgx4", None, "cuda:0000:3b:00"),
        ),
        ({"run/node07/rank_3.log": ECC}, ("node07", 3, None)),
        ({"none_x1/attempt_0/2/stderr.log": ECC}, (None, None, "cuda:2")),
        ({"cann-8.0.0.1/a100-gpu80/lora_rank16.log": ECC}, (None, None, None)),
        ({"train_npu8.log": AICORE}, (None, None, None)),
        ({"out/job_rank3.log": ECC}, (None, 3, None)),
        (
            ECC
            + TORCHRUN
            + TORCHRUN.replace("gpu02", "gpu01").replace("11 (local_rank: 3", "2 (local_rank: 2"),
            NOWHERE,
        ),
        (
            f"{ECC}\nmpirun noticed that process rank 5 with PID 9 on node n3 exited",
            ("n3", 5, None),
        ),
        (
            f"10:00:01 4: Traceback\n10:00:01 4: {ECC}\nsrun: error: n2: tasks 4-5: Exited",
            ("n2", 4, None),
        ),
        (f"{nccl(9, 16)}{nccl(1, 8)}[rank9]: {ECC}", ("n7", 9, "cuda:1")),
        (f"{nccl(1, 8)}{nccl(9, 16)}n7:41:77 [1] NCCL WARN {ECC}", ("n7", 9, "cuda:1")),
        (ECC + TORCHRUN.replace(": 1 (pid", ": -15 (pid"), NOWHERE),
        (f"[rank11]: {ECC}\nsrun: error: n1: task 0: Exited", (None, 11, None)),
        (f"[PG 3 Rank 1] {WAITED}", NOWHERE),
        (f"(Worker_PP1_TP0 pid=7) {ECC}", NOWHERE),
        (f"1: [default5]:step\n1: [default5]:{ECC}", NOWHERE),
        ({"log/debug/device-5/device-41_2026.log": AICORE}, (None, None, "ascend:5")),
    ],
)
def test_the_place_is_what_the_log_tells(logs, place):
    found = first(logs)
    assert (found.host, found.rank, found.device) == place


def test_the_earliest_rank_comes_first_whatever_the_order_of_the_files():
    logs = {f"rank{n}.log": f"2026-03-01 10:30:0{n} {WAITED}" for n in range(8)}
    logs.update({"rank6.log": f"2026-03-01 10:00:01 {ECC}", "rank7.log": "step 1"})
    logs["rank2.log"] = f"2026-03-01 10:00:02 {ECC}"
    found = first(logs)
    assert (found.cause, found.rank, found.evidence.file) == ("memory-fault", 6, "rank6.log")
    ranks = found.ranks
    assert (ranks.failed, ranks.followed, ranks.silent) == ((2, 6), (0, 1, 3, 4, 5), (7,))


def test_with_no_times_torchrun_says_which_rank_was_first():
    found = first({"rank10.log": ECC, "rank11.log": ECC, "launcher.log": TORCHRUN})
    assert (found.host, found.rank, found.device) == ("gpu02", 11, "cuda:3")


@pytest.mark.parametrize("count", [64, 4096])
@pytest.mark.parametrize("label", ["[rank{}]:", "[E301 10:00:00.1] [Rank {}]"])
def test_the_rank_that_all_others_wait_for_is_named(count, label):
    log = "".join(f"{label.format(n)} {WAITED}\n" for n in range(count) if n != 41)
    explanation = preflight.explain(log)
    assert explanation.to_dict()["findings"][0]["ranks"]["silent"] == [41]
    assert "rank 41 printed no error, so start the search there" in " ".join(
        str(explanation).split()
    )


def test_ranks_that_wait_for_one_with_a_bug_are_no_fault():
    logs = [("rank0.log", [WAITED.encode()]), ("rank1.log", [b"KeyError: 'label'"])]
    assert explain_all(logs).cause is None
    assert explain_all([logs[0], ("lint.log", logs[1][1])]).cause == "hang"
    logs[1] = ("rank1.log", [WAITED.encode() + b"\nAttributeError: at exit"])
    assert explain_all(logs).cause == "hang"
    peer = "NCCL WARN NET/IB : Got completion from peer 192.0.2.1"
    assert preflight.explain(f"[rank5]: KeyError: 3\n{peer}").cause is None


def test_only_a_rank_that_is_there_and_printed_no_error_is_silent():
    logs = {f"worker-{n}.log": f"[rank{8 + n}]: {WAITED}\n" for n in range(2)}
    logs["worker-2.log"] = "[rank10]: Traceback (most recent call last):\n[rank10]: Own: x"
    ranks = first(logs).ranks
    assert (ranks.failed, ranks.followed, ranks.silent) == ((8, 9), (10,), ())
    assert first(f"[rank0]: step\n[rank1]: {WAITED}\n{WAITED}").ranks.silent == ()
