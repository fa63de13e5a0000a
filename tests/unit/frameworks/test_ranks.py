"""One rank of the all-reduce, on the simulated torch."""

import contextlib
import sys
import time
from collections import deque
from types import SimpleNamespace

import pytest

from preflight.commands.cluster.member import Member
from preflight.commands.cluster.messages import Order
from preflight.frameworks import collectives
from preflight.frameworks.collectives import Placement, Ranks
from preflight.process.run_context import RunContext
from tests.fakes.build import HERE

ALONE = Placement("test", 0, 1, seed=7)
SECONDS = 30


class Clock(RunContext):
    """A run in which time passes only during a pause."""

    now = 0.0

    def pause(self, who, reason, seconds):
        self.now += seconds


@pytest.fixture
def clock(monkeypatch):
    made = Clock()
    monkeypatch.setattr(
        collectives, "time", SimpleNamespace(monotonic=lambda: made.now, sleep=time.sleep)
    )
    return made


@pytest.fixture
def team(monkeypatch, tmp_path, clock):
    monkeypatch.setenv("PYTHONPATH", str(HERE / "frameworks"))
    monkeypatch.setenv("STANDIN_DIR", str(tmp_path))

    def make(backend, fault="", python=None):
        monkeypatch.setenv("TORCH_FAULT", fault)
        made = Ranks(backend, {"third": 3}, python, clock)
        made.library = collectives.LIBRARIES[backend]._replace(nbytes=1 << 16)
        return teams.enter_context(contextlib.closing(made))

    with contextlib.ExitStack() as teams:
        yield make


def joined(folder):
    return (folder / "torch-joined").read_text().splitlines()


def is_exact(outcome):
    return len(outcome.seconds) == 5 and not (
        outcome.wrong or outcome.failure or outcome.unfinished
    )


def test_a_rank_needs_no_memfd_create(team, tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text("import os\nvars(os).pop('memfd_create', None)")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=":")
    assert is_exact(team("cuda").all_reduce(ALONE, SECONDS))


def test_a_rank_may_be_a_child_of_a_wrapper(team, tmp_path):
    python = tmp_path / "python"
    python.write_text(f'#!/bin/sh\n{sys.executable} "$@"\nexit $?\n')
    python.chmod(0o755)
    assert is_exact(team("cuda", python=str(python)).all_reduce(ALONE, SECONDS))


@pytest.mark.parametrize("fault", ["hang on leaving", "crash on leaving"])
def test_a_rank_that_cannot_leave_its_group_starts_again(team, monkeypatch, fault):
    monkeypatch.setattr(collectives, "LEAVE_SECONDS", 0)
    one = team("cuda", fault)
    assert is_exact(one.all_reduce(ALONE, SECONDS))
    assert is_exact(one.all_reduce(ALONE, SECONDS))


@pytest.mark.parametrize("then", ["crash on leaving", "lost peer"])
def test_a_wrong_sum_outranks_a_later_failure(team, then):
    outcome = team("cuda", f"wrong sum, {then}").all_reduce(ALONE, SECONDS)
    assert (outcome.failure, outcome.device) == (None, "third")
    assert outcome.wrong.startswith("in float32, 1 of 16384 sums were wrong")


def test_zero_copy_does_not_move_a_rank_to_the_launchers_device(team, tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_HCCL_ZERO_COPY", "1")
    monkeypatch.setenv("LOCAL_RANK", "0")
    team("ascend").all_reduce(ALONE, SECONDS)
    assert joined(tmp_path) == ["hccl 3"]


def test_no_operator_is_compiled_on_an_npu(team, tmp_path):
    assert is_exact(team("ascend").all_reduce(ALONE, SECONDS))
    assert not (tmp_path / "torch-compiled").exists()


@pytest.mark.parametrize(("backend", "pause"), [("ascend", 10), ("cuda", 0)])
def test_hccl_gets_a_pause_after_its_ranks_are_killed(team, clock, backend, pause):
    one = team(backend, "lost peer")
    assert (bool(one.all_reduce(ALONE, SECONDS).failure), clock.now) == (True, 0)
    assert one.start(lambda: False) is None
    assert clock.now == pytest.approx(pause, abs=0.2)


def test_the_end_of_the_run_cuts_that_pause_short(team, clock):
    one = team("ascend")
    one.close()
    one.start(lambda: clock.now >= 1)
    assert 1 <= clock.now < 2


@pytest.mark.parametrize(
    ("fault", "address", "tries", "passes"),
    [
        ("earlier job ends", None, 2, True),
        ("earlier job stays", None, 2, False),
        ("earlier job ends", ("127.0.0.1", 1), 1, False),
        ("lost peer", None, 1, False),
    ],
)
def test_one_host_tries_again_if_an_earlier_job_holds_hccl(
    team, tmp_path, clock, fault, address, tries, passes
):
    outcome = team("ascend", fault).all_reduce(ALONE._replace(address=address), SECONDS)
    assert (len(joined(tmp_path)), is_exact(outcome)) == (tries, passes)
    assert clock.now == pytest.approx(10 * (tries - 1), abs=0.2)


def test_only_the_rounds_of_pairs_force_the_ring(team, tmp_path, monkeypatch):
    monkeypatch.setenv("NCCL_ALGO", "Tree")
    ranks = team("cuda")
    mailbox = SimpleNamespace(for_member=deque(), to_leader=lambda message: None)
    settings = SimpleNamespace(address=None, rank=0)
    member = Member(SimpleNamespace(context=RunContext()), None, settings, mailbox)
    for number in (1, 2):
        member._run_order(Order(number, 0, 0, 1, 7, SECONDS), ranks, lambda: False)
    assert (tmp_path / "torch-algorithms").read_text().split() == ["Tree", "Ring"]
