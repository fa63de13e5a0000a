"""How ROCm is set up on a host, and which AMD GPUs a run selects."""

import shutil

import pytest

from tests.fakes import amdgpu
from tests.fakes.build import HERE
from tests.support import AS_A_USER

INIT = ("--only", "init")
PASSIVE = ("--level", "passive")
NO_OPENCL = {"OCL_ICD_VENDORS": "/var/empty"}
ROCR, HIP, CUDA = "ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"


def on_host(machine, run):
    """Return the host's index of each device of a report."""
    indices = {machine.get(f"amd:{i}", "pci"): i for i in range(int(machine.get("amd", "count")))}
    return [indices[device["pci"]] for device in run.report["devices"]]


@pytest.mark.parametrize(
    ("env", "seen", "words"),
    [
        ({ROCR: "3,1"}, [3, 1], None),
        ({CUDA: "2"}, [2], None),
        ({HIP: "1", CUDA: "2"}, [1], None),
        ({ROCR: "2,3", HIP: "1"}, [3], None),
        ({ROCR: "2,3", HIP: "2,3"}, [], f"count only the devices that {ROCR}='2,3' makes visible"),
        ({ROCR: "1,7", HIP: "0"}, [1], "there is no device 7 here"),
        ({HIP: "0, 1"}, [0], "it stops at ' 1'"),
        ({HIP: "1,1,2"}, [1, 2], "it ignores the second 1"),
        ({ROCR: "1,1,2"}, [1], "it stops at the second 1"),
        ({"HIP_VISIBLE_DEVICE": "1"}, [0, 1, 2, 3], f"Rename it to {HIP}"),
        ({HIP: ""}, [], f"{HIP}='' hides every AMD GPU"),
        ({CUDA: "NoDevFiles"}, [], "hides every AMD GPU"),
    ],
)
def test_the_layers_of_visibility_variables(bare, env, seen, words):
    run = bare.amd(4).run(*PASSIVE, env=env)
    assert (run.code, on_host(bare, run)) == (0 if seen else 4, seen), run
    assert words in run.words if words else not run.warnings


def test_a_uuid_selects_a_gpu(machine):
    uuid = "GPU-" + machine.amd(3).get("amd:2", "unique_id")
    assert on_host(machine, machine.run(*PASSIVE, "--strict", env={ROCR: uuid})) == [2]
    assert on_host(machine, machine.run(*PASSIVE, "--device", uuid)) == [2]


def test_partitions_keep_their_identity_under_a_variable(machine):
    whole = machine.amd(1, partitions=4).run(*PASSIVE).report["devices"]
    [one] = machine.run(*PASSIVE, env={ROCR: "1,3", HIP: "1"}).report["devices"]
    assert one["uuid"] == whole[3]["uuid"]


@pytest.mark.parametrize(
    ("env", "expected"),
    [
        ({}, f"{HIP}=1,2"),
        ({ROCR: "2,0,1"}, f"{HIP}=0,2"),
        ({CUDA: "0,2,1"}, f"{HIP}=2,1 {CUDA}=2,1"),
        ({HIP: "0,1,2", CUDA: "5"}, f"{HIP}=1,2"),
    ],
)
def test_pick_leaves_out_the_faulty_gpu(machine, env, expected):
    machine.amd(3).set("amd:0", wrong="pf_add")
    run = machine.command("pick", 2, *INIT, env=env)
    assert (run.code, run.words.replace("export ", "")) == (0, expected), run


def test_run_gives_the_job_a_healthy_gpu(machine):
    machine.amd(2).set("amd:0", wrong="pf_add")
    run = machine.command("run", "--count", 1, *INIT, "--", "printenv", HIP)
    assert (run.code, run.out) == (0, "1\n"), run


@pytest.mark.thorough
def test_compare_names_the_gpu_on_which_a_command_fails(machine):
    run = machine.amd(3).run("compare", *INIT, "--", "sh", "-c", f'test "${HIP}" != 1')
    assert run.verdicts == {"amd:0": "healthy", "amd:1": "faulty", "amd:2": "healthy"}, run


