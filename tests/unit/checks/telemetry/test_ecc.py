"""The check `ecc`."""

import pytest

from preflight.backends.base.sensors import Ecc
from preflight.core.errors import Unavailable
from tests.fakes.readings import judge


@pytest.mark.parametrize(
    ("reading", "status", "cause"),
    [
        (Ecc(True), "pass", None),
        (Ecc(True, lifetime_uncorrectable=9, correctable=20_000_000), "pass", None),
        (Ecc(True, correctable=20_000_001), "warn", "memory-fault"),
        (Ecc(True, uncorrectable=1), "fail", "memory-fault"),
        (Ecc(True, worn_out=True), "fail", "memory-fault"),
    ],
)
def test_a_reading_gets_its_status(reading, status, cause):
    finding = judge("ecc", "ecc", reading)
    assert (finding.status, finding.cause) == (status, cause)


def test_ecc_that_is_off_is_a_skip():
    with pytest.raises(Unavailable):
        judge("ecc", "ecc", Ecc(False))
