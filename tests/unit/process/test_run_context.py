"""Working on several items at once."""

import threading

import pytest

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