@pytest.mark.parametrize(
    ("env", "seen"), [({"LOCAL_RANK": "2"}, 2), ({"LOCAL_RANK": "2", ROCR: "1,3", HIP: "1"}, 3)]
)
def test_local_is_the_ranks_own_gpu(machine, env, seen):
    run = machine.amd(4).run("--device", "local", *INIT, "--strict", env=env)
    assert (run.code, on_host(machine, run)) == (0, [seen]), run


def test_the_history_follows_a_card_to_another_index(machine):
    history = ("--history", machine.folder / "history.db")
    assert machine.amd(3).set("amd:2", wrong="pf_add").run(*INIT, *history).code == 5
    assert machine.run(*PASSIVE, *history, env={HIP: "2,0"}).verdicts == {
        "amd:0": "faulty",
        "amd:1": "healthy",
    }


@pytest.mark.parametrize(("fault", "code"), [("hip build", 0), ("", 4)])
def test_torch_has_to_be_the_build_for_rocm(machine, fault, code):
    env = {"PYTHONPATH": str(HERE / "frameworks"), "TORCH_FAULT": fault, HIP: "1,3"}
    run = machine.amd(4).run("--framework", "torch", "--only", "torch", env=env)
    assert run.code == code, run
    if code:
        assert "Install PyTorch's build for ROCm" in run.words
    else:
        assert sorted((machine.folder / "torch-saw").read_text().split()) == ["1", "3"]


@pytest.mark.parametrize(
    ("variable", "place"),
    [
        ("PYTHONPATH", "torch/lib"),
        ("PYTHONPATH", "_rocm_sdk_core/lib"),
        ("VIRTUAL_ENV", "lib/python3.12/site-packages/torch/lib"),
        ("ROCM_PATH", "lib"),
    ],
)
def test_the_runtime_is_found_as_the_job_would_find_it(machine, variable, place):
    folder = machine.folder / "software" / place
    folder.mkdir(parents=True)
    for name in ("libamdhip64.so", "libhiprtc.so"):
        version = "" if "torch" in place else ".7"
        shutil.copy(machine.libraries / f"rocm/{name}.6", folder / f"{name}{version}")
    run = machine.amd(rocm=False).run(*INIT, env={variable: str(machine.folder / "software")})
    assert run.code == 0, run
    assert run.check("discover-amd")["data"]["library"].startswith(str(folder))


@pytest.mark.parametrize(("node", "code", "devices"), [("kfd", 4, 0), ("dri/renderD129", 0, 1)])
def test_a_node_that_this_user_cannot_open(machine, node, code, devices):
    machine.amd(2).file(f"/dev/{node}").chmod(0)
    run = machine.run(*PASSIVE, through=AS_A_USER)
    assert (run.code, len(run.verdicts)) == (code, devices), run
    assert ("host", "device-nodes", "no-permission") in run.failures | run.warnings
    assert f"cannot open /dev/{node}" in run.words
    assert run.check("lost-devices")["status"] in ("pass", "skip")


@pytest.mark.parametrize("missing", [("kfd",), ("dri/*",), ("kfd", "dri/*")])
def test_a_container_without_both_nodes_is_a_cpu_host(bare, missing):
    bare.amd(2).in_container()
    for pattern in missing:
        bare.remove(f"/dev/{pattern}")
    assert bare.run("--device", "auto", *INIT, "--strict").verdicts == {"cpu:0": "healthy"}
    run = bare.run(*INIT)
    assert (run.code, "there is no /dev/kfd" in run.words) == (4, "kfd" in missing), run
    assert "hipInit" not in bare.called()


def test_a_container_with_some_of_the_gpus_misses_none(machine):
    machine.amd(4).in_container().remove("/dev/dri/renderD12[89]")
    run = machine.run(*PASSIVE, "--strict")
    assert (run.code, on_host(machine, run)) == (0, [2, 3]), run


def test_a_kernel_module_that_is_not_loaded(bare):
    bare.pci_function("0000:05:00.0", "0x1002", "0x120000", model="0x74a1")
    run = bare.run()
    assert (run.code, run.failures) == (4, {("host", "pci-driver", "driver-missing")})


