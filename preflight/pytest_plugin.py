"""The pytest plug-in's options. pytest always imports this, so it imports the rest lazily."""

from __future__ import annotations

import argparse
from collections.abc import Generator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from preflight.api import Devices
    from preflight.pytest_gate.gate import Gate

_GATE = "preflight-gate"
# With these options, pytest runs no test.
_ONLY_SHOWS = ("help", "version", "collectonly", "markers", "showfixtures", "setupplan")


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("preflight", "a health gate for accelerators")
    switches = {
        "preflight": "Check the devices before the tests. If the check does not pass, exit with "
        "71 (error), 73 (busy), 74 (environment) or 75 (faulty).",
        "preflight_recheck": "Also check the devices again after a test fails with a device error.",
    }
    for name, about in switches.items():
        group.addoption(f"--{name.replace('_', '-')}", action="store_true", help=about)
        parser.addini(name, about, type="bool", default=False)
    group.addoption(
        "--preflight-device", metavar="DEVICES", help="Check only these devices. Default: all."
    )
    parser.addini("preflight_device", "Check only these devices. Default: all.")
    about = (
        "Reserve N healthy devices for each xdist worker. Without xdist, reserve them for the "
        "pytest process."
    )
    group.addoption("--preflight-reserve", metavar="N", help=about)
    parser.addini("preflight_reserve", about)
    parser.addini("preflight_marker", "Check the devices only if a selected test has this marker.")
    about = "Set other options of preflight, one on each line, as in: min_free = 20GiB"
    parser.addini("preflight_options", about, type="linelist")
    group.addoption("--no-preflight", action="store_true", help="Turn the plug-in off.")


def _is_wanted(config: pytest.Config, flags: argparse.Namespace) -> bool:
    if flags.no_preflight or any(getattr(flags, name, False) for name in _ONLY_SHOWS):
        return False
    shared = ("preflight", "preflight_recheck", "preflight_reserve")
    has_flag = any(getattr(flags, name) for name in (*shared, "preflight_device"))
    return has_flag or any(map(config.getini, (*shared, "preflight_marker")))


def _register(config: pytest.Config, flags: argparse.Namespace) -> Gate:
    from preflight.pytest_gate.gate import Gate

    config.pluginmanager.register(gate := Gate(config, flags), _GATE)
    return gate


# As the outermost wrapper, this runs before pytest captures the output.
@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> Generator[None, object, None]:
    """Reserve now, since a conftest.py may start the driver, which reads its variable only once."""
    flags = early_config.known_args_namespace
    reserves = flags.preflight_reserve or early_config.getini("preflight_reserve")
    if reserves and _is_wanted(early_config, flags):
        _register(early_config, flags).reserve_early()
    yield


def pytest_configure(config: pytest.Config) -> None:
    if not config.pluginmanager.has_plugin(_GATE) and _is_wanted(config, config.option):
        _register(config, config.option)


@pytest.fixture(scope="session")
def preflight_devices(pytestconfig: pytest.Config) -> Devices:
    """The devices reserved for this process. Without a reservation, the checked devices."""
    gate: Gate | None = pytestconfig.pluginmanager.get_plugin(_GATE)
    if gate is None or gate.devices is None:
        fix = "turn the plug-in on, and give this test the marker in preflight_marker if one is set"
        pytest.fail(f"preflight has checked no device; {fix}", pytrace=False)
    if not gate.devices:
        pytest.fail("preflight has checked no device, since all of them are busy", pytrace=False)
    return gate.devices
