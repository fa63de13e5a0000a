"""A signature for each row of the back ends' error tables: by name, by number and by message."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from preflight.backends.ascend import errors as ascend
from preflight.backends.base.codes import VAGUE, Code
from preflight.backends.cuda import errors as cuda
from preflight.logs.signature import Meaning, Role, Signature

# A prefix that is required before messages that are too general to identify CUDA by themselves.
CUDA_SAYS = (
    "{CUDA error|CUDA driver error|CUDA runtime error|CUDA failure|CUDA runtime error (#)"
    "|CUDA error #|CUDA failure #|CUDA error(#)|cudaSuccess (# vs. 0)|Triton Error [CUDA]"
    "|CUDA:|GPUassert:|cudaError #|cuda runtime implicit initialization * Status:}"
)
_CUDA_NUMBER = (
    "{CUDA error|CUDA error code|CUDA driver error|CUDA runtime error|CUDA failure|cudaError_t"
    "|CUresult|cudaSuccess|CUDA_SUCCESS|cuInit {failed|returned|error|failed with error|err}"
    "|cudaGetDeviceCount returned|already set an error? Error|CUDA Runtime (}"
)
_ACL_NUMBER = (
    "{error code|error code is|error number is|error|errcode|errorno is|error_code|runtime result"
    "|ret|ret is|retCode|failed|failed with|returned|return|status}"
)
_DCMI_NUMBER = "{ret is|ret|error code|error code is|err is|errCode|returned}"

# The runtime's name for a code, if it differs from the driver's by more than its case, and then the
# text from cudaGetErrorString.
_RUNTIME: dict[int, tuple[str, ...]] = {
    2: ("cudaErrorMemoryAllocation", f"{CUDA_SAYS} out of memory"),
    3: ("cudaErrorInitializationError", f"{CUDA_SAYS} initialization error"),
    4: ("cudaErrorCudartUnloading", "driver shutting down"),
    34: ("CUDA driver is a stub library",),
    35: ("CUDA driver version is insufficient",),
    36: ("API call is not supported in the installed CUDA driver",),
    46: ("cudaErrorDevicesUnavailable", "CUDA-capable {devices are|device(s) is/are} busy"),
    100: ("no CUDA-capable device is detected",),
    101: ("invalid device ordinal",),
    102: ("device doesn't have valid Grid license",),
    200: ("cudaErrorInvalidKernelImage", "device kernel image is invalid"),
    209: ("cudaErrorNoKernelImageForDevice", "no kernel image is available"),
    214: ("cudaErrorECCUncorrectable", "uncorrectable ECC error encountered"),
    216: ("cudaErrorDeviceAlreadyInUse", "exclusive-thread device already in use"),
    218: ("a PTX JIT compilation failed",),
    220: ("uncorrectable NVLink error",),
    221: ("PTX JIT compiler library not found",),
    222: ("PTX was compiled with an unsupported toolchain",),
    223: ("PTX JIT compilation was disabled",),
    226: ("Invalid access of peer GPU memory over nvlink",),
    304: ("OS call failed or operation not supported on this OS",),
    700: ("an illegal memory access was encountered", f"{CUDA_SAYS} an illegal memory access"),
    702: ("the launch timed out and was terminated",),
    710: ("device-side assert triggered",),
    714: ("hardware stack error",),
    715: ("an illegal instruction was encountered",),
    716: (f"{CUDA_SAYS} misaligned address",),
    717: ("operation not supported on global/shared address space",),
    718: (f"{CUDA_SAYS} invalid program counter",),
    719: ("cudaErrorLaunchFailure", "unspecified launch failure"),
    721: ("tensor memory not completely freed",),
    802: ("system not yet initialized",),
    803: ("system has unsupported display driver",),
    804: ("forward compatibility was attempted on non supported HW",),
    805: ("MPS client failed to connect to the MPS control daemon",),
    806: ("call between the MPS server and the MPS client failed",),
    807: ("MPS server is not ready to accept new MPS client requests",),
    808: ("resources required to create MPS client have been exhausted",),
    809: ("resources required to support device connections have been exhausted",),
    810: ("the MPS client has been terminated by the server",),
    999: (f"{CUDA_SAYS} unknown error",),
}
_NVML_SAYS = "{NVML|NVML error|nvmlInit ~|NVML ~ failed|NVMLError}"
_NVML = {
    4: (f"{_NVML_SAYS}: Insufficient Permissions",),
    9: (f"{_NVML_SAYS}: Driver Not Loaded",),
    12: ("NVML Shared Library Not Found", "could not load NVML library"),
    15: ("GPU is lost",),
    16: ("GPU requires {reset|restart}",),
    17: ("GPU access blocked by the operating system",),
    18: ("Driver/library version mismatch", "NVML/RM version mismatch"),
}
# The runtime's "reason=[...]", and the words that torch_npu adds to a code.
_ACL = {
    107001: ("invalid device id ~ Check whether the device ID is valid",),
    207001: ("driver error:out of memory",),
    207004: ("driver error:no valid device",),
    507008: ("{get|obtain the} soc version failed", "Failed to obtain the SOC version"),
    507010: ("lost heartbeat",),
    507014: ("{aicore|AI Core} {timeout|execution times out}",),
    507015: ("{aicore|AI Core} {exception|error exception|execution is abnormal}",),
    507017: ("{aicpu|AI CPU} {timeout|execution times out|operator execution timed out}",),
    507018: ("{aicpu|AI CPU} {exception|execution is abnormal}",),
    507033: ("device retain error", "Failed to start the device"),
    507034: ("vector core {timeout|execution times out}",),
    507035: ("vector core {exception|execution is abnormal}", "aivec error exception"),
    507046: ("stream {sync|synchronize} timeout",),
    507053: ("UCE ERROR", "aicore mem error"),
    507054: ("{HBM multi-bit ECC|multi-bit ECC error}",),
    507055: ("suspect mem error",),
    507056: ("device network link error", "HCCS LINK ERROR"),
    507057: ("suspect remote error",),
}

# In a live check these codes are reliable, since other causes are ruled out. In a log they are only
# symptoms.
_SYMPTOMS = (
    "CUDA_ERROR_LAUNCH_FAILED",
    "CUDA_ERROR_OPERATING_SYSTEM",
    "CUDA_ERROR_NOT_PERMITTED",
    "CURAND_STATUS_LAUNCH_FAILURE",
    "CURAND_STATUS_INITIALIZATION_FAILED",
    "NVML_ERROR_FUNCTION_NOT_FOUND",
    "ACL_ERROR_RT_MODEL_EXECUTE",
    "ACL_ERROR_RT_SYS_DMA",
    "ACLNN_ERR_INNER_NULLPTR",
)
_REJECTED = (
    "ACLNN_ERR_PARAM_NULLPTR",
    "ACLNN_ERR_PARAM_INVALID",
    "ACLNN_ERR_INNER_INFERSHAPE_ERROR",
    "ACLNN_ERR_INNER_TILING_ERROR",
)
# Programs get these on healthy machines, at exit or for a bad argument.
_ECHOES = (
    "CUDA_ERROR_DEINITIALIZED",
    "CUDA_ERROR_NOT_FOUND",
    "NVML_ERROR_INVALID_ARGUMENT",
    "NVML_ERROR_NOT_SUPPORTED",
    "NVML_ERROR_NOT_FOUND",
    "ACL_ERROR_INVALID_PARAM",
    "ACL_ERROR_REPEAT_INITIALIZE",
    "ACL_ERROR_REPEAT_FINALIZE",
    "ACL_ERROR_RT_CONTEXT_NULL",
    "DCMI_ERR_CODE_NOT_SUPPORT",
    "DCMI_ERR_CODE_NOT_SUPPORT_IN_CONTAINER",
)


_IN_A_LOG: dict[str, dict[str, Any]] = {
    # cuda.h gives two common causes: a bad access to a peer over NVLink, and hardware errors.
    "CUDA_ERROR_CONTAINED": {
        "headline": "An access to another GPU over NVLink failed, or the hardware had an error.",
        "fix": "Look for a rank that died just before this error, since the other ranks then "
        "lose access to its memory. If no rank died, read the Xid in the kernel log (`sudo "
        "dmesg`), and check the NVLinks (`nvidia-smi nvlink -s`).",
        "owner": "hardware",
        "command": "preflight --device cuda --level standard",
    },
    "NVML_ERROR_OPERATING_SYSTEM": {
        "headline": "The operating system has blocked access to the GPU.",
        "fix": "Under WSL, update Windows and its NVIDIA driver, and install no driver inside "
        "Linux. In a container, check its device cgroup.",
    },
    **{name: {"role": Role.EXCUSE} for name in _REJECTED},
}


def _signature(vendor: str, label: object, code: Code, *phrases: str) -> Signature:
    # A log cannot be retried to confirm it.
    cause = "hang" if code.cause == "timeout" else code.cause
    role = Role.FAULT
    if code.name in _ECHOES:
        role = Role.FOLLOW_ON
    elif cause == VAGUE:
        role = Role.VAGUE
    elif code.name in _SYMPTOMS or cause in ("init-failed", "hang"):
        role = Role.SYMPTOM
    meaning = Meaning(role, cause, vendor, f"{label} is {code.name}.", code.fix)
    return Signature(phrases, replace(meaning, **_IN_A_LOG.get(code.name, {})))


def _camel(name: str) -> str:
    return name.split("_", 2)[2].title().replace("_", "")


def _nvidia() -> Iterator[Signature]:
    for number, code in cuda.DRIVER.items():
        names = (code.name, f"cudaError{_camel(code.name)}", *_RUNTIME.get(number, ()))
        # A lone digit after "CUDA error" is as likely to be the start of the next message.
        lead = _CUDA_NUMBER if number > 9 else "{cudaSuccess|CUDA error code|cuInit returned}"
        numbers = (f"{lead} {number}", f"[{number}] Call to cu")  # the second is Numba's
        yield _signature("cuda", f"CUDA error {number}", code, *names, *numbers)
    for number, code in cuda.CURAND.items():
        lead = "{CURAND_STATUS_SUCCESS|CURAND error|CURAND failure|curandStatus_t|curand ~ status}"
        yield _signature("cuda", f"cuRAND status {number}", code, code.name, f"{lead} {number}")
    for number, code in cuda.NVML.items():
        names = (code.name, f"NVMLError_{_camel(code.name)}", *_NVML.get(number, ()))
        if code.cause == "device-lost":
            names += (code.name.removeprefix("NVML_"),)  # in Go
        lead = "{NVML error|nvml error code|nvmlInit{|_v2} {returned|failed|err}}"
        yield _signature("cuda", f"NVML error {number}", code, *names, f"{lead} {number}")


def _numbered(
    codes: Mapping[int, Code], lead: str, words: Mapping[int, tuple[str, ...]]
) -> Iterator[Signature]:
    for number, code in codes.items():
        # A round number could come from any program, so require "acl" before it.
        by_number = f"{lead} {number}" if number % 100000 else f"acl * {lead} {number}"
        yield _signature("ascend", number, code, code.name, by_number, *words.get(number, ()))


SIGNATURES = (
    *_nvidia(),
    *_numbered(ascend.ACL, _ACL_NUMBER, _ACL),
    *_numbered(ascend.DCMI, _DCMI_NUMBER, {}),
    *(_signature("ascend", tag, code, tag) for tag, code in ascend.IN_TEXT.items()),
)
