"""The queue for devices."""

import contextlib
import os
import secrets
import stat
import time

import pytest

from preflight.host import claims, processes
from preflight.host.device_lock import OWN_JOB, Holder
from preflight.host.reservation import Reservation


@pytest.fixture(params=[False, True], ids=["sockets", "a folder too"])
def job(request, tmp_path):
    with contextlib.ExitStack() as stack:
        folder = str(tmp_path) if request.param else None
        yield lambda: stack.enter_context(contextlib.closing(Reservation(folder, "/bin/a b")))
    assert list(tmp_path.iterdir()) == []


@pytest.fixture
def cards():
    return [(f"cuda/{secrets.token_hex(16)}",) for _ in range(4)]


def test_it_takes_all_or_nothing(job, cards):
    first, second = job(), job()
    assert first.take(cards, 3) == cards[:3]
    assert second.take(cards, 2) == []
    assert "a_b)" in second.available(cards).reasons[cards[0]]
    assert job().take(cards, 1) == cards[3:]
    first.release(cards[:2])
    assert second.take(cards, 2) == cards[:2]


def test_a_job_that_waits_keeps_its_place(job, cards):
    running, big, small = job(), job(), job()
    running.take(cards, 1)
    big.wait_for(cards, 4, ())
    assert small.take(cards, 1) == []
    small.wait_for(cards, 1, ())
    running.close()
    assert small.take(cards, 1) == []
    assert big.take(cards, 4) == cards


def test_a_later_job_may_have_what_the_earlier_ones_do_not_need(job, cards):
    job().wait_for(cards[:3], 2, ())
    assert job().take(cards, 3) == []
    assert len(job().take(cards, 2)) == 2


def test_a_card_that_some_process_uses_does_not_count_as_free_for_a_waiting_job(job, cards):
    job().wait_for(cards, 3, cards[:2])
    assert job().take(cards, 1) == []


def test_a_waiting_job_that_is_suspended_loses_its_turn(job, cards, monkeypatch):
    job().wait_for(cards, 4, ())
    later = time.time() + 11
    monkeypatch.setattr(time, "time", lambda: later)
    assert job().take(cards, 1) == cards[:1]


def test_a_device_with_two_names_is_taken_if_either_is(job, cards):
    both = cards[0] + cards[1]
    holder = job()
    assert holder.take([both], 1) == [both]
    assert job().take(cards[:2], 1) == []
    holder.close()
    assert job().take([cards[1]], 1) == [cards[1]]
    assert job().take([both], 1) == []
    assert job().take([cards[0]], 1) == [cards[0]]


def test_every_user_can_reach_a_new_lock_folder_whatever_the_umask(tmp_path):
    tmp_path.chmod(0o700)
    before = os.umask(0o077)
    try:
        claims.prepare_folder(f"{tmp_path}/a/b/c/")
    finally:
        os.umask(before)
    modes = [stat.S_IMODE((tmp_path / name).stat().st_mode) for name in (".", "a", "a/b", "a/b/c")]
    assert modes == [0o700, 0o755, 0o755, 0o1777]


def test_a_pid_of_another_container_is_not_taken_for_an_ancestor(monkeypatch):
    parent = Holder.this_process("sh")._replace(pid=str(os.getppid()))
    assert str(parent).endswith(OWN_JOB)
    monkeypatch.setattr(processes, "pid_namespace", lambda: "4026532999")
    assert not str(parent).endswith(OWN_JOB)
