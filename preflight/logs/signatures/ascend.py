"""CANN, HCCL, DCMI, MindSpore and torch_npu. The return codes are in codes.py."""

from __future__ import annotations

from preflight.backends.ascend.errors import ACL, DCMI, IN_TEXT, OPERATORS
from preflight.logs import extractors
from preflight.logs.signature import Maker, Role
from preflight.logs.signatures.nvidia import NOT_LOADED

_make = Maker("ascend")
fault, symptom, sign = _make.fault, _make.symptom, _make.sign

SIGNATURES = (
    fault("out-of-memory", "NPU out of memory", reader=extractors.torch_memory),
    fault(
        "device-occupied",
        "free memory size is less than half of total memory size",
        reader=extractors.mindspore_memory,
    ),
    fault(
        "device-occupied",
        "may be other processes occupying this card",
        "initialized failed, because the device is used",
        "Maybe the last training process is running",
        "EJ0001",
        "{hal|drv}{Get|Dev|Device} * {ret|drvRet|drvRetCode|retCode} 87",
        "{davinci#|davinci_manager} ~ Device or resource busy",
        "number of started user processes on the device exceeds the limit",
        "{EL0008|EL0009|EL0010|EL0011|EL0013}",
    ),
    symptom(
        "device-occupied",
        "EJ0003",
        "IP address ~ port ~ have {already been|been} bound",
        fix="Another job uses HCCL's port on this NPU. Stop it, or set HCCL_IF_BASE_PORT.",
    ),
    fault(
        "out-of-memory",
        "EI0011",
        "Memory_Allocation_Failure",
        "{halMemAlloc|rtMalloc|aclrtMalloc} {failed|execute failed|execution failed}",
        "Memory not enough: current free memory size",
        "memory isn't enough and alloc failed",
        "Out of Memory. Request memory size",
        "is more than total mem size",
        "Memory pool not enough",
        "Memory Allocation Failure",
    ),
    symptom("out-of-memory", "Malloc device memory failed", "Allocate memory failed", "EI0007"),
    fault(
        "driver-missing",
        f"{{libascend_hal|libdcmi|libdrvdsmi_host|libc_sec}}.so: {NOT_LOADED}",
        "npu-smi: {command not found|not found}",
    ),
    fault(
        "driver-mismatch",
        "EE1015",
        "EI0008",
        "driver version capability is insufficient",
        "{libascend_hal|libruntime|libascendcl|libhccl}.so: undefined symbol",
        "undefined symbol: {hal|drv}{Mem|Get|Res|Host}",
        "MindSpore version ~ and Ascend AI software package * does not match",
        fix="Install a driver, firmware, CANN and framework that are listed as compatible.",
    ),
    fault(
        "library-missing",
        "check if the opp_kernel package is installed",
        "Parse dynamic kernel config fail",
        "does not has any binary",
        "not in libopapi.so, or libopapi.so not found",
        "binary_info_config.json failed",
        fix=OPERATORS,
    ),
    fault(
        "library-missing",
        f"{{libascendcl|libhccl|libopapi|libatb|libge_runner|libacl_op_compiler}}.so: {NOT_LOADED}",
        "No module named '{tbe|acl|te' |hccl}",
        "{EC0010|E40020}",
        "Failed to import Python module",
        "{ASCEND_OPP_PATH|ASCEND_HOME_PATH} {is not set|environment variable is not set}",
        "Unsupported device target Ascend",
        fix=f"{ACL[148049].fix} Install the Python packages that CANN needs.",
    ),
    fault(
        "arch-unsupported",
        "{Unsupported|not support} soc version",
        "soc version ~ is not support",
        "SOC_VERSION ~ does not support",
        "Cannot find option named 'Ascend",
        "Current device type: ~ does not match the installed version",
    ),
    fault(
        "no-device",
        "/dev/davinci ~ no such file",
        "Set device failed, invalid device",
        "Insufficient huawei.com/Ascend",
        fix=IN_TEXT["EL0002"].fix,
    ),
    symptom("no-device", "Can't get ascend_hal device count", fix=IN_TEXT["EL0001"].fix),
    fault(
        "no-permission",
        "/dev/{davinci|devmm_svm|hisi_hdc} ~ {Permission denied|Operation not permitted}",
        fix=IN_TEXT["EL0007"].fix,
    ),
    symptom(
        "init-failed",
        "{aclInit|acl.init|aclrtSetDevice|rtSetDevice|TsdOpen|GEInitialize|acl init} failed",
        "{Init acl|open device #|Ascend kernel runtime initialization} failed",
        "Failed to open device, retCode",
        "GELib::{InnerInitialize|SystemInitialize} failed",
        "AclSetCompileopt * error code is 500001",
        "NPU {function |}error: {aclInit|c10_npu::SetDevice|aclrtSetDevice|AclSetCompileopt}",
        "{E30005|E30006|E39004|E39005|E39006|E39007|E39009|E39011}",
        fix=ACL[507033].fix,
    ),
    symptom(
        "init-failed",
        "dcmi {module|model} {initialize|initialized} failed",
        "dcmi init failed",
        fix=DCMI[-8005].fix,
    ),
    fault(
        "kernel-fault",
        "address of the MTE instruction is out of range",
        "there is an {aicore|aivec|fftsplus aicore|fftsplus aivector} error",
        "{exception|error} of {aicore|aivec|aivector|fftsplus aicore|fftsplus aivector}",
        "{Aicore|AI Core|Aivec|Vector core} kernel execution failed",
        "fault kernel_name",
        "{Aicore|Aicpu} kernel execute failed",
        "errorStr: timeout or trap error",
        "[ASSERT] [CANN_VERSION",
    ),
    fault("device-lost", "{heartbeat is lost|heartbeat lost} ~ device", "device # heartbeat lost"),
    fault(
        "link-fault",
        "EJ0002",
        "The network port is down",
        "{EI0013|An error CQE occurred}",
        "error cqe status",
        fix="Check the NPU's port with `hccn_tool -i N -link -g`, then its cable and switch.",
    ),
    symptom(
        "hang",
        "{EI0002|EI0006|EI0015}",
        "wait execution of the Notify register times out",
        "Getting socket times out",
        "HCCL watchdog ~ timeout",
        "HCCL_E_TIMEOUT",
    ),
    sign(Role.VAGUE, "{EZ|EE|EH|EI|EL|E3}9999", "EZ9903", "HCCL function error"),
    sign(
        Role.ECHO,
        "ERR{00100|01100|02200}",
        "The Inner error is reported as above",
        "rtGetDevMsg {execute|execution} failed",
    ),
    symptom(
        "crash",
        "{Segmentation fault|SIGSEGV|segfault at} * {libascend|libruntime.so|libhccl.so|libopapi}",
    ),
)
