"""AMD's error codes."""

from preflight.backends.base.codes import table

NEWER_ROCM = "Install a release of ROCm that supports this GPU."
NO_DEVICE = (
    "Give the job /dev/kfd and its GPUs' /dev/dri/renderD* (in Docker: --device /dev/kfd --device "
    "/dev/dri), and check ROCR_VISIBLE_DEVICES and HIP_VISIBLE_DEVICES."
)

HIP = table(
    "hipError",
    {
        1: ("InvalidValue",),
        2: ("OutOfMemory", "out-of-memory"),
        3: ("NotInitialized", "init-failed"),
        35: ("InsufficientDriver", "driver-mismatch", "Upgrade the amdgpu kernel module."),
        98: ("InvalidDeviceFunction", "arch-unsupported", NEWER_ROCM),
        100: ("NoDevice", "no-device", NO_DEVICE),
        101: ("InvalidDevice",),  # from hipInit, it means that the layer below HIP did not start
        200: ("InvalidImage", "arch-unsupported", NEWER_ROCM),
        209: ("NoBinaryForGpu", "arch-unsupported", NEWER_ROCM),
        214: ("ECCNotCorrectable", "memory-fault"),
        217: ("PeerAccessUnsupported",),
        218: ("InvalidKernelFile", "arch-unsupported", NEWER_ROCM),
        303: ("SharedObjectInitFailed",),
        304: ("OperatingSystem",),
        400: ("InvalidHandle",),
        401: ("IllegalState",),
        500: ("NotFound",),
        700: ("IllegalAddress", "kernel-fault"),
        701: ("LaunchOutOfResources",),
        702: ("LaunchTimeOut", "timeout"),
        710: ("Assert", "kernel-fault"),
        719: ("LaunchFailure", "kernel-fault"),
        801: ("NotSupported",),
        999: ("Unknown",),
    },
)

HIPRTC = table(
    "HIPRTC_ERROR_",
    {
        1: ("OUT_OF_MEMORY",),
        2: ("PROGRAM_CREATION_FAILURE",),
        3: ("INVALID_INPUT",),
        4: ("INVALID_PROGRAM",),
        5: ("INVALID_OPTION",),
        6: ("COMPILATION",),
        11: ("INTERNAL_ERROR",),
    },
)

ROCBLAS = table(
    "rocblas_status_",
    {
        1: ("invalid_handle",),
        2: ("not_implemented", "arch-unsupported", NEWER_ROCM),
        3: ("invalid_pointer",),
        4: ("invalid_size",),
        5: ("memory_error", "out-of-memory"),
        6: ("internal_error",),
        11: ("invalid_value",),
    },
)
