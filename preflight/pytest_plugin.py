"""The pytest plug-in's options. pytest always imports this, so the rest waits to be asked."""

from __future__ import annotations

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("preflight", "a health gate for accelerators")
    switches = {
        "preflight": "Check the devices before the tests, and exit 70 plus its code if it fails.",
        "preflight_recheck": "Also probe again after a test fails with a device error.",
    }
    for name, about in switches.items():
        group.addoption(f"--{name.replace('_', '-')}", action="store_true", help=about)
        parser.addini(name, about, type="bool", default=False)
    group.addoption("--preflight-device", metavar="DEVICES", help="Check these; all by default.")
    parser.addini("preflight_device", "The devices to check; all by default.")
    about = "Other options of the check, one a line, as in: min_free = 20GiB"
    parser.addini("preflight_options", about, type="linelist")


def pytest_configure(config: pytest.Config) -> None:
    recheck = config.option.preflight_recheck or config.getini("preflight_recheck")
    asked = config.option.preflight or config.option.preflight_device or config.getini("preflight")
    if (asked or recheck) and not config.option.collectonly:
        from preflight.pytest_gate import Gate

        config.pluginmanager.register(Gate(config, recheck), "preflight-gate")
