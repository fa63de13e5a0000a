"""The check `memory-repair`."""

import pytest

from preflight.backends.base.sensors import Repairs
from tests.fakes.readings import judge


@pytest.mark.parametrize(
    ("reading", "status", "cause"),
    [
        (Repairs("row", None), "pass", None),
        (Repairs("row", 511), "pass", None),
        (Repairs("page", 59), "pass", None),
        (Repairs("row", 512), "warn", "memory-fault"),
        (Repairs("page", 60), "warn", "memory-fault"),
        (Repairs("row", 0, pending=("row",)), "fail", "memory-fault"),
        (Repairs("row", None, failed=True), "fail", "memory-fault"),
    ],
)
def test_a_reading_gets_its_status(reading, status, cause):
    finding = judge("memory-repair", "repairs", reading)
    assert (finding.status, finding.cause) == (status, cause)
