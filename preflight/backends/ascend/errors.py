"""Huawei's codes: the errors of ACL, aclnn and DCMI, and the fault codes of a chip."""

from preflight.backends.base.codes import VAGUE, Code, table

_SOURCE = "Source CANN's set_env.sh in the job, and check that ASCEND_OPP_PATH is right."
_VISIBLE = (
    "Check that the job was given an NPU, and that ASCEND_RT_VISIBLE_DEVICES counts the NPUs here "
    "from 0, in ascending order. If the host has no NPU, pass --device cpu."
)
_MOUNTS = (
    "In a container, pass /dev/davinci<N>, /dev/davinci_manager, /dev/devmm_svm and "
    "/dev/hisi_hdc, and mount /usr/local/Ascend/driver. Or read the logs in ~/ascend/log."
)
_CONFIG = "aclInit could not use its configuration file. Check the path, and the JSON in it."
_STUCK = "A task did not finish in time. Run again. If this happens again, reset the NPU."
_PERMISSION = "Add this user to the group that owns /dev/davinci* (usually HwHiAiUser)."
_CONTAINER = "Stop the container that has this NPU, or give the job another NPU."
PARAM_INVALID = 161002
OPERATORS = (
    "Install CANN's operator package for this chip and release: Ascend-cann-<chip>-ops, "
    "or Ascend-cann-kernels-<chip> before 8.5."
)

