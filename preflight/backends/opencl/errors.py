"""OpenCL's error codes."""

from preflight.backends.base.codes import VAGUE, table

NO_DEVICE = (
    "Give the job its devices (/dev/dri, /dev/kfd, and the group `render`). PoCL also finds none "
    "when it cannot write its cache: set POCL_CACHE_DIR."
)

CL = table(
    "CL_",
    {
        -1: ("DEVICE_NOT_FOUND", "no-device", NO_DEVICE),
        -2: ("DEVICE_NOT_AVAILABLE", "device-occupied"),
        -3: ("COMPILER_NOT_AVAILABLE", "library-missing", "Install the driver's OpenCL compiler."),
        -4: ("MEM_OBJECT_ALLOCATION_FAILURE", "out-of-memory"),
        # Drivers give these for a full device and for a faulting kernel alike.
        -5: ("OUT_OF_RESOURCES", VAGUE),
        -14: ("EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST", VAGUE),
        -6: ("OUT_OF_HOST_MEMORY", "out-of-memory", "Free some of the host's memory."),
        -11: ("BUILD_PROGRAM_FAILURE", "arch-unsupported", "Install a driver with OpenCL C 1.2."),
        -30: ("INVALID_VALUE",),
        -36: ("INVALID_COMMAND_QUEUE",),
        -54: ("INVALID_WORK_GROUP_SIZE",),
        -61: ("INVALID_BUFFER_SIZE", "out-of-memory"),
        -1001: (
            "PLATFORM_NOT_FOUND_KHR",
            "driver-missing",
            "Install the vendor's OpenCL driver, which puts a file in /etc/OpenCL/vendors.",
        ),
    },
)
