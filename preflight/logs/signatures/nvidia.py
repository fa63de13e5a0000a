"""NVIDIA's libraries, tools, container toolkit and kernel module. Error codes are in codes.py."""

from preflight.backends.cuda.errors import DRIVER
from preflight.logs import extractors
from preflight.logs.fixes import ALL_REDUCE, CLUSTER
from preflight.logs.signature import Maker, Role
from preflight.logs.signatures.codes import CUDA_SAYS

_make = Maker("cuda")
fault, symptom, sign = _make.fault, _make.symptom, _make.sign

_LIBRARY = "{CUBLAS|CUDNN|CUSOLVER|CUSPARSE}_STATUS"
NOT_LOADED = "{cannot open shared object|No such file|file too short|not found|cannot be found}"

SIGNATURES = (
    # The kernel log
    sign(Role.VAGUE, "Xid (PCI", "Xid {error|} #", reader=extractors.xid),
    fault(
        "device-lost",
        "fallen off the bus",
        "Unable to determine the device handle for GPU",
        "Timeout {waiting for RPC|after #s of waiting for RPC response} from {GSP|GPU}",
        "NV_ERR_GPU_IS_LOST",
        "NV_ERR_RESET_REQUIRED",
        "Unable to change power state from {D3cold|D3hot} to D0, device inaccessible",
    ),
    fault(
        "memory-fault",
        "uncorrectable double bit error",
        "{Remapping Failure Occurred|Pending Page Blacklist|Pending Page Retirement}: Yes",
        "Remapped Rows ~ Uncorrectable Error # Pending: Yes",
        "DCGM_FR_{VOLATILE_DBE_DETECTED|ROW_REMAP_FAILURE|UNCONTAINED_ERROR|FAULTY_MEMORY}",
        "DCGM_FR_{PENDING_ROW_REMAP|PENDING_PAGE_RETIREMENTS|MEMORY_MISMATCH}",
    ),
    fault(
        "link-fault",
        "SXid (PCI ~ : #, Fatal",
        "NVLink: fatal error detected",
        "NVSwitch fatal error",
        "DCGM_FR_{NVLINK_DOWN|NVLINK_ERROR_CRITICAL|NVSWITCH_FATAL_ERROR}",
    ),
    sign(Role.HARMLESS, "SXid (PCI ~ : #, Non-fatal"),
    fault("init-failed", "RmInitAdapter failed", "rm_init_adapter failed"),
    fault(
        "init-failed",
        "NVIDIA probe routine {failed|was not called} for",
        "nvidia: probe of ~ failed with error",
        "probe with driver nvidia failed",
        "PCI I/O region assigned to your NVIDIA device is invalid",
        "None of the NVIDIA {devices|graphics adapters} were initialized",
        headline="The NVIDIA kernel module could not bind to a GPU.",
        fix="Read the NVRM lines before this message. Unload nouveau or vfio if one holds the "
        "GPU, enable large PCI regions (Above 4G Decoding) in the firmware, or reseat the card.",
    ),
    fault(
        "driver-mismatch",
        "installed in this system is not supported by {the|open}",
        "requires use of the NVIDIA open kernel modules",
        "installed in this system is NVRM: {not supported by the|supported through the NVIDIA}",
        headline="This version or type (open or proprietary) of the kernel module does not "
        "support the GPU.",
        fix="Install the driver that the NVRM lines name.",
    ),
    fault("driver-mismatch", "NVRM: API mismatch", "kernel version # does not match DSO version"),
    # The driver
    fault(
        "driver-missing",
        "couldn't communicate with the NVIDIA driver",
        "Module nvidia{|-uvm|-current} not found",
        "could not insert 'nvidia",
        "NVIDIA Driver was not detected",
        "NVIDIA kernel {module|driver} {is not|not} loaded",
        "kernel driver does not appear to be running on this host",
        "nvidia-smi: {command not found|not found|executable file not found}",
        "NVIDIA-SMI couldn't find libnvidia-ml.so",
        f"{{libcuda.so|libcuda.so.1|libnvidia-ml.so|libnvidia-ml.so.1}}: {NOT_LOADED}",
        "{Could not load|Failed to load|Unable to load|Cannot load} ~ {libcuda.so|nvcuda.dll}",
        "CUDA driver library cannot be found",
        "cuInit: UNKNOWN ERROR (303",
        "WSL environment detected but no adapters were found",
    ),
    fault(
        "no-device",
        "No devices were found",
        "{/dev/nvidia#|/dev/nvidiactl}: No such {file|device}",
        "nvidia-container-cli: device error: ~ unknown device",
        "Insufficient nvidia.com/gpu",
        "requested number of devices unavailable for",
        fix=DRIVER[100].fix,
    ),
    fault(
        "no-permission",
        "/dev/nvidia ~ {Permission denied|Operation not permitted}",
        "nvidia-container-cli: * {permission denied|operation not permitted}",
    ),
    fault(
        "no-permission",
        "Failed to initialize NVML: Unknown Error",
        fix="A running container loses its GPUs when the host reloads systemd. Restart the "
        "container, and give it the device nodes /dev/nvidia* with --device or CDI.",
    ),
    fault(
        "fabric-not-ready",
        "Failed to start ~ fabric manager",
        "fabric manager NVIDIA GPU driver interface version ~ don't match",
        "nvidia-fabricmanager.service: {Failed|Control process exited}",
        "Fabric State: In Progress",
    ),
    fault(
        "fabric-not-ready",
        "Failed to bind NVLink SHARP (NVLS) Multicast memory",
        "MNNVL ~ is available but not {working|supported} on this system",
        fix="Check nvidia-fabricmanager, and nvidia-imex across hosts. NCCL_NVLS_ENABLE=0 or "
        "NCCL_MNNVL_ENABLE=0 turns the feature off.",
        command=ALL_REDUCE,
    ),
    # The container toolkit
    fault(
        "driver-missing",
        "could not select device driver ~ with capabilities",
        "{unknown or invalid runtime name|Unknown runtime specified}: nvidia",
        "no runtime for nvidia is configured",
        "unresolvable CDI devices",
        "RuntimeHandler nvidia not supported",
        "did you configure the NVIDIA Container Toolkit",
        "nvidia-{ctk|docker}: command not found",
        "{fork/exec|exec:|stat|error executing hook} ~ nvidia-container-{runtime|toolkit} * "
        "{no such file|not found}",
        "failed to discover GPU vendor from CDI",
        "nvidia-container-{runtime|runtime-hook|cli}: {executable file not found|no such file}",
        headline="The container engine cannot give GPUs to a container.",
        fix="Install the NVIDIA Container Toolkit, run `nvidia-ctk runtime configure`, and "
        "restart the container engine.",
    ),
    fault(
        "driver-mismatch",
        "unsatisfied condition: cuda",
        "NVIDIA driver on your system is too old",
        "CUDA Driver version found is #. Minimum requirement is",
        "built for NVIDIA Driver Release ~ or later, but * compatibility mode is UNAVAILABLE",
        "Unsupported .version #; current version is",
        "libcuda.so ~ undefined symbol",
        "undefined symbol: {cuTensorMapEncode|cuGetProcAddress|nvmlDevice}",
        fix=DRIVER[35].fix,
    ),
    symptom(
        "init-failed",
        "nvidia-container-cli: {initialization|detection|mount|ldcache} error",
        "Failed to initialize NVML",
        "{cuInit|cuDevicePrimaryCtxRetain|cuCtxCreate|cudaGetDeviceCount} failed",
        "failed call to cuDevicePrimaryCtxRetain",
        "Unexpected error from cudaGetDeviceCount",
        "CUDA driver initialization failed",
        "CUDA initialization failure",
        "failed to initialize CUDA",
        "Error at driver init",
    ),
    fault(
        "init-failed",
        "CUDA unknown error - this may be due to an incorrectly set up environment",
        "cuInit{| failed| returned| results in}: {CUDA_ERROR_UNKNOWN|unknown error|999}",
        "/dev/nvidia-uvm: {No such|Input/output error}",
        fix=DRIVER[999].fix,
    ),
    # Compilers and kernels
    fault(
        "arch-unsupported",
        "invalid device function",
        "cudaErrorInvalidDeviceFunction",
        "Unsupported gpu architecture",
        "Value 'sm_# ~ is not defined for option 'gpu-name",
        "invalid value for --gpu-architecture",
        "requires .target sm_#",
        "not supported on .target 'sm_#",
        f"{_LIBRARY}_ARCH_MISMATCH",
        "CUDNN_STATUS_NOT_SUPPORTED_ARCH_MISMATCH",
    ),
    fault(
        "kernel-fault",
        "thread: [#] Assertion",
        "Invalid __{global|shared|local}__ {read|write} of size",
        "Warp {Illegal|Out of range|Misaligned} {Address|Instruction}",
    ),
    symptom(
        "kernel-fault",
        "too many resources requested for launch",
        "invalid configuration argument",
        "cudaError{InvalidConfiguration|LaunchOutOfResources}",
        "CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES",
        "out of resource: shared memory, Required",
        fix="The kernel launch asks for more resources than this GPU has. Check for an empty or "
        "huge input, and use a smaller block.",
    ),
    # cuBLAS, cuDNN and similar libraries
    fault(
        "out-of-memory",
        f"{_LIBRARY}_ALLOC_FAILED",
        "CUFFT_ALLOC_FAILED",
        "CUDNN_STATUS_INTERNAL_ERROR_{DEVICE|HOST}_ALLOCATION_FAILED",
        "Failed to CUDA {calloc|malloc|calloc async|host alloc} # bytes",
        "{cudaMalloc|cuMemAlloc|cudaMallocAsync|cudaHostAlloc|cuMemCreate} ~ out of memory",
        "CUDA error at * out of memory",
    ),
    symptom(
        "out-of-memory",
        f"{_LIBRARY}_NOT_INITIALIZED",
        "{Could not|failed to} create {cudnn|cublas} handle",
        "Failed to get convolution algorithm",
        "Unable to find a valid cuDNN algorithm",
        "Blas {GEMM|SGEMM|xGEMM} launch failed",
        fix="The library could not initialise, usually because too little device memory was "
        "free. Leave some memory free. If enough is free, match the library to the framework's "
        "CUDA version.",
    ),
    symptom("kernel-fault", f"{_LIBRARY}_{{EXECUTION_FAILED|MAPPING_ERROR}}", "CUFFT_EXEC_FAILED"),
    fault(
        "library-missing",
        "CUDNN_STATUS_{SUBLIBRARY_LOADING_FAILED|RUNTIME_PREREQUISITE_MISSING}",
        "{Could not load library|Could not locate|Unable to load any of} {libcu|cudnn|cublas}",
        "Library {libcublas|libcudnn|cublas64} ~ is not found",
        "failed to open {libnvrtc|nvrtc}-builtins",
        "{libcublas|libcudnn|libcudart|libcusparse|libnvJitLink} ~ not found in the system path",
    ),
    fault(
        "driver-mismatch",
        "CUDNN_STATUS_{|SUBLIBRARY_}VERSION_MISMATCH",
        "Loaded runtime CuDNN library: # but source was compiled with",
        "cuDNN version incompatibility",
        "detected CUDA version ~ mismatches the version that was used to compile",
        "were compiled with different CUDA {major|} versions",
        "Installed CUDA version # does not match the version torch was compiled with",
        "undefined symbol: {__nvJitLink|nccl|cublas|cudnn|cuda|cupti}",
        "version `{libcu|libnvJitLink} ~ not {found|defined}",
        fix="Use CUDA libraries from the release that the framework was built with. Look for "
        "another copy in LD_LIBRARY_PATH.",
        owner="job",
    ),
    symptom(
        "driver-mismatch",
        "DNN library initialization failed",
        headline="cuDNN did not start.",
        fix="Use the cuDNN release that the framework was built with, and leave some device "
        "memory free. Look for another copy in LD_LIBRARY_PATH.",
        owner="job",
    ),
    # NCCL
    fault(
        "wrong-result",
        "Out of bounds values: # FAILED",
        headline="nccl-tests got wrong sums. That program is known to be correct, so this is not "
        "a bug in the job.",
        fix="Run nccl-tests on fewer hosts and GPUs, to find the faulty GPU or the link. On a "
        "host with PCIe switches, also check that ACS and the IOMMU allow copies between GPUs.",
        owner="hardware",
        command=ALL_REDUCE,
    ),
    fault(
        "no-device",
        "Duplicate GPU detected",
        "Multiple Ranks are using the same GPU",
        fix="Two ranks share a GPU. Start at most one rank per GPU, and set each rank's device.",
    ),
    symptom(
        "hang",
        "Watchdog caught collective operation timeout",
        "Timeout(ms)=#) ran for # milliseconds before timing out",
        "ProcessGroupNCCL's watchdog got stuck",
        "Heartbeat monitor timed out",
        "NCCL {timeout|timed out|watchdog timeout|operation timed out}",
        "failed to pass monitoredBarrier",
        ending="collective-timeout",
        command=CLUSTER,
    ),
    sign(
        Role.VAGUE,
        "Error: CUDA error",
        "what(): CUDA error",
        "cu:#: CUDA error",
        "NCCL WARN Cuda failure",
        "nccl{UnhandledCuda|System|Internal}Error",
        "NCCL ~ unhandled {cuda|system} error",
        f"{_LIBRARY}_INTERNAL_ERROR",
        "CUFFT_INTERNAL_ERROR",
    ),
    sign(
        Role.FOLLOW_ON,
        "ncclRemoteError",
        "NCCL communicator was aborted",
        "Some NCCL operations have failed or timed out",
        "remote process exited or there was a network error",
        "operation failed due to a previous error during capture",
        f"{CUDA_SAYS} context is destroyed",
    ),
    symptom(
        "crash",
        "{Segmentation fault|SIGSEGV|Caught signal 11} * lib{cuda.so|nccl.so|cudnn|cublas}",
        "segfault at * in {libcuda.so|libnvidia|libnccl.so|libcudnn|libcublas}",
        ending="signal",
    ),
)