_ACL = table(
    "ACL_ERROR_",
    {
        100000: ("INVALID_PARAM",),
        100001: ("UNINITIALIZE", "init-failed"),
        100002: ("REPEAT_INITIALIZE", VAGUE, "This is harmless: call aclInit once per process."),
        100003: ("INVALID_FILE", "init-failed", _CONFIG),
        100006: ("PARSE_FILE", "init-failed", _CONFIG),
        100009: ("INVALID_DUMP_CONFIG", "init-failed", _CONFIG),
        100037: ("REPEAT_FINALIZE", VAGUE, "This is harmless: call aclFinalize once per process."),
        148049: ("INVALID_OPP_PATH", "library-missing", _SOURCE),
        200000: ("BAD_ALLOC", "out-of-memory", "Free some of the host's memory."),
        500000: ("INTERNAL_ERROR",),
        500001: (
            "FAILURE",
            VAGUE,
            "The operator compiler may have failed to start. Source CANN's set_env.sh, and "
            "install the Python packages that CANN needs.",
        ),
        500002: ("GE_FAILURE",),
        500003: ("RT_FAILURE",),
        500004: ("DRV_FAILURE",),
    },
)
_RUNTIME = table(
    "ACL_ERROR_RT_",
    {
        107000: ("PARAM_INVALID",),
        107001: ("INVALID_DEVICEID", "no-device", _VISIBLE),
        107002: ("CONTEXT_NULL", VAGUE, "Call aclrtSetDevice on this thread first."),
        107003: ("STREAM_CONTEXT", VAGUE, "Use a stream in the context that created it."),
        107019: ("WAIT_TIMEOUT", "timeout", _STUCK),
        107020: ("TASK_TIMEOUT", "timeout", _STUCK),
        207000: ("FEATURE_NOT_SUPPORT", "arch-unsupported", "Upgrade the driver to match CANN."),
        207001: ("MEMORY_ALLOCATION", "out-of-memory"),
        207004: ("NO_DEVICE", "no-device", _VISIBLE),
        207005: ("RESOURCE_ALLOC_FAIL", "device-occupied"),
        207006: ("NO_PERMISSION", "no-permission", _PERMISSION),
        207008: ("NO_STREAM_RESOURCE", "device-occupied"),
        207018: ("DEVICE_OOM", "out-of-memory"),
        507000: ("INTERNAL_ERROR",),
        507001: ("TS_ERROR",),
        507008: ("SOC_VERSION", "init-failed", _MOUNTS),
        507010: ("LOST_HEARTBEAT", "device-lost"),
        507011: ("MODEL_EXECUTE", "kernel-fault"),
        507013: ("SYS_DMA", "kernel-fault"),
        507014: ("AICORE_TIMEOUT", "kernel-fault"),
        507015: ("AICORE_EXCEPTION", "kernel-fault"),
        507017: ("AICPU_TIMEOUT", "kernel-fault"),
        507018: ("AICPU_EXCEPTION", "kernel-fault"),
        507033: (
            "DEV_SETUP_ERROR",
            "init-failed",
            "The software on the NPU did not start. Check that driver, firmware and CANN are "
            "compatible, and read the logs in ~/ascend/log.",
        ),
        507034: ("VECTOR_CORE_TIMEOUT", "kernel-fault"),
        507035: ("VECTOR_CORE_EXCEPTION", "kernel-fault"),
        507046: ("STREAM_SYNC_TIMEOUT", "timeout", _STUCK),
        507047: ("EVENT_SYNC_TIMEOUT", "timeout", _STUCK),
        507053: ("DEVICE_MEM_ERROR", "memory-fault"),
        507054: ("HBM_MULTI_BIT_ECC_ERROR", "memory-fault"),
        507055: ("SUSPECT_DEVICE_MEM_ERROR", "memory-fault"),
        507056: ("LINK_ERROR", "link-fault"),
        507057: (
            "SUSPECT_REMOTE_ERROR",
            VAGUE,
            "Another NPU may be faulty. Check all NPUs with `preflight --device ascend`.",
        ),
        507899: ("DRV_INTERNAL_ERROR", VAGUE, _MOUNTS),
    },
)
_ACLNN = table(
    "ACLNN_ERR_",
    {
        161001: ("PARAM_NULLPTR",),
        PARAM_INVALID: (
            "PARAM_INVALID",
            VAGUE,
            "The operator does not support a datatype or shape on this chip.",
        ),
        361001: ("RUNTIME_ERROR",),
        561000: ("INNER",),
        561001: ("INNER_INFERSHAPE_ERROR",),
        561002: ("INNER_TILING_ERROR",),
        561003: ("INNER_FIND_KERNEL_ERROR", "library-missing", OPERATORS),
        561103: ("INNER_NULLPTR", "library-missing", OPERATORS),
        561107: ("INNER_OPP_PATH_NOT_FOUND", "library-missing", _SOURCE),
        561108: ("INNER_LOAD_JSON_FAILED", "library-missing", OPERATORS),
        561112: ("INNER_OPP_KERNEL_PKG_NOT_FOUND", "library-missing", OPERATORS),
    },
)
ACL = {**_ACL, **_RUNTIME, **_ACLNN}

# Codes inside the message, which say more than a vague return code does.
IN_TEXT = {
    "EL0004": Code("out of memory", "out-of-memory"),
    "EL0005": Code("busy or resetting", "device-occupied"),
    "E30003": Code("too many processes", "device-occupied"),
    "drvRet=87": Code("resource occupied", "device-occupied"),
    "EL0007": Code("no permission", "no-permission", _PERMISSION),
    "EL0015": Code("bound to another container", "device-occupied", _CONTAINER),
    "EL0001": Code("absent or abnormal", "no-device", _MOUNTS),
    "EL0002": Code("bad device id", "no-device", _VISIBLE),
    "EE2002": Code("bad environment variable", "no-device", _VISIBLE),
    "EE1002": Code("stream timed out", "timeout", _STUCK),
}

