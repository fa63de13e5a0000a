"""NVIDIA's error codes. The names are listed here because a stub library cannot report them."""

from preflight.backends.base.codes import VAGUE, table

_UPGRADE = "Upgrade the NVIDIA driver, or use libraries built for an older CUDA."
_MPS = "Start or restart nvidia-cuda-mps-control, or unset CUDA_MPS_PIPE_DIRECTORY."
_VISIBLE = (
    "Check that CUDA_VISIBLE_DEVICES names only GPUs that exist, and none twice. Check that the "
    "container or scheduler gave the job a GPU. If the host has no GPU, pass --device cpu."
)
_REBOOT = (
    "The driver was upgraded while it was loaded. Reboot the host, or reload the nvidia modules."
)

DRIVER = table(
    "CUDA_ERROR_",
    {
        1: ("INVALID_VALUE",),
        2: ("OUT_OF_MEMORY", "out-of-memory"),
        3: ("NOT_INITIALIZED", "init-failed"),
        4: ("DEINITIALIZED",),
        34: (
            "STUB_LIBRARY",
            "driver-missing",
            "A toolkit's stub was loaded in place of the driver. Remove the `stubs` folder from "
            "LD_LIBRARY_PATH, and install or mount the driver.",
        ),
        35: ("INSUFFICIENT_DRIVER", "driver-mismatch", _UPGRADE),  # only the runtime gives it
        36: ("CALL_REQUIRES_NEWER_DRIVER", "driver-mismatch", _UPGRADE),
        46: ("DEVICE_UNAVAILABLE", "device-occupied"),
        100: ("NO_DEVICE", "no-device", _VISIBLE),
        101: ("INVALID_DEVICE", "no-device", _VISIBLE),
        102: ("DEVICE_NOT_LICENSED", "no-permission", "Renew the vGPU licence (nvidia-gridd)."),
        200: ("INVALID_IMAGE", "arch-unsupported"),
        201: ("INVALID_CONTEXT",),
        209: ("NO_BINARY_FOR_GPU", "arch-unsupported"),
        214: ("ECC_UNCORRECTABLE", "memory-fault"),
        216: ("CONTEXT_ALREADY_IN_USE", "device-occupied"),
        217: ("PEER_ACCESS_UNSUPPORTED",),
        218: (
            "INVALID_PTX",
            "arch-unsupported",
            "Check that libnvidia-ptxjitcompiler has the driver's version, and that the GPU "
            "is Maxwell or newer.",
        ),
        220: ("NVLINK_UNCORRECTABLE", "link-fault"),
        221: (
            "JIT_COMPILER_NOT_FOUND",
            "library-missing",
            "Install or mount the driver's libnvidia-ptxjitcompiler.so.1.",
        ),
        222: ("UNSUPPORTED_PTX_VERSION", "driver-mismatch", _UPGRADE),
        223: ("JIT_COMPILATION_DISABLED", "arch-unsupported", "Unset CUDA_DISABLE_PTX_JIT."),
        226: ("CONTAINED", "kernel-fault"),
        304: (
            "OPERATING_SYSTEM",
            "no-permission",
            "A system call was refused. Check the permissions of /dev/nvidia*, the container's "
            "device rules, and `ulimit -v`.",
        ),
        500: ("NOT_FOUND",),
        700: ("ILLEGAL_ADDRESS", "kernel-fault"),
        701: ("LAUNCH_OUT_OF_RESOURCES",),
        702: (
            "LAUNCH_TIMEOUT",
            "timeout",
            "The display watchdog ended the kernel. Run again, or use a GPU with no display.",
        ),
        710: ("ASSERT", "kernel-fault"),
        711: ("TOO_MANY_PEERS",),
        714: ("HARDWARE_STACK_ERROR", "kernel-fault"),
        715: ("ILLEGAL_INSTRUCTION", "kernel-fault"),
        716: ("MISALIGNED_ADDRESS", "kernel-fault"),
        717: ("INVALID_ADDRESS_SPACE", "kernel-fault"),
        718: ("INVALID_PC", "kernel-fault"),
        719: ("LAUNCH_FAILED", "kernel-fault"),
        721: ("TENSOR_MEMORY_LEAK", "kernel-fault"),
        800: ("NOT_PERMITTED", "no-permission"),
        801: ("NOT_SUPPORTED",),
        802: ("SYSTEM_NOT_READY", "fabric-not-ready"),
        803: (
            "SYSTEM_DRIVER_MISMATCH",
            "driver-mismatch",
            "libcuda and the kernel module have different versions. Remove any `compat` folder "
            "from LD_LIBRARY_PATH, or reboot if the driver was upgraded.",
        ),
        804: (
            "COMPAT_NOT_SUPPORTED_ON_DEVICE",
            "driver-mismatch",
            "The image's CUDA is newer than the host's driver, and this GPU has no forward "
            "compatibility. Upgrade the driver, or use an older image.",
        ),
        805: ("MPS_CONNECTION_FAILED", "init-failed", _MPS),
        806: ("MPS_RPC_FAILURE", "init-failed", _MPS),
        807: ("MPS_SERVER_NOT_READY", "init-failed", _MPS),
        808: ("MPS_MAX_CLIENTS_REACHED", "device-occupied"),
        809: ("MPS_MAX_CONNECTIONS_REACHED", "device-occupied"),
        810: ("MPS_CLIENT_TERMINATED", VAGUE, "The MPS server ended this client. Run again."),
        911: (
            "EXTERNAL_DEVICE",
            VAGUE,
            "Check the network card or other external device that the GPU uses.",
        ),
        918: ("GRAPH_RECAPTURE_FAILURE",),
        919: ("FABRIC_NOT_READY", "fabric-not-ready"),
        999: (
            "UNKNOWN",
            VAGUE,
            "Check that /dev/nvidia-uvm exists. After a suspend, reload its module: `sudo rmmod "
            "nvidia_uvm && sudo modprobe nvidia_uvm`. Otherwise, look for an Xid in the kernel "
            "log: `sudo dmesg | grep Xid`.",
        ),
    },
)

