"""Working on several items at once."""

import threading
import time

import pytest

from preflight.process import run_context
from preflight.process.run_context import RunContext


def test_all_items_run_at_once_and_the_caller_takes_the_first():
    together = threading.Barrier(5, timeout=60)

    def work(item):
        together.wait()
        return item, threading.current_thread() is threading.main_thread()

    is_main = threading.current_thread() is threading.main_thread()
    assert RunContext().parallel_map(work, range(5)) == [(i, is_main and not i) for i in range(5)]


def test_with_no_threads_to_be_had_the_caller_does_everything(monkeypatch):
    def refuse(_):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threading.Thread, "start", refuse)
    assert RunContext().parallel_map(str, range(3)) == ["0", "1", "2"]


def test_an_exception_stops_the_others_and_reaches_the_caller():
    context = RunContext()
    with pytest.raises(ZeroDivisionError):
        context.parallel_map(lambda item: context.pause("", "", 3600 / item), [1, 0])


def test_turns_do_not_overlap():
    context, inside = RunContext(), []

    def work(item):
        with context.turn():
            inside.append(item)
            time.sleep(0.01)
            seen = list(inside)
            inside.remove(item)
        return seen

    assert context.parallel_map(work, range(4)) == [[0], [1], [2], [3]]


def test_a_turn_that_hangs_does_not_stop_the_others(monkeypatch):
    monkeypatch.setattr(run_context, "_MAX_TURN_SECONDS", 0.01)
    context, done = RunContext(), []
    with context.turn(), context.turn():
        done.append("second")
    assert done == ["second"]
