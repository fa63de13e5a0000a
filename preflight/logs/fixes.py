"""The advice for a cause in a log, if the live check's advice would be misleading."""

from __future__ import annotations

from preflight.core.causes import CAUSES

ROCM = "amd"  # the back end of the GPUs that ROCm's messages are about
HOST = "host"  # in place of a back end
CLUSTER = "preflight cluster  # once on each host; add --nnodes 1 for a single host"
RDMA = "preflight --device cpu --only rdma"
ALL_REDUCE = "preflight --only all-reduce --framework torch"

_CONFIRM = "Suspect the device only if preflight also fails on it."
# A live check runs code that is known to be right, so it blames the device. A job may have bugs.
OF_THE_JOB = {
    "kernel-fault": "A kernel raised an exception. The cause is more often a bug in the job than "
    "a faulty device.",
    "wrong-result": "A result was not as expected. The cause is more often a bug in the job than "
    "a faulty device.",
    "hang": "A wait for a device or a rank timed out. The cause is more often a bug in the job "
    "than a faulty device.",
    "out-of-memory": CAUSES["out-of-memory"].meaning,
    "forked-after-init": CAUSES["forked-after-init"].meaning,
}
_INDICES = (
    "Check indices, labels and shapes. {} makes the job stop at the call that failed. " + _CONFIRM
)
# By cause, and then by program or vendor. None stands for all others.
FIXES: dict[str, dict[str | None, str]] = {
    "kernel-fault": {
        "cuda": _INDICES.format("CUDA_LAUNCH_BLOCKING=1"),
        "ascend": _INDICES.format("In torch_npu, ASCEND_LAUNCH_BLOCKING=1"),
        ROCM: _INDICES.format("AMD_SERIALIZE_KERNEL=3"),
        "server": "Report the error to the developers of the inference server, with the model "
        f"and the request. {_CONFIRM}",
        "kernel": f"Examine the program that is named in this line of the kernel log. {_CONFIRM}",
        None: f"Check indices, labels and shapes. {_CONFIRM}",
    },
    "wrong-result": {
        None: "Check the tolerance, and whether the job uses reduced precision. Run the same "
        f"code without fusion, or on the CPU. {_CONFIRM}"
    },
    "hang": {
        "collective": "Read the other ranks' logs for an earlier error, and check that every rank "
        f"makes the same collective calls and can reach the others. {_CONFIRM}",
        None: f"Find out which operation was running. {_CONFIRM}",
    },
    "out-of-memory": {
        "server": "Use a smaller model or a shorter context, serve fewer requests at once, or "
        "spread the model over more devices.",
        None: "Use a smaller batch or model, or a device with more free memory.",
    },
    "device-occupied": {
        None: "Stop the process that is using the device, wait for it, or choose another device."
    },
    "no-device": {
        None: "Give the job its devices: check the container's flags, the request to the "
        "scheduler, and the visibility variables."
    },
    "no-permission": {None: "Give the job access to the file or device that the message names."},
    "driver-missing": {
        None: "Install and load the driver. In a container, mount it from the host."
    },
    "driver-error": {None: "Read the lines before this one, and the kernel log (`sudo dmesg`)."},
    "unreachable": {None: "Check that the other host is up, and that it can be reached."},
    "link-fault": {
        None: "First make sure that the process at the other end was still running. Then check "
        "the links, cables and switches."
    },
}
# These words before a message, as in a traceback, show which kind of program has printed it.
PROGRAMS = {
    "server": rb"vllm|sglang|ggml|ollama|llama\.cpp|tensorrt_llm|lmdeploy|mindie",
    "kernel": rb"NVRM: ?Xid|amdgpu",
}
VENDORS = {
    "ascend": rb"(?<![a-zA-Z])(?:npu|NPU)|Ascend",
    ROCM: rb"ROC[mM]|rocm|HIP",
    "cuda": rb"cuda|CUDA|NCCL",
}

# The commands that would confirm a cause.
NETWORK_COMMANDS = {
    **dict.fromkeys(("unreachable", "inconclusive", "network-setup", "network-fault"), CLUSTER),
    "network-port": RDMA,
}
HOST_OPTIONS = {
    "path-unavailable": "--only paths --path .",
    "workdir-missing": "--only workdir",
    "disk-full": "--only disk --min-disk 10GiB",
    "shm-too-small": "--only shm --min-shm 2GiB",
    "out-of-memory": "--only host-memory",
}
DEVICE_OPTIONS = {
    "device-occupied": "--wait 2m",
    **dict.fromkeys(("memory-fault", "link-fault", "wrong-result", "hang"), "--level standard"),
}
# For these causes the job's own framework build may be at fault, so suggest running it.
BUILD_CAUSES = ("arch-unsupported", "library-missing", "driver-mismatch")
