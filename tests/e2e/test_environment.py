"""The host and the vendors' set-up: why a driver fails, and what a job would trip over."""

import os
import shutil

import pytest

from tests.fakes.machine import GIB, MIB
from tests.support import AS_A_USER, BRIEF, need

pytestmark = pytest.mark.thorough

PASSIVE = ("--level", "passive")


def closed(*nodes):
    return lambda machine: [machine.file(f"/dev/{node}").chmod(0) for node in nodes]


def failing(call, code, then=lambda machine: None):
    vendor = "cuda" if call.startswith(("cu", "nvml")) else "ascend"
    return lambda machine: (machine.set(vendor, on={call: f"error {code}"}), then(machine))


def variable(**variables):
    return lambda machine: machine.env.update(variables)


def copied(folder, name, to):
    """Put a copy of a library first on the path."""

    def arrange(machine):
        target = machine.folder / to
        target.parent.mkdir(parents=True)
        shutil.copy(machine.libraries / folder / name, target)
        if ".so.5" in to:
            target.with_name(name).symlink_to(target.name)
        machine.path.insert(0, target.parent)

    return arrange


def card(scope, **settings):
    return lambda machine: machine.set(scope, **settings)


def fell_off_the_bus(machine):
    machine.kernel_says("NVRM: Xid (PCI:{cuda:1}): 79, GPU has fallen off the bus.")


def cgroup(limit):
    files = {
        "/proc/self/cgroup": "0::/",
        "/sys/fs/cgroup/memory.max": limit,
        "/sys/fs/cgroup/memory.current": MIB,
    }
    return lambda machine: [machine.file(path, f"{content}\n") for path, content in files.items()]


def no_operators(machine):
    shutil.rmtree(machine.cann / "opp/built-in")


def read_only(machine):
    (machine.folder / "tmp").chmod(0o555)


