"""The fix and the command suit the fault, and a run that went on raises no alarm."""

import pytest

import preflight

OOM = "RuntimeError: CUDA error: out of memory"
NO_LIBRARY = "libfast.so: cannot open shared object file: No such file or directory\n"
STEPS = "step 1 loss: 2.3\nstep 2 loss: 2.1\n"


@pytest.mark.parametrize(
    ("log", "wanted", "unwanted"),
    [
        (f'File "m.py", line 9\n  y = layer(x)\n{OOM}', "smaller batch", "another process"),
        (
            f'File "c10d.py", line 9\n  work = group.barrier(opts)\n{OOM}',
            "another process",
            "batch",
        ),
        ("alloc.h:178 NCCL WARN Failed to CUDA calloc async 4 bytes", "another process", "batch"),
        ("NCCL WARN Failed to CUDA calloc 2147483648 bytes", "smaller batch", "another process"),
        ("CUDA error: Invalid access of peer GPU memory over nvlink", "NVLinks", "indices"),
        ("aclnnMine not in libopapi.so, or libopapi.so not found", "CUSTOM_OPP", "Ascend-cann"),
        ("/opp/vendors/mine: Op Mine does not has any binary", "CUSTOM_OPP", "Ascend-cann"),
        ("libcuda.so.1: cannot open shared object file: Permission denied", "mount", "driver"),
        (
            "in custom_fwd, /home/customer: Op Add does not has any binary",
            "Ascend-cann",
            "CUSTOM_OPP",
        ),
        ("NCCL WARN Call to ibv_reg_mr failed: Cannot allocate memory", "--only rdma", "batch"),
        ("NCCL WARN NET/IB : Got completion from peer 192.0.2.1", "preflight cluster", "--level"),
        ("# Out of bounds values : 13 FAILED", "all-reduce", "tolerance"),
        ("Failed to initialize NVML: GPU access blocked by the operating system", "WSL", "/dev"),
        ("Memory access fault by GPU node-2", "AMD_SERIALIZE_KERNEL", "CUDA_LAUNCH"),
        ("RuntimeError: CUDA error: device-side assert triggered", "CUDA_LAUNCH", "ASCEND"),
        ("EZ9999: there is an aicore error", "ASCEND_LAUNCH", "CUDA"),
        (f'File "vllm/worker.py", line 9\n{OOM}', "context", "batch"),
        ("RuntimeError: No CUDA GPUs are available", "scheduler", "--device cpu"),
        ("XlaRuntimeError: DNN library initialization failed.", "cuDNN", "reload the driver"),
        ("srun: error: Node failure on gpu045", "without that host", "preflight is installed"),
        ("Watchdog caught collective operation timeout", "preflight cluster", "--level"),
    ],
)
def test_the_advice_suits_the_fault(log, wanted, unwanted):
    [finding] = preflight.explain(log).findings
    advice = f"{finding.fix} {finding.command}"
    assert wanted in advice
    assert unwanted not in advice


@pytest.mark.parametrize(
    ("log", "cause"),
    [
        (NO_LIBRARY, "library-missing"),
        (NO_LIBRARY + STEPS, None),
        (f"{NO_LIBRARY}Aborted (core dumped)\n", "library-missing"),
        (f"{NO_LIBRARY}{STEPS}Aborted (core dumped)\n", None),
        (f"{NO_LIBRARY}finished with exit code 127\n", "library-missing"),
        (f"NCCL WARN NET/OFI Unable to find a protocol\n{STEPS}", None),
        (f"ImportError: {NO_LIBRARY}{STEPS}", "library-missing"),
        (f"NVRM: Xid (PCI:0000:3b:00): 79, GPU has fallen off the bus\n{STEPS}", "device-lost"),
    ],
)
def test_only_a_message_that_the_run_survived_is_passed_over(log, cause):
    assert preflight.explain(log).cause == cause