@pytest.mark.parametrize("how", ["not in KFD", "not in HIP", "no driver"])
def test_a_gpu_that_is_on_the_bus_but_is_not_offered(machine, how):
    address = machine.amd(1, "780M").amd(3, "MI210").set("amd:3", unlisted=1).get("amd:3", "pci")
    if how != "not in HIP":
        shutil.rmtree(machine.folder / f"root{amdgpu.NODES}/4")
    if how == "no driver":
        machine.remove(f"/sys/bus/pci/devices/{address}/driver")
    run = machine.run(*PASSIVE)
    assert (run.code, run.failures) == (5, {("host", "lost-devices", "device-lost")}), run
    assert f"the device at {address} is missing" in run.words


@pytest.mark.parametrize(
    ("model", "version", "code", "words"),
    [
        ("6700XT", "10.3.0", 0, "makes this gfx1031 run the code of a gfx1030"),
        ("7900XTX", "11.0.0", 0, "its compute mode is shared"),
        ("7900XTX", "10.3.0", 4, "which has another instruction set"),
        ("MI300X", "9.0.10", 4, "which has another instruction set"),
        ("MI300X", "gfx942", 4, "is not a version such as 11.0.0"),
    ],
)
def test_the_override_of_the_chip(machine, model, version, code, words):
    run = machine.amd(1, model).run("--strict", "-v", env={"HSA_OVERRIDE_GFX_VERSION": version})
    assert (run.code, words in run.words) == (code, True), run
    assert ("hipModuleLaunchKernel" in machine.called()) == (code == 0)


@pytest.mark.parametrize(("count", "verdict"), [(1, "error"), (2, "faulty")])
def test_with_an_override_only_a_healthy_peer_proves_a_fault(machine, count, verdict):
    machine.amd(count, "6700XT").set("amd:0", wrong="pf_add")
    run = machine.run(*INIT, env={"HSA_OVERRIDE_GFX_VERSION": "10.3.0"})
    assert run.verdicts["amd:0"] == verdict, run


@pytest.mark.parametrize("device", ["all", "auto"])
@pytest.mark.parametrize(
    ("count", "model", "rocm", "has_note"),
    [
        (1, "780M", True, False),
        (0, "MI300X", True, False),
        (1, "7900XTX", False, True),
        (2, "MI210", False, True),
    ],
)
def test_another_vendors_run_still_passes(machine, vendor, device, count, model, rocm, has_note):
    machine.add(vendor).amd(count, model, rocm=rocm)
    run = machine.run("--device", device, "--strict", *PASSIVE, env=NO_OPENCL)
    assert (run.code, run.verdicts) == (0, {f"{vendor}:0": "healthy"}), run
    assert ("AMD GPUs are not checked: no libamdhip64" in run.words) == has_note
    assert "hipInit" not in machine.called()


def test_a_host_without_the_node_starts_no_worker_for_amd(machine):
    run = machine.nvidia().run(*INIT, "--debug")
    assert ("ascend: " in run.err, "amd: " in run.err) == (True, False)


@pytest.mark.parametrize(
    ("arguments", "env", "devices"),
    [
        ((), {}, "cuda:0 cuda:1 amd:0 amd:1 amd:2"),
        (("-d", "1"), {}, "cuda:1"),
        (("-d", "local"), {"LOCAL_RANK": "1"}, "cuda:1"),
        (("-d", "rocm:2,cuda:0"), {}, "cuda:0 amd:2"),
        (("-d", "2"), {}, 4),
        (("--expect", 3), {}, 4),
        (("--expect", 5, "-d", "all,hip"), {}, "cuda:0 cuda:1 amd:0 amd:1 amd:2"),
        ((), {CUDA: "1"}, "cuda:0 amd:0"),
    ],
)
def test_the_selection_on_a_mixed_host(machine, arguments, env, devices):
    run = machine.nvidia(2).amd(3).run(*arguments, *PASSIVE, "--strict", env=env)
    assert (run.code or " ".join(run.verdicts)) == devices, run


def test_cudas_variable_on_a_mixed_host_is_no_mistake_for_amd(machine, vendor):
    machine.add(vendor, 4).amd(1, "7900XTX")
    for value in ("0,1,2", "3", "GPU-" + machine.get(f"{vendor}:1", "uuid")):
        assert machine.run(*PASSIVE, "--strict", env={CUDA: value}).code == 0


