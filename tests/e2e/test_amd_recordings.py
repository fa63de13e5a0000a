"""Real AMD hosts, from their own sysfs files. None has a known fault, so none may get a warning."""

from collections import Counter

import pytest

from tests.recordings import amd_sysfs

# name: (the partitions of each card, the cards that xGMI joins to each)
TOPOLOGIES = {
    "mi210-x8": ([1] * 8, 3),
    "mi300x-cpx": ([8] * 7 + [7], 7),  # the kernel had only 63 render nodes left
    "mi308x-cpx": ([4] * 8, 7),
}


def passes(machine, *arguments):
    run = machine.run(*arguments, "--strict")
    assert (run.code, run.warnings) == (0, set()), run
    return run


@pytest.mark.parametrize("level", ["passive", pytest.param("quick", marks=pytest.mark.thorough)])
@pytest.mark.parametrize("name", TOPOLOGIES)
def test_devices_partitions_and_links(machine, name, level):
    partitions, linked = TOPOLOGIES[name]
    run = passes(amd_sysfs.replay(machine, name), "--level", level, "--skip", "fused-reduce")
    devices = run.report["devices"]
    assert sorted(Counter(device["pci"] for device in devices).values()) == sorted(partitions)
    assert len({device["uuid"] for device in devices}) == sum(partitions)
    for device in run.verdicts:
        assert run.check("links", device)["data"]["up"] == linked
        assert run.check("modes", device)["data"]["is_partition"] == (partitions[0] > 1)


def test_an_old_driver_that_names_no_chip(machine):
    """The second node of this recording is a copy of the first, with another unique id."""
    run = passes(amd_sysfs.replay(machine, "mi25-x2"))
    assert len({device["uuid"] for device in run.report["devices"]}) == 2
    assert run.check("links", "amd:0")["summary"] == "it has no xGMI link"


@pytest.mark.parametrize(
    ("name", "celsius", "limit", "free"),
    [
        ("rx7900xtx", 61, 110, None),
        ("rx9070xt", 45, 110, None),
        ("vega56", 38, 105, True),
    ],
)
def test_a_desktop_card(machine, name, celsius, limit, free):
    run = passes(amd_sysfs.replay(machine, name))
    thermal = run.check("thermal", "amd:0")["data"]
    assert (thermal["celsius"], thermal["limit"]) == (celsius, limit)
    source = run.check("free-memory", "amd:0")["data"]["source"]
    assert source == ("the amdgpu driver" if free else "HIP")


def test_a_desktops_own_memory_is_no_other_job(machine):
    run = passes(amd_sysfs.replay(machine, "vega-with-display"))
    assert run.check("free-memory", "amd:0")["metrics"]["free_bytes"] == 8573157376 - 1490378752
    assert run.check("pcie", "amd:0")["summary"] == "x16 of x16, generation 3 of 3"
    assert run.check("pcie-errors", "amd:0")["status"] == "pass"


def test_four_mi300x_in_a_virtual_machine(machine):
    run = passes(amd_sysfs.replay(machine, "mi300x-x4", "MI300X"), "--level", "passive")
    assert [run.check("thermal", each)["data"]["celsius"] for each in run.verdicts] == [
        35,
        37,
        34,
        39,
    ]


@pytest.mark.parametrize("name", ["phoenix", "strix-point"])
def test_integrated_graphics_are_checked_only_by_name(machine, name):
    amd_sysfs.replay(machine, name)
    assert passes(machine, "--device", "auto", "--only", "init").verdicts == {"cpu:0": "healthy"}
    assert "hipInit" not in machine.called()
    assert passes(machine, "--device", "amd").verdicts == {"amd:0": "healthy"}
