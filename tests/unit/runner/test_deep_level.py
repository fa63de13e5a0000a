"""How the deep level divides its time."""

import pytest

from preflight.process.run_context import RunContext
from preflight.runner import plan
from preflight.runner.deep_level import Rounds


def schedule(monkeypatch, duration, probe_seconds):
    """Return each load as (seed, seconds), the number of rounds, and when it all ended."""
    now, loads = [0.0], []
    monkeypatch.setattr(Rounds, "_now", lambda _: now[0])
    options = plan.make_options({"level": "deep", "seed": 7, "duration": duration})
    deep = Rounds(RunContext(), options, "cuda:0", probe_seconds)

    def load():
        for each in deep.loads(lambda: True):
            loads.append((each.seed, each.duration))
            now[0] += each.duration

    load()
    for _ in deep.probes(lambda: True):
        now[0] += probe_seconds
        load()
    return loads, deep.number, now[0]


@pytest.mark.parametrize("duration", [0, 1, 61, 600, 86400])
@pytest.mark.parametrize("probe_seconds", [0, 0.1, 4, 200])
def test_the_load_fills_nearly_all_of_the_duration(monkeypatch, duration, probe_seconds):
    loads, _, end = schedule(monkeypatch, duration, probe_seconds)
    assert end == pytest.approx(duration)
    assert sum(seconds for _, seconds in loads) >= 0.98 * duration
    assert 0 <= max(seconds for _, seconds in loads) <= 65


def test_the_probes_come_again_and_twins_of_any_speed_get_the_same_seeds(monkeypatch):
    (fast, rounds, _), (slow, _, _) = (schedule(monkeypatch, 900, seconds) for seconds in (1, 4))
    assert rounds > 10
    assert [seed for seed, _ in fast[:10]] == [seed for seed, _ in slow[:10]]
    assert (fast[0][0], len({seed for seed, _ in fast})) == (7, len(fast))
