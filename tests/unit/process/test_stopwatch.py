"""Which time counts towards a deadline. The clock and the kernel's words are scripted."""

from types import SimpleNamespace

import pytest

from preflight.process import stopwatch, threads
from preflight.process.threads import Thread


@pytest.mark.parametrize(
    ("states", "tick", "cpu_share", "counted", "stalled"),
    [
        ("S", 0.1, 0, 10, 0),
        ("D", 0.1, 0, 10, 0),
        ("", 0.1, 0, 10, 0),  # /proc does not show it
        ("R", 0.1, 1, 9.9, 0.1),  # a driver that spins while it waits
        ("RR", 0.1, 1, 9.9, 0.1),
        ("SR", 0.1, 0.005, 0.099, 9.901),  # starved
        ("T", 0.1, 0, 0, 10),
        ("S", 60, 0, 20, 0),  # the supervisor was stopped too, for 100 minutes in all
    ],
)
def test_a_hundred_ticks(monkeypatch, states, tick, cpu_share, counted, stalled):
    clock = SimpleNamespace(now=0, monotonic=lambda: clock.now)
    monkeypatch.setattr(stopwatch, "time", clock)
    monkeypatch.setattr(
        threads, "of", lambda _: [Thread(s, clock.now * cpu_share, False) for s in states]
    )
    watch = stopwatch.Stopwatch()
    for _ in range(100):
        clock.now += tick
        watch.advance(1)
    assert (watch.counted, watch.stalled) == pytest.approx((counted, stalled))
