"""The advice for a cause in a log, where that of the live check would mislead."""

from __future__ import annotations

from preflight.core.causes import CAUSES

ROCM = "amd"  # the back end of the GPUs that ROCm's messages are about
HOST = "host"  # in place of a back end
CLUSTER = "preflight cluster  # once on each host; alone, with --nnodes 1"
RDMA = "preflight --device cpu --only rdma"
ALL_REDUCE = "preflight --only all-reduce --framework torch"

_CONFIRM = "Suspect the device only if preflight fails on it too."
# A live check runs code that is known to be right, so it blames the device. A job may have bugs.
OF_THE_JOB = {
    "kernel-fault": "A kernel faulted. In a job this is more often its own bug than the device's.",
    "wrong-result": "A result was not as expected. This is more often the job's own bug than the "
    "device's.",
    "hang": "A wait for a device or a rank timed out. This is more often the job's own bug.",
    "out-of-memory": CAUSES["out-of-memory"].meaning,
    "forked-after-init": CAUSES["forked-after-init"].meaning,
}
_INDICES = "Check indices, labels and shapes. {} stops at the faulting call. " + _CONFIRM
# By cause, and then by program or vendor. None stands for all others.
FIXES: dict[str, dict[str | None, str]] = {
    "kernel-fault": {
        "cuda": _INDICES.format("CUDA_LAUNCH_BLOCKING=1"),
        "ascend": _INDICES.format("In torch_npu, ASCEND_LAUNCH_BLOCKING=1"),
        ROCM: _INDICES.format("AMD_SERIALIZE_KERNEL=3"),
        "server": f"Report it to the server's project, with the model and the request. {_CONFIRM}",
        "kernel": f"Look at the program that the kernel's line names. {_CONFIRM}",
        None: f"Check indices, labels and shapes. {_CONFIRM}",
    },
    "wrong-result": {
        None: "Check the tolerance, reduced precision, and the same code with fusion off or on the "
        f"CPU. {_CONFIRM}"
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
    "device-occupied": {None: "Stop what holds the device, wait for it, or choose another device."},
    "no-device": {
        None: "Give the job its devices: check the container's flags, the request to the "
        "scheduler, and the visibility variables."
    },
    "no-permission": {None: "Give the job access to what the message names."},
    "driver-missing": {
        None: "Install and load the driver. In a container, mount it from the host."
    },
    "driver-error": {None: "Read the lines before this one, and the kernel log (dmesg)."},
    "unreachable": {None: "Check that the other host is up, and that it can be reached."},
    "link-fault": {
        None: "Have the links, cables and switches checked. First make sure that the peer was "
        "still running."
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