OLD_LIBRARY = copied("cuda", "libcuda.so.1", "lib/libcuda.so.535.104.05")
# vendor, arrangement, options, check, cause, exit code (0 for a warning), words
SCENARIOS = {
    "control node closed": ("cuda", failing("cuInit", 100, closed("nvidiactl")), "", "device-nodes", "no-permission", 4, "/dev/nvidiactl"),
    "every GPU closed": ("cuda", closed("nvidia0", "nvidia1"), "", "device-nodes", "no-permission", 4, "has the mode 0000"),
    "one GPU closed": ("cuda", closed("nvidia1"), "", "device-nodes", "no-permission", 0, "/dev/nvidia1"),
    "NPU manager closed": ("ascend", failing("aclInit", 507008, closed("davinci_manager")), "", "device-nodes", "no-permission", 4, "davinci_manager"),
    "no UVM node": ("cuda", failing("cuInit", 999, lambda m: m.remove("/dev/nvidia-uvm")), "", "device-nodes", "driver-missing", 4, "nvidia-uvm"),
    "no SVM node": ("ascend", failing("aclInit", 507899, lambda m: m.remove("/dev/devmm_svm")), "", "device-nodes", "driver-missing", 4, "devmm_svm"),
    "module not loaded": ("cuda", failing("cuInit", 100, lambda m: m.remove("/sys/module/nvidia/version")), "", "driver-version", "driver-missing", 4, "dkms autoinstall"),
    "library older than module": ("cuda", failing("cuInit", 803, OLD_LIBRARY), "", "driver-version", "driver-mismatch", 4, "570.86.15, but the library is 535.104.05"),
    "NVML of another release": ("cuda", failing("nvmlInitWithFlags", 18), "--level quick", "driver-version", "driver-mismatch", 0, "no readings"),
    "nouveau": ("cuda", failing("cuInit", 100, lambda m: m.pci_function("0000:01:00.0", driver="nouveau")), "", "pci-driver", "driver-missing", 4, "bound to the driver nouveau"),
    "one card unbound": ("ascend", lambda m: m.pci_function("0000:c1:00.0", "0x19e5", "0x120000", model="0xd802"), "", "pci-driver", "driver-missing", 0, "0000:c1:00.0 has no driver"),
    "stub driver": ("cuda", failing("cuInit", 34, copied("cuda", "libcuda.so.1", "stubs/libcuda.so.1")), "", "stub-library", "driver-missing", 4, "link-time stub"),
    "stub for linking": ("cuda", copied("cuda", "libcuda.so.1", "stubs/libcuda.so"), "", "stub-library", "driver-missing", 0, "link-time stub"),
    "stub ACL": ("ascend", copied("cann-8.5/lib64", "libascendcl.so", "devlib/libascendcl.so"), "", "stub-library", "driver-missing", 4, "devlib"),
    "index too high": ("cuda", variable(CUDA_VISIBLE_DEVICES="0,7,1"), "", "visibility", "no-device", 0, "no device 7 here, and the driver ignores the rest of the list; the job will see 0."),
    "a range": ("cuda", variable(CUDA_VISIBLE_DEVICES="0-1"), "", "visibility", "no-device", 0, "reads '0-1' as 0"),
    "quotes": ("cuda", variable(CUDA_VISIBLE_DEVICES='"0,1"'), "", "visibility", "no-device", 4, "will see no device"),
    "a repeat": ("cuda", variable(CUDA_VISIBLE_DEVICES="0,0"), "", "visibility", "no-device", 4, "repeats 0"),
    "a typo": ("cuda", variable(CUDA_VISIBLE_DEVICE="0"), "", "visibility", "no-device", 0, "Rename it"),
    "a space": ("ascend", variable(ASCEND_RT_VISIBLE_DEVICES="0, 1"), "", "visibility", "no-device", 0, "the job will see 0."),
    "descending": ("ascend", variable(ASCEND_RT_VISIBLE_DEVICES="1,0"), "", "visibility", "no-device", 4, "are not in ascending order"),
    "a physical id": ("ascend", variable(ASCEND_RT_VISIBLE_DEVICES="3"), "", "visibility", "no-device", 4, "no device 3 here"),
    "a debugger": ("cuda", variable(CUDA_DEVICE_WAITS_ON_EXCEPTION="1"), "", "debug-variables", "degraded", 0, "Unset each"),
    "no operators": ("ascend", no_operators, "", "operators", "library-missing", 0, "Ascend910B4"),
    "another chip's operators": ("ascend", card("ascend", name="Ascend310P3"), "", "operators", "library-missing", 0, "ascend310p"),
    "dropped off the list": ("cuda", card("cuda:1", dropped=15), "", "lost-devices", "device-lost", 5, "GPU 1 in nvidia-smi"),
    "unknown to NVML": ("cuda", card("cuda:1", dropped=999), "", "lost-devices", "device-lost", 5, "GPU 1 in nvidia-smi"),
    "took the driver down": ("cuda", failing("cuInit", 999, fell_off_the_bus), "", "lost-devices", "device-lost", 5, "Xid 79"),
    "MIG with no instance": ("cuda", card("cuda", mig=1, no_instance=1), "", "lost-devices", "no-device", 4, "no instance"),
    "held by a container": ("ascend", failing("aclInit", 507899, failing("dcmi_init", -8020)), "", "discover-ascend", "device-occupied", 3, "RESOURCE_OCCUPIED"),
    "little disk": ("cuda", variable(STANDIN_ROOM=". 9000 200"), "", "disk", "disk-full", 0, "working folder has 200 MiB"),
    "less disk than stated": ("cuda", variable(STANDIN_ROOM=". 90000 9000"), "--min-disk 20G", "disk", "disk-full", 4, "20 GiB is needed"),
    "a full cache": ("cuda", variable(TRITON_CACHE_DIR="/var/tmp/x/y", STANDIN_ROOM="/var/tmp 9000 0"), "--min-disk 1G", "disk", "disk-full", 4, "kernel cache folder /var/tmp"),
    "read-only": ("cuda", read_only, "", "disk", "no-permission", 0, "temporary folder"),
    "read-only, but needed": ("cuda", read_only, "--min-disk 1G", "disk", "no-permission", 4, "cannot be written to"),
    "Docker's shm": ("cuda", variable(STANDIN_ROOM="/dev/shm 64 64"), "", "shm", "shm-too-small", 0, "--shm-size"),
    "less shm than stated": ("cuda", variable(STANDIN_ROOM="/dev/shm 1024 1024"), "--min-shm 8G", "shm", "shm-too-small", 4, "8 GiB is needed"),
    "shm beyond the cgroup": ("cuda", cgroup(2 * GIB), "--min-shm 8G", "shm", "shm-too-small", 4, "memory limit"),
    "a tight cgroup": ("cuda", cgroup(GIB // 2), "", "host-memory", "out-of-memory", 0, "cgroup limit"),
}  # fmt: skip


@pytest.mark.parametrize("name", SCENARIOS)
def test_the_host_is_diagnosed(machine, name):
    vendor, arrange, options, check, cause, code, words = SCENARIOS[name]
    arrange(machine.add(vendor, 2))
    run = machine.run("-d", vendor, *PASSIVE, *options.split(), through=AS_A_USER)
    assert run.code == code, run
    assert ("host", check, cause) in (run.failures if code else run.warnings), run
    assert words in run.words
    assert set(run.verdicts.values()) <= {"healthy"}


def test_the_missing_group_is_named(machine):
    node = machine.ascend().file("/dev/davinci0")
    if os.geteuid():
        pytest.skip("only root can give a file away")
    os.chown(node, 1234, 1)
    node.chmod(0o660)
    run = machine.run("-d", "ascend", through=AS_A_USER)
    assert run.code == 4
    assert "Add this user to the group daemon" in run.words


def test_a_really_full_folder_fails(machine):
    need("unshare")
    fill = 'mount -t tmpfs -o size=64k none "$TMPDIR"; cat /dev/zero >"$TMPDIR/x" 2>&-; exec "$@"'
    run = machine.run("-d", "cpu", *BRIEF, through=("unshare", "-rm", "sh", "-c", fill, "-"))
    assert (run.code, run.failures) == (4, {("host", "disk", "disk-full")})


def test_the_test_write_leaves_nothing(machine):
    assert machine.run("-d", "cpu", *PASSIVE).check("disk")["status"] == "pass"
    assert [
        path for name in ("work", "tmp", "home") for path in (machine.folder / name).iterdir()
    ] == []


@pytest.mark.parametrize(
    "arrange",
    [
        OLD_LIBRARY,  # a compatibility package that works
        variable(CUDA_VISIBLE_DEVICES="1, 0,"),
        variable(CUDA_VISIBLE_DEVICES="0,-1"),
        lambda machine: machine.pci_function("0000:41:00.0", driver="vfio-pci"),
        lambda machine: machine.pci_function("0000:41:00.1", kind="0x040300"),  # its sound card
        lambda machine: machine.remove("/dev/nvidia*"),  # as on WSL
        variable(SLURM_JOB_ID="7", SLURM_STEP_GPUS="1", CUDA_VISIBLE_DEVICES="1"),
    ],
)
def test_an_odd_host_passes_without_a_warning(machine, arrange):
    arrange(machine.nvidia(2))
    run = machine.run("-d", "cuda", "--strict", *PASSIVE)
    assert run.code == 0, run


@pytest.mark.parametrize(
    ("device", "env"), [("cuda:0", {}), ("cuda", {"CUDA_VISIBLE_DEVICES": "0"})]
)
def test_anothers_lost_gpu_does_not_fail_the_job(machine, device, env):
    fell_off_the_bus(machine.nvidia(2).set("cuda:1", dropped=15))
    assert machine.run("-d", device, "--strict", *PASSIVE, env=env).code == 0
    assert not machine.called("cuda:1")


def test_a_card_with_no_driver_at_all(bare):
    bare.pci_function("0000:01:00.0")
    assert bare.run().failures == {("host", "pci-driver", "driver-missing")}
    laptop = bare.run("-d", "auto", *BRIEF)
    assert (laptop.code, laptop.warnings) == (0, {("host", "pci-driver", "driver-missing")})


@pytest.mark.parametrize(
    "slurm", [{"SLURM_JOB_ID": "7"}, {"SLURM_SCRIPT_CONTEXT": "prolog_slurmd"}]
)
def test_a_slurm_job_with_no_gpus_probes_none(machine, vendor, slurm):
    slurm = {**slurm, "SLURMD_NODENAME": "gpu07"}
    machine.file("/etc/slurm/slurm.conf", "NodeName=gpu[01-08] CPUs=64 Gres=gpu:h100:2")
    run = machine.add(vendor, 2).run(env=slurm)
    assert (run.code, run.failures) == (4, {("host", "device-count", "no-device")})
    assert "Slurm gave this job no GPU" in run.words
    assert machine.run("-d", "auto", *BRIEF, env=slurm).verdicts == {"cpu:0": "healthy"}
    assert machine.calls() == []


@pytest.mark.parametrize(
    "conf", ["NodeName=gpu[01-08] CPUs=64\nNodeName=gpu09 Gres=gpu:2 # gpu07", "ClusterName=a"]
)
def test_a_cluster_that_hands_out_whole_nodes_leaves_the_gpus_to_the_job(machine, conf):
    machine.nvidia().file("/etc/slurm/slurm.conf", conf)
    env = {"SLURM_JOB_ID": "7", "SLURMD_NODENAME": "gpu07", "PATH": "/var/empty"}
    assert machine.run(*PASSIVE, env=env).verdicts == {"cuda:0": "healthy"}
