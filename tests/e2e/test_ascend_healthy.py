"""A healthy Ascend host gives no warning, with the current driver and with the older one."""

import pytest

DRIVERS = {"current": {}, "older": {"cann": "8.1", "old_dcmi": 1}}


@pytest.mark.thorough
@pytest.mark.parametrize("driver", DRIVERS)
def test_eight_npus_pass_strictly(machine, driver):
    run = machine.ascend(8, **DRIVERS[driver]).run("--device", "all", "--strict")
    assert (run.code, run.warnings) == (0, set()), run
    assert run.verdicts == {f"ascend:{index}": "healthy" for index in range(8)}
    assert "dcmi_get_device_component_static_version" not in machine.called()


def test_an_hccs_link_whose_state_is_not_reported_is_not_compared(machine):
    run = machine.ascend(2).set("ascend:1", old_dcmi=1).run("--only", "links", "--strict")
    assert run.code == 0, run
    assert run.check("links", "ascend:0")["metrics"]["links_up"] == 1
    assert "links_up" not in run.check("links", "ascend:1")["metrics"]
