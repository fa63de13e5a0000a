"""What a back end does not implement is unavailable, which is no internal error."""

import inspect

import pytest

from preflight.backends.base.copies import Copies
from preflight.backends.base.gemm import Products
from preflight.backends.base.installation import Installation
from preflight.backends.base.sensors import Sensors
from preflight.backends.base.units import Units
from preflight.core.errors import Unavailable

# For each base class, the methods whose default is a value.
HAVE_A_VALUE = {
    Sensors: {"labels"},
    Installation: {"device_nodes", "monitoring_damage", "logged_losses", "is_set_aside"},
    Copies: {"rated", "has_own_link", "start_timed", "timed"},
    Units: {"shared_bytes", "largest_sum"},
    Products: {"formats", "result_format", "transposed"},
}
METHODS = [
    pytest.param(base, name, id=f"{base.__name__}.{name}")
    for base, exceptions in HAVE_A_VALUE.items()
    for name, _ in inspect.getmembers(base, inspect.isfunction)
    if name not in exceptions
]


@pytest.mark.parametrize(("base", "name"), METHODS)
def test_a_missing_reading_is_unavailable(base, name):
    method = getattr(base(), name)
    arguments = [1 for _ in inspect.signature(method).parameters]
    with pytest.raises(Unavailable) as raised:
        method(*arguments)
    assert raised.value.cause is None  # so the check is skipped, with no warning


@pytest.mark.parametrize("base", HAVE_A_VALUE)
def test_every_declared_attribute_exists(base):
    declared = getattr(base, "__annotations__", {})
    assert [name for name in declared if not hasattr(base, name)] == []