def test_a_job_on_a_mixed_host_gets_the_other_vendors_devices(machine):
    machine.nvidia(1).amd(3)
    assert machine.command("pick", 1, *INIT).out == f"export {CUDA}=0\n"
    assert machine.command("pick", 2, *INIT).code == 4
    refused = machine.command("pick", 4, "-d", "cuda,amd", *INIT)
    assert refused.code == 4
    assert "3 healthy accelerators; 4 needed, all from one vendor" in refused.err
    assert machine.command("pick", 2, "-d", "amd", *INIT).out == f"export {HIP}=0,1\n"


def test_a_bare_index_does_not_move_to_amd_when_the_other_driver_fails(machine):
    run = machine.nvidia(on={"cuInit": "error 803"}).amd().run("-d", "0", *INIT)
    assert (run.code, run.verdicts) == (4, {})


def test_integrated_graphics_next_to_a_card_are_left_out(machine):
    machine.amd(1, "780M").amd(1, "7900XTX")
    assert machine.run(*INIT, "--strict").verdicts == {"amd:1": "healthy"}
    assert machine.command("pick", 1, *INIT).out == f"export {HIP}=1\n"
    assert machine.run(*INIT, "-d", "local").verdicts == {"amd:0": "healthy"}  # as the job would


@pytest.mark.parametrize(
    ("model", "device", "code"),
    [("MI300X", "all", 4), ("7900XTX", "all", 4), ("MI210", "auto", 4), ("7900XTX", "auto", 0)],
)
def test_amd_gpus_with_no_runtime(bare, model, device, code):
    run = bare.amd(2, model, rocm=False).run("-d", device, *INIT, env=NO_OPENCL)
    assert (run.code, list(run.verdicts)) == (code, [] if code else ["cpu:0"]), run
    assert bool(run.warnings) == (code == 0)
    assert "no libamdhip64.so.7, libamdhip64.so.6 or libamdhip64.so" in run.words


@pytest.mark.parametrize(
    ("model", "is_logged", "code"),
    [("MI300X", True, 5), ("MI300X", False, 4), ("7900XTX", True, 5), ("7900XTX", False, 0)],
)
def test_a_runtime_that_offers_none_of_the_gpus_of_a_mixed_host(machine, model, is_logged, code):
    machine.nvidia().amd(1, model, unlisted=1).kernel_says("Linux version 6.8")
    if is_logged:
        machine.kernel_says("amdgpu {amd:0}: amdgpu: GPU reset(1) failed")
    assert machine.run(*PASSIVE, "--strict").code == code


def test_a_framework_on_a_mixed_host_is_for_the_other_vendor(machine):
    env = {"PYTHONPATH": str(HERE / "frameworks")}
    run = machine.nvidia().amd().run("--framework", "torch", "--only", "torch", env=env)
    assert (run.code, run.verdicts) == (0, {"cuda:0": "healthy"}), run


def test_the_history_of_a_mixed_host_misses_only_gpus_that_are_gone(machine):
    options = (*PASSIVE, "--history", machine.folder / "history.db")
    assert machine.nvidia().amd(2).run(*options).code == 0
    machine.path.remove(machine.libraries / "rocm")
    assert machine.run(*options).code == 0
    machine.remove("/dev/kfd")
    assert machine.run(*options).failures == {("host", "history-devices", "no-device")}


def test_a_fault_stays_when_a_card_is_partitioned_in_another_way(machine):
    history = ("--history", machine.folder / "history.db")
    assert machine.amd(1, partitions=4).set("amd:0", wrong="pf_add").run(*INIT, *history).code == 5
    nodes = machine.folder / f"root{amdgpu.NODES}"
    for node in ("3", "4"):
        shutil.rmtree(nodes / node)
    for link in [*nodes.glob("*/io_links/[23]")]:
        shutil.rmtree(link)
    run = machine.set("amd", count=2).run(*PASSIVE, *history)
    assert run.verdicts == {"amd:0": "faulty", "amd:1": "faulty"}, run
