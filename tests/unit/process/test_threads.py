"""Reading the kernel's word on a process."""

import os
import signal

import pytest

from preflight.process import threads
from preflight.process.threads import Thread
from tests.support import until


def test_the_states_of_a_real_process(holder):
    def is_in(state):
        return lambda: [thread.state for thread in threads.of(holder)] == [state]

    until(is_in("S"))
    os.kill(holder, signal.SIGSTOP)
    until(is_in("T"))
    assert not threads.of(holder)[0].is_dying
    os.kill(holder, signal.SIGKILL)
    until(is_in("Z"))
    assert threads.of(holder)[0].is_dying
    assert not threads.is_stuck(holder)
    assert sum(thread.cpu_seconds for thread in threads.of(os.getpid())) > 0


@pytest.mark.parametrize(
    ("states", "is_dying", "is_stuck"),
    [
        ("ZD", True, True),
        ("R", True, True),
        ("R", False, False),
        ("T", True, False),
        ("", True, False),
    ],
)
def test_only_a_thread_inside_the_kernel_is_stuck(monkeypatch, states, is_dying, is_stuck):
    monkeypatch.setattr(threads, "of", lambda _: [Thread(state, 0, is_dying) for state in states])
    assert threads.is_stuck(1) == is_stuck