_OTHER_CURAND = (
    "Install a cuRAND that supports the driver and the GPU: preflight's extra [cuda12] or [cuda13]."
)

CURAND = table(
    "CURAND_STATUS_",
    {
        100: ("VERSION_MISMATCH", "library-missing", _OTHER_CURAND),
        101: ("NOT_INITIALIZED",),
        102: ("ALLOCATION_FAILED", "out-of-memory"),
        103: ("TYPE_ERROR",),
        104: ("OUT_OF_RANGE",),
        105: ("LENGTH_NOT_MULTIPLE",),
        106: ("DOUBLE_PRECISION_REQUIRED", "arch-unsupported"),
        # The context is healthy here. Otherwise its own error would have been reported instead.
        201: ("LAUNCH_FAILURE", "arch-unsupported", _OTHER_CURAND),
        202: (
            "PREEXISTING_FAILURE",
            VAGUE,
            "This is a follow-on error. Find the earlier error that caused it.",
        ),
        203: ("INITIALIZATION_FAILED", "driver-mismatch", _OTHER_CURAND),
        204: ("ARCH_MISMATCH", "arch-unsupported", _OTHER_CURAND),
        999: ("INTERNAL_ERROR",),
    },
)

_OTHER_CUBLAS = (
    "Install a cuBLAS that supports the driver and the GPU: preflight's extra [cublas12] or "
    "[cublas13]."
)

CUBLAS = table(
    "CUBLAS_STATUS_",
    {
        1: ("NOT_INITIALIZED", "driver-mismatch", _OTHER_CUBLAS),
        3: ("ALLOC_FAILED", "out-of-memory"),
        7: ("INVALID_VALUE",),
        8: ("ARCH_MISMATCH", "arch-unsupported", _OTHER_CUBLAS),
        11: ("MAPPING_ERROR",),
        13: ("EXECUTION_FAILED",),
        14: ("INTERNAL_ERROR",),
        15: ("NOT_SUPPORTED", "arch-unsupported", _OTHER_CUBLAS),
        16: ("LICENSE_ERROR",),
    },
)

NVML = table(
    "NVML_ERROR_",
    {
        2: ("INVALID_ARGUMENT",),
        3: ("NOT_SUPPORTED",),
        4: ("NO_PERMISSION", "no-permission"),
        6: ("NOT_FOUND",),
        8: ("INSUFFICIENT_POWER", "device-lost", "Check the GPU's power cables, then reboot."),
        9: ("DRIVER_NOT_LOADED", "driver-missing"),
        10: ("TIMEOUT", "timeout"),
        11: ("IRQ_ISSUE", "device-lost"),
        12: ("LIBRARY_NOT_FOUND", "library-missing", "Install or mount libnvidia-ml.so.1."),
        13: ("FUNCTION_NOT_FOUND", "driver-mismatch", _UPGRADE),
        14: ("CORRUPTED_INFOROM",),
        15: ("GPU_IS_LOST", "device-lost"),
        16: ("RESET_REQUIRED", "device-lost"),
        17: ("OPERATING_SYSTEM", "no-permission"),
        18: ("LIB_RM_VERSION_MISMATCH", "driver-mismatch", _REBOOT),
        25: ("ARGUMENT_VERSION_MISMATCH",),
        999: ("UNKNOWN",),
    },
)
