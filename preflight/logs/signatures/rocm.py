"""AMD's HIP, ROCr, rocBLAS and kernel module."""

from preflight.logs import extractors
from preflight.logs.fixes import ROCM
from preflight.logs.signature import Maker, Role

_make = Maker(ROCM)
fault, symptom, sign = _make.fault, _make.symptom, _make.sign

_SAYS = "{HIP error|ROCm error|HIP failure|Triton Error [HIP]: Code: #, Messsage}"

SIGNATURES = (
    fault("out-of-memory", "HIP out of memory", reader=extractors.torch_memory),
    fault(
        "out-of-memory",
        "hipError{OutOfMemory|MemoryAllocation}",
        f"{_SAYS}: out of memory",
        "{HIPBLAS_STATUS_ALLOC_FAILED|miopenStatusAllocFailed|rocblas_status_memory_error}",
    ),
    symptom("out-of-memory", "HSA_STATUS_ERROR_OUT_OF_RESOURCES"),
    fault(
        "arch-unsupported",
        f"{_SAYS}: {{invalid device function|no kernel image is available}}",
        "hipError{NoBinaryForGpu|InvalidDeviceFunction|InvalidImage}",
        "HSA_STATUS_ERROR_INVALID_ISA",
        "Cannot read * TensileLibrary",
        "Unable to find code object for all current devices",
        "amdgpu is not supported",
        fix="Install a build for this gfx target, or name a similar target in "
        "HSA_OVERRIDE_GFX_VERSION.",
    ),
    fault(
        "no-device",
        "no ROCm-capable device is detected",
        "hipError{NoDevice|InvalidDevice}",
        f"{_SAYS}: invalid device ordinal",
        "No HIP GPUs are available",
        "Could not initialize Tensile host: No devices found",
        "/dev/kfd ~ No such file",
        fix="Give the job /dev/kfd and /dev/dri, and check ROCR_VISIBLE_DEVICES and "
        "HIP_VISIBLE_DEVICES.",
    ),
    fault(
        "no-permission",
        "/dev/{kfd|dri/renderD#} ~ {Permission denied|Operation not permitted}",
        fix="Add this user to the `render` and `video` groups.",
    ),
    fault("driver-missing", "ROCk module is NOT {loaded|live}", "amdgpu not found in modules"),
    fault("driver-mismatch", "hipErrorInsufficientDriver"),
    fault(
        "kernel-fault",
        "Memory access fault by GPU node",
        "HSA_STATUS_ERROR_{MEMORY_APERTURE_VIOLATION|MEMORY_FAULT|EXCEPTION|ILLEGAL_INSTRUCTION}",
        "hipError{IllegalAddress|LaunchFailure|Assert}",
        f"{_SAYS}: {{an illegal memory access|unspecified launch failure|device-side assert}}",
        "amdgpu ~ {gfxhub|mmhub} ~ page fault",
        "GCVM_L2_PROTECTION_FAULT_STATUS",
    ),
    fault("hang", "HW Exception by GPU node * GPU Hang", "amdgpu * ring ~ timeout, signaled seq"),
    fault(
        "device-lost",
        "amdgpu * {GPU Recovery Failed|ASIC reset failed|device lost from bus}",
        "amdgpu * might be in unrecoverable state",
    ),
    fault(
        "memory-fault",
        "hipErrorECCNotCorrectable",
        "uncorrectable hardware errors detected in umc",
    ),
    symptom("init-failed", "hipErrorNotInitialized", "{hsa_init|hipInit} failed"),
    sign(
        Role.VAGUE,
        "Error: HIP error",
        "cu:#: ROCm error",
        "miopenStatus{InternalError|UnknownError}",
    ),
)