DCMI = table(
    "DCMI_ERR_CODE_",
    {
        -8001: ("INVALID_PARAMETER",),
        -8002: ("OPER_NOT_PERMITTED", "no-permission", _PERMISSION),
        -8003: ("MEM_OPERATE_FAIL",),
        -8004: ("SECURE_FUN_FAIL",),
        -8005: (
            "INNER_ERR",
            VAGUE,
            "Check that no other container has this NPU, and that this user is in the group "
            "that owns /dev/davinci*.",
        ),
        -8006: ("TIME_OUT", "timeout"),
        -8007: ("INVALID_DEVICE_ID", "no-device", _VISIBLE),
        -8008: ("DEVICE_NOT_EXIST", "no-device", _MOUNTS),
        -8009: ("IOCTL_FAIL",),
        -8010: ("SEND_MSG_FAIL",),
        -8011: ("RECV_MSG_FAIL",),
        -8012: ("NOT_REDAY", "device-occupied", "The NPU is starting. Wait, and run again."),
        -8013: ("NOT_SUPPORT_IN_CONTAINER", VAGUE, "Run this query on the host."),
        -8014: ("FILE_OPERATE_FAIL",),
        -8015: ("RESET_FAIL",),
        -8016: ("ABORT_OPERATE",),
        -8017: ("IS_UPGRADING", "device-occupied", "Wait until the firmware upgrade has finished."),
        -8020: ("RESOURCE_OCCUPIED", "device-occupied", _CONTAINER),
        -8255: ("NOT_SUPPORT", VAGUE, "This chip or driver does not support the query."),
    },
)


def _fault_codes(text: str) -> frozenset[int]:
    return frozenset(int(word, 16) for word in text.split())


# What Huawei's own scheduler does about a fault code, where the code's level does not show it.
# The actions are from MindCluster's faultCode.json. The levels are from the driver's
# dms_events_conf.lst for A2 and Ascend 950 (both of 2026). Any other code is judged by its level.

# MindCluster restarts nothing for this code, but after 20 s it places no more jobs on the chip.
ROCE_LINK_DOWN = 0x81078603
# MindCluster restarts the work, resets the chip or isolates it, though the level may be 0 or 1.
SERIOUS = _fault_codes(
    "41AE4E01 80818C00 80AD8009 80C98000 80C98002 80C98003 80C98008 80C98009 80C9800A 80CB8000 "
    "80CB8002 80CB8008 80CB8009 80CB800A 80CF8003 80D58000 80D58009 80D98008 80DB8000 80DB800A "
    "80DD8000 80DD8003 80F78009 81318008 8131800A 81AB800D 81AF8004 81B38009 81CB8003 81CB8009 "
    "8C044E00 8C064E00 8C084E00 8C0A4E00 8C0C4E00 8C0E4E00 8C104E00 8C124E00 8C17A005 8C19A005 "
    "8C1DA005 8C464E00 8C484E00 8C4C4E00 "
)
# It marks the chip as sub-healthy and keeps using it, though the level may be 0 or 2.
SUB_HEALTHY = _fault_codes(
    "80818C06 80DE0207 80E18405 80E20207 81078605 819B8605 81A3880C 81AD8605 81B18605 8C1F860A "
    "8C2FA001 "
)
# It takes no action, though the level may be 2.
TOLERATED = _fault_codes(
    "4C1F8608 80A18005 80A18006 80A38003 80A38006 80A58003 80A58006 80B18009 80B78005 80B78006 "
    "80B78009 80B98006 80C98006 80CD8003 80CD8006 80D38009 80DD8007 80DD8008 80E00209 80E01805 "
    "80E01809 80E18006 80E1800F 80E18400 80E18401 80E21007 80E38003 80F38003 80F38006 80F38009 "
    "80F78006 80F7860C 80FB8000 81078008 81078603 81078607 81318006 81338004 81338006 81358009 "
    "813B8004 813B8006 813D8009 81478004 81478006 814D8006 815F8004 815F8006 81618009 816F8004 "
    "81718009 81938004 81938006 81958004 81958006 81978004 81978006 819B8003 819B8006 819B800D "
    "81A44E00 81AF8009 81B18603 81B58004 81B78009 8C1F8608 8C1F8609 8C1F860B 8C2FA009 "
)
