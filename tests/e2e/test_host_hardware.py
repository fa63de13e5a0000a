"""RDMA ports, PCIe and memory errors, and mounts, through the files that Linux has for them."""

import json
import shlex

import pytest

from tests.support import CONTEXT, until

pytestmark = pytest.mark.thorough


def add_errors(machine, address, corrected=0, unsupported=0, fatal=0):
    """Count errors on the bridge above a device."""
    bridge = "/sys/bus/pci/bridge"
    for folder in (bridge, f"{bridge}/card"):
        machine.file(f"{folder}/vendor", "0x1000\n")
    machine.link(f"/sys/bus/pci/devices/{address}", "../bridge/card")
    machine.file(f"{bridge}/uevent", "DRIVER=pcieport\nPCI_SLOT_NAME=0000:17:00.0\n")
    machine.file(
        f"{bridge}/aer_dev_correctable", f"BadTLP {corrected}\nTOTAL_ERR_COR {corrected}\n"
    )
    nonfatal = f"UnsupReq {unsupported}\nTOTAL_ERR_NONFATAL {unsupported}\n"
    machine.file(f"{bridge}/aer_dev_nonfatal", nonfatal)
    machine.file(f"{bridge}/aer_dev_fatal", f"DLP {fatal}\nTOTAL_ERR_FATAL {fatal}\n")


def during_the_probes(machine, vendor, only, change):
    """Return the checks of a run in which the host changes while a context is being made."""
    machine.set(vendor, on={CONTEXT[vendor]: "wait"})
    with machine.start("--only", f"init,{only}", "--format", "json") as process:
        until(lambda: CONTEXT[vendor] in machine.called())
        # The host's checks have a worker of their own. When it has ended, the supervisor, the
        # fork server and the device's worker are left.
        until(lambda: len(machine.survivors()) == 3)
        change()
        machine.resume()
        report = json.loads(process.communicate()[0])
    checks = (*report["checks"], *report["devices"][0]["checks"])
    return next(check for check in checks if check["name"] == only)


def test_a_dead_port_warns_and_fails_a_stated_need(machine):
    for index in range(3):
        machine.rdma_card(index, "1: DOWN" if index == 1 else "4: ACTIVE")
    run = machine.run("-d", "cpu", "--only", "rdma")
    assert (run.code, run.warnings) == (0, {("host", "rdma", "network-port")})
    run = machine.run("-d", "cpu", "--only", "rdma", "--min-ports", "3")
    assert run.code == 4
    assert "2 active ports of the 3 needed: mlx5_1:1 is DOWN" in run.words


def test_a_link_that_goes_down_and_comes_back_during_the_run_warns(machine):
    machine.nvidia().rdma_card(0, link_downed="7")
    check = during_the_probes(
        machine, "cuda", "rdma", lambda: machine.rdma_card(0, link_downed="8")
    )
    assert check["status"] == "warn"
    assert "during the run: rdma mlx5_0:1 link_downed grew from 7 to 8" in check["summary"]


def test_a_counter_that_grows_is_reported_beside_an_earlier_warning(machine):
    for index in range(3):
        machine.rdma_card(index, "1: DOWN" if index == 1 else "4: ACTIVE", link_downed="7")
    check = during_the_probes(
        machine.nvidia(), "cuda", "rdma", lambda: machine.rdma_card(0, link_downed="8")
    )
    assert check["summary"].count("mlx5_1:1 is DOWN") == 1
    assert "during the run: rdma mlx5_0:1 link_downed grew from 7 to 8" in check["summary"]


def test_the_history_sees_a_ports_counter_grow(machine):
    seen = []
    for link_downed in ("7", "7", "9", "9", "N/A (no PMA)", "0"):
        machine.rdma_card(0, link_downed=link_downed)
        seen.append(len(machine.run("-d", "cpu", "--only", "rdma", "--history", "h.db").warnings))
    assert seen == [0, 0, 1, 0, 0, 0]


@pytest.mark.parametrize(
    ("vendor", "errors", "words"),
    [
        ("cuda", {"corrected": 9040, "unsupported": 5, "fatal": 1}, None),
        ("cuda", {"corrected": 9100, "fatal": 1}, "100 corrected errors at 0000:17:00.0"),
        ("ascend", {"corrected": 9000, "fatal": 2}, "1 uncorrected error at 0000:17:00.0"),
    ],
)
def test_pcie_errors_count_only_as_they_grow(machine, vendor, errors, words):
    address = machine.add(vendor).get(f"{vendor}:0", "pci")
    add_errors(machine, address, corrected=9000, fatal=1)
    check = during_the_probes(
        machine, vendor, "pcie-errors", lambda: add_errors(machine, address, **errors)
    )
    assert check["status"] == ("warn" if words else "pass")
    assert (words or "since the host started") in check["summary"]


def test_a_bad_memory_module_is_named(machine):
    controller = "/sys/devices/system/edac/mc/mc1"
    machine.file(f"{controller}/ue_count", "0\n")
    assert machine.run("-d", "cpu", "--only", "dimms", "--strict").code == 0
    files = {"ue_count": "2", "dimm3/dimm_ue_count": "2", "dimm3/dimm_label": "CPU1_DIMM_B2"}
    for name, content in files.items():
        machine.file(f"{controller}/{name}", f"{content}\n")
    run = machine.run("-d", "cpu", "--only", "dimms")
    assert (run.code, run.warnings) == (0, {("host", "dimms", "degraded")})
    assert "2 uncorrected memory errors since the host started, in CPU1_DIMM_B2" in run.words


def test_a_missing_folder_fails_and_its_name_stays_whole(machine):
    (machine.cwd / "data, 2026").mkdir()
    arguments = ("-d", "cpu", "--only", "paths", "--path", "data, 2026")
    assert machine.run(*arguments).code == 0
    run = machine.run(*arguments, "--path=-gone")
    assert (run.code, run.failures) == (4, {("host", "paths", "path-unavailable")})
    assert {"--path=data, 2026", "--path=-gone"} < set(shlex.split(run.report["replay"]))


def test_every_dead_mount_is_named_and_the_devices_still_report(machine):
    for name in ("dead1", "dead2", "alive"):
        (machine.cwd / name).mkdir()
    paths = ("--path", "dead1", "--path", "alive", "--path", "dead2")
    run = machine.run("-d", "cpu", *paths, env={"STANDIN_DEAD_MOUNT": "dead"})
    assert (run.code, run.verdicts) == (4, {"cpu:0": "healthy"})
    late = "did not respond within 20 s"
    assert run.check("paths")["summary"] == f"dead1 {late}; dead2 {late}"


def test_the_history_warns_while_ports_stay_down_even_if_all_are(machine):
    def run(*states):
        for index, state in enumerate(states):
            machine.rdma_card(index, state, link_downed=str(int("DOWN" in state)))
        return machine.run("-d", "cpu", "--only", "rdma", "--history", "h.db", "--strict")

    up, down = "4: ACTIVE", "1: DOWN"
    assert run(up, up).code == 0
    assert "mlx5_1:1 link_downed grew from 0 to 1" in run(up, down).words
    still_down = run(up, down)
    assert still_down.warnings == {("host", "history-links", "network-port")}
    assert still_down.check("history-links")["fix"].endswith("preflight history h.db --clear host")
    assert run(down, down).code == 4
    assert run(up, up).code == 0
