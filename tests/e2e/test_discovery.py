"""Which devices a run selects, and what it says when there are none."""

import json

import pytest

from tests.fakes.build import VENDOR
from tests.fakes.machine import GIB
from tests.support import need

pytestmark = pytest.mark.thorough

INIT = ("--only", "init")


def test_no_accelerator_says_what_was_looked_for(bare):
    run = bare.run()
    assert (run.code, run.failures) == (4, {("host", "device-count", "no-device")})
    for words in ("libcuda.so.1", "libascendcl.so", "LD_LIBRARY_PATH", "--device cpu"):
        assert words in run.words


def test_auto_checks_the_cpu_and_says_so(bare):
    run = bare.run("-d", "auto", env={"NVIDIA_VISIBLE_DEVICES": "all", "CUDA_VISIBLE_DEVICES": ""})
    assert (run.code, run.verdicts) == (0, {"cpu:0": "healthy"})
    assert "no sign of an accelerator" in run.words


@pytest.mark.parametrize("sign", ["node", "driver", "variable"])
def test_auto_does_not_fall_back_past_a_sign(bare, sign):
    if sign == "node":
        bare.file("/dev/nvidia0")
    if sign == "driver":
        bare.nvidia(0)
    run = bare.run("-d", "auto", env={"CUDA_VISIBLE_DEVICES": "0"} if sign == "variable" else {})
    assert (run.code, run.verdicts) == (4, {})


@pytest.mark.parametrize(
    ("add_gpu", "is_compute_gpu"),
    [
        (lambda machine: machine.pci_function("0000:05:00.0", "0x1002", "0x120000"), True),
        (lambda machine: machine.file("/dev/kfd"), True),
        (lambda machine: machine.pci_function("0000:29:00.0", "0x8086", "0x038000", "i915"), True),
        (lambda machine: machine.amd(1, "780M"), False),
        (lambda machine: machine.pci_function("0000:00:02.0", "0x8086", "0x030000", "i915"), False),
    ],
    ids=["MI300 with no driver", "unknown AMD", "Intel Max", "Radeon 780M", "Intel UHD"],
)
def test_auto_warns_of_a_compute_gpu_that_it_cannot_check(bare, add_gpu, is_compute_gpu):
    add_gpu(bare)
    run = bare.run("-d", "auto", *INIT, env={"OCL_ICD_VENDORS": "/var/empty"})
    assert run.code == 0
    expected = {("host", "discover-opencl", "library-missing")} if is_compute_gpu else set()
    assert run.warnings == expected


@pytest.mark.parametrize(("working", "idle"), [("cuda", "ascend"), ("ascend", "cuda")])
def test_another_vendors_idle_libraries_are_no_fault(machine, working, idle):
    run = machine.add(working).add(idle, 0).run(*INIT, "--strict")
    assert (run.code, run.verdicts) == (0, {f"{working}:0": "healthy"})
    assert machine.run("-d", f"{working},{idle}", *INIT).code == 4


def test_another_vendors_broken_hardware_is_a_fault(machine):
    run = machine.ascend().nvidia(on={"cuInit": "error 803"}).run(*INIT)
    assert (run.code, run.failures) == (4, {("host", "discover-cuda", "driver-mismatch")})
    assert run.verdicts == {"ascend:0": "healthy"}


@pytest.mark.parametrize(
    ("selector", "chosen"),
    [
        ("all", "cuda:0 cuda:1 ascend:0 ascend:1 ascend:2 ascend:3"),
        ("CUDA:1", "cuda:1"),
        ("gpu", "cuda:0 cuda:1"),
        ("npu:1, 3", "ascend:1 ascend:3"),
        ("cuda:0,ascend:1-2,cpu", "cuda:0 ascend:1 ascend:2 cpu:0"),
    ],
)
def test_only_selected_devices_are_touched(machine, selector, chosen):
    run = machine.nvidia(2).ascend(4).run("-d", selector, *INIT)
    assert list(run.verdicts) == chosen.split()
    opened = {c.card for c in machine.calls() if c.name.endswith(("CtxRetain", "SetDevice"))}
    assert opened == set(chosen.split()) - {"cpu:0"}


def test_bare_indices_need_a_single_vendor(machine):
    assert list(machine.nvidia(4).run("-d", "1-2", *INIT).verdicts) == ["cuda:1", "cuda:2"]
    run = machine.ascend().run("-d", "0")
    assert (run.code, run.out) == (2, "")
    assert "write cuda:0 or ascend:0" in run.err


def test_a_uuid_selects_its_device(machine):
    uuid = machine.nvidia(3).get("cuda:2", "uuid")
    for typed in (uuid, f"GPU-{uuid}", f"GPU-{uuid[:8].upper()}"):
        assert list(machine.run("-d", typed, *INIT).verdicts) == ["cuda:2"]


@pytest.mark.parametrize("arguments", [("-d", "cuda:1,2"), ("-d", "cuda", "--expect", "3")])
def test_a_missing_device_fails_the_run(machine, arguments):
    run = machine.nvidia(2).run(*arguments, *INIT)
    assert (run.code, run.failures) == (4, {("host", "device-count", "no-device")})
    assert run.verdicts["cuda:1"] == "healthy"


