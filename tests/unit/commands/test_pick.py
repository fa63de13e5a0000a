"""Which devices `pick` chooses."""

import pytest

from preflight.backends.base.types import Identity
from preflight.commands import pick
from preflight.core.finding import failed, warned
from preflight.runner import plan
from tests.fakes.pool import FakePool

BAD, BUSY = failed("memory-fault", ""), failed("device-occupied", "")


@pytest.mark.parametrize(
    ("script", "given", "expected"),
    [
        ({}, {}, "0,1"),
        ({(0, "ecc"): BAD}, {}, "1,2"),
        ({(1, "ecc"): warned("degraded", "")}, {}, "0,2"),
        ({"lost-devices": failed("device-lost", "")}, {"expect": 3}, "0,1"),
        ({(0, "ecc"): BAD, (1, "ecc"): BAD}, {}, 5),
        ({"free-memory": BUSY}, {"on_busy": "skip"}, 3),
        ({"disk": failed("disk-full", "")}, {}, 4),
        ({}, {"expect": 4}, 4),
        ({(0, "identify"): Identity("no visibility variable can name it")}, {}, "1,2"),
        ({}, {"only": "workdir,disk"}, 4),
    ],
)
def test_two_of_three(monkeypatch, script, given, expected):
    pool = FakePool(script, cuda=3)
    monkeypatch.setattr(pick, "WorkerPool", lambda *_: pool)
    picked = pick.pick(2, plan.make_options({"device": "cuda", **given}), None, pool.context)
    assert (picked.exit_code or picked.variables["VISIBLE"]) == expected
