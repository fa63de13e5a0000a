"""A whole run over scripted workers: every check is reached, and green needs evidence."""

import inspect
import sys
from types import SimpleNamespace

import pytest

from preflight import checks
from preflight.backends.base.types import PresenceHints
from preflight.checks import CHECKS
from preflight.core.check_spec import CheckSpec
from preflight.core.errors import Unavailable, UsageError
from preflight.core.finding import failed, passed, warned
from preflight.core.vendors import FRAMEWORKS
from tests.fakes.pool import FakePool, checks_of, problems

ARGUMENTS = {
    "host": ["options"],
    "bus": ["installation", "status", "options"],
    "driver": ["installation", "status", "options"],
    "device": ["device", "options"],
    "framework": ["name", "backend", "identity", "options"],
    "group": ["group", "options"],
}
READINGS = [c.name for c in checks.CHECKS.values() if c.scope == "device" and not c.needs_context]


@pytest.mark.parametrize("name", checks.CHECKS)
def test_every_registered_check_is_reached_on_each_of_its_back_ends(name):
    check = checks.CHECKS[name]
    assert list(inspect.signature(checks.load(name)).parameters) == ARGUMENTS[check.scope]
    assert check.backends
    planted = failed("crash", "planted")
    for backend in check.backends:
        pool = FakePool({name: planted, "copy": planted}, **{backend: 2})
        report = pool.run(only=name, framework=FRAMEWORKS)
        assert problems(report if check.on_host else report.devices[0]) == {name: ("fail", "crash")}
        assert report.exit_code == 4


@pytest.mark.parametrize("scope", ["host", "device", "group"])
def test_a_new_check_with_no_column_runs(monkeypatch, scope):
    spec = CheckSpec("nic", "always fails", scope, "host", backends=("cuda",))
    monkeypatch.setitem(checks.CHECKS, "nic", spec)
    monkeypatch.setitem(checks.REGISTRY, "nic", spec)
    down = failed("link-fault", "down")
    module = SimpleNamespace(run=lambda group, options: dict.fromkeys(group.ids, down))
    monkeypatch.setitem(sys.modules, "preflight.checks.host.nic", module)
    report = FakePool({"nic": down}, cuda=2).run(only="nic")
    assert report.verdict == "faulty"
    assert "nic: link-fault" in str(report)


def test_a_group_check_that_forgets_a_device_is_an_error(monkeypatch):
    monkeypatch.setattr(
        "preflight.checks.interconnect.peer_copy.run", lambda *_: {"cuda:0": passed("")}
    )
    report = FakePool(cuda=2).run(only="peer-copy")
    assert [device.verdict for device in report.devices] == ["healthy", "error"]


def test_a_device_of_which_nothing_could_be_read_is_an_error():
    report = FakePool(dict.fromkeys(READINGS, Unavailable("no DCMI"))).run(level="passive")
    assert report.verdict == "error"
    assert problems(report.devices[0]) == {"evidence": ("error", "not-checked")}


def test_checks_of_the_host_alone_call_no_device_healthy():
    report = FakePool().run(only="workdir")
    assert report.ok
    assert report.devices[0].verdict != "healthy"
    assert "1 device passed" not in str(report).replace("of 1 device", "")


def test_a_check_that_has_to_run_fails_if_it_cannot():
    script = {"ecc": Unavailable("off"), "malloc": Unavailable("absent", "library-missing")}
    assert FakePool(script).run().ok
    assert problems(FakePool(script).run(only="ecc,init").devices[0]) == {
        "ecc": ("fail", "check-unavailable")
    }
    only_probe = FakePool(script).run(skip="init,rng-uniform,rng-normal,reduce")
    assert problems(only_probe.devices[0]) == {"malloc": ("fail", "library-missing")}
    assert FakePool(cpu=1).run(only="xid").verdict == "environment"


@pytest.mark.parametrize("name", ["shm", "thermal"])
def test_a_warning_counts_only_under_strict(name):
    script = {name: warned("degraded", "")}
    assert FakePool(script).run().ok
    assert FakePool(script).run(strict=True).verdict == "environment"


def test_a_report_has_each_devices_key_and_labels():
    pool = FakePool()
    [device] = pool.run().devices
    assert (device.key, device.serial) == (f"{pool.name}/0", "123")
    assert list(checks_of(device))[:3] == ["init", "free-memory", "malloc"]


def test_a_device_that_was_skipped_as_busy_needs_no_evidence():
    script = {**dict.fromkeys(READINGS, Unavailable("no DCMI")), "in_use": None}
    assert FakePool(script).run(on_busy="skip").ok


def test_settings_and_a_clean_log_alone_are_no_evidence():
    readings = (name for name, check in CHECKS.items() if check.folder == "telemetry")
    script = {name: Unavailable("no NVML") for name in readings if name not in ("modes", "xid")}
    assert FakePool(script).run(level="passive").exit_code == 1
    assert FakePool(script).run(only="xid").devices[0].verdict == "healthy"
    assert "health; no NVML" in " ".join(str(FakePool(script).run()).split())


def test_a_heading_in_only_fails_if_none_of_its_checks_can_run():
    script = {"rng-uniform": Unavailable("no cuRAND")}
    assert FakePool(script).run(only="init,rng").ok
    assert FakePool({**script, "rng-normal": Unavailable("")}).run(only="init,rng").exit_code == 4


@pytest.mark.parametrize(
    ("rank", "variables", "is_suspect"),
    [
        ("1", {}, True),
        ("1", {"NVIDIA_VISIBLE_DEVICES": "all"}, True),
        ("1", {"CUDA_VISIBLE_DEVICES": "1"}, False),
        ("1", {"CUDA_VISIBLE_DEVICES": "0,1", "NVIDIA_VISIBLE_DEVICES": "void"}, True),
        ("0", {}, False),
    ],
)
def test_a_rank_beyond_the_only_device_warns_and_looks_for_lost_devices(
    monkeypatch, rank, variables, is_suspect
):
    monkeypatch.setenv("LOCAL_RANK", rank)
    pool = FakePool({"hints": PresenceHints([], False, variables, False, False)})
    report = pool.run(device="cuda:local")
    assert problems(report) == ({"device-count": ("warn", "no-device")} if is_suspect else {})
    assert pool.statuses["cuda"].wants_all == is_suspect


def test_the_hosts_name_can_be_set():
    assert FakePool().run(host_name="gpu01").host == "gpu01"
    with pytest.raises(UsageError, match="--host-name"):
        FakePool().run(host_name="two words")