@pytest.mark.parametrize(
    ("vendor", "setup", "variable", "value"),
    [
        ("cuda", {}, "CUDA_VISIBLE_DEVICES", "1,3"),
        ("ascend", {"cann": "8.1"}, "ASCEND_RT_VISIBLE_DEVICES", "1,3"),
        ("ascend", {"cann": "8.5"}, "ASCEND_RT_VISIBLE_DEVICES", "1,3,9"),
    ],
)
def test_telemetry_follows_the_jobs_own_indices(machine, vendor, setup, variable, value):
    machine.add(vendor, 4, total=32 * GIB, **setup).set(f"{vendor}:3", hidden=25 * GIB)
    run = machine.run("-d", vendor, "--only", "init,free-memory", env={variable: value})
    assert run.verdicts == {f"{vendor}:0": "healthy", f"{vendor}:1": "busy"}
    assert run.device(f"{vendor}:1")["pci"] == machine.get(f"{vendor}:3", "pci")
    assert machine.called(f"{vendor}:0") == machine.called(f"{vendor}:2") == set()


def test_a_variable_that_hides_everything_is_shown(machine):
    run = machine.nvidia(2).run(env={"CUDA_VISIBLE_DEVICES": "-1"})
    assert (run.code, run.verdicts) == (4, {})
    assert "CUDA_VISIBLE_DEVICES='-1'" in run.words


def test_an_index_that_is_too_high_is_called_that(machine):
    run = machine.nvidia().run(env={"CUDA_VISIBLE_DEVICES": "1"})
    check = run.check("visibility")
    assert check["summary"].startswith(
        "CUDA_VISIBLE_DEVICES is '1', but there is no device 1 here;"
    )
    assert "Indices start at 0" in check["fix"]


@pytest.mark.parametrize(
    ("settings", "env"), [({"on": {"cuInit": "error 803"}}, {}), ({}, {"SLURM_JOB_ID": "7"})]
)
def test_one_vendors_failure_says_nothing_of_an_absent_one(machine, settings, env):
    machine.file("/etc/slurm/slurm.conf", "NodeName=gpu07 Gres=gpu:1")
    run = machine.nvidia(**settings).run(*INIT, env={"SLURMD_NODENAME": "gpu07", **env})
    assert (run.code, "ascend" in run.out) == (4, False), run
    assert run.check("discover-ascend")["status"] == "skip"


def test_a_missing_nvml_is_named_without_verbose(machine):
    run = machine.nvidia(nvml=None).run("--level", "quick", "--skip", "rng,reduce")
    assert "health; nvmlInit returned 12 (NVML_ERROR_LIBRARY_NOT_FOUND)." in run.words


@pytest.mark.parametrize("driver", [None, "devlib"])
def test_cann_without_a_real_driver(machine, driver):
    run = machine.ascend(driver=driver).run("-d", "ascend")
    assert (run.code, {cause for *_, cause in run.failures}) == (4, {"driver-missing"})
    assert run.check("discover-ascend")["status"] == "fail"


@pytest.mark.parametrize("cann", ["8.1", "8.5"])
def test_cann_is_found_though_its_environment_was_not_sourced(machine, cann):
    run = machine.ascend(cann=cann, sourced=False).run("-d", "ascend", *INIT)
    assert (run.code, run.warnings) == (0, {("host", "discover-ascend", "library-missing")})
    assert "set_env.sh" in run.words


def test_a_missing_operator_library_is_named(machine):
    (machine.ascend().cann / "lib64/libopapi_math.so").unlink()
    run = machine.run("-d", "ascend", *INIT)
    assert run.failures == {("ascend:0", "init", "library-missing")}
    assert "operator package" in run.words


@pytest.mark.parametrize("release", ["r470", "r535", "r595"])
def test_a_real_driver_with_no_gpu(bare, release):
    need(VENDOR / release)
    bare.path.append(VENDOR / release)
    run = bare.run()
    why = ("host", "driver-version", "driver-missing")
    assert (run.code, run.failures) == (4, {("host", "discover-cuda", "no-device"), why})
    assert "cuInit returned 100 (CUDA_ERROR_NO_DEVICE): no CUDA-capable device" in run.words
    assert run.check("discover-cuda")["data"]["library"] == f"{VENDOR / release}/libcuda.so.1"


def test_list_probes_nothing(machine):
    machine.nvidia(2).ascend()
    run = machine.command("list", "--skip", "malloc")
    assert run.code == 0
    assert all(word in run.out for word in ("cuda:1", "ascend:0", "fused-reduce"))
    assert "malloc" not in run.out
    listed = json.loads(machine.command("list", "-d", "cuda:1", "--format", "json").out)
    assert [device["uuid"] for device in listed["devices"]] == [
        "GPU-" + machine.get("cuda:1", "uuid")
    ]
    assert not {"cuDevicePrimaryCtxRetain", "aclrtSetDevice"} & machine.called()
    assert machine.command("list", "-d", "cuda:7").code == 4
