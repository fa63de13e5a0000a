"""The messages of PyTorch, TensorFlow, JAX, MXNet, CuPy, Paddle, vLLM and similar frameworks."""

from preflight.logs import extractors
from preflight.logs.signature import Maker, Role

_cuda, _any = Maker("cuda"), Maker(None)
_FORKED = (
    "{in DataLoader worker process|os.fork() was called|ForkPoolWorker-#|ForkProcess-#"
    "|Booting worker with pid}"
)
_NOT_INITIALIZED = (
    "{CUDA error:|CUDA error(3),|CUDA_ERROR_NOT_INITIALIZED:|cudaErrorInitializationError:"
    "|cuInit failed:} initialization error"
)

SIGNATURES = (
    # Memory
    _cuda.fault("out-of-memory", "CUDA out of memory", reader=extractors.torch_memory),
    _any.fault(
        "device-occupied",
        "Free memory on device ~ on startup is less than desired",
        reader=extractors.vllm_memory,
    ),
    _any.fault(
        "device-occupied",
        "Error in memory profiling. Initial free memory",
        "Some GPUs may be occupied by other processes",
    ),
    _any.fault(
        "out-of-memory",
        "OOM when allocating tensor",
        "Allocator (GPU_#_bfc) ran out of memory trying to allocate",
        "Dst tensor is not initialized",
        "{RESOURCE_EXHAUSTED|ResourceExhaustedError}: ~ {Out of memory|OOM|Failed to allocate}",
        "Out of memory while trying to allocate",
        "Out of memory allocating # bytes",
        "Ran out of memory in memory space",
        "Out of memory error on {GPU|NPU|XPU}",
        "cudaMalloc{| retry} failed",
        "Memory allocation failed out of memory",
        "std::bad_alloc: out_of_memory",
        "Failed to allocate memory for requested buffer of size",
        "unable to allocate {CUDA|ROCm}# buffer",
        "Allocation on device # would exceed allowed memory",
        "OutOfMemoryError: Allocation on device",
        "{GPU|device} {|ran} out of memory",
        "VK_ERROR_OUT_OF_DEVICE_MEMORY",
        "CL_MEM_OBJECT_ALLOCATION_FAILURE",
    ),
    _any.symptom(
        "out-of-memory",
        "{torch|cuda|memory}.OutOfMemoryError:",
        "NVML_SUCCESS == r INTERNAL ASSERT FAILED * CUDACachingAllocator",  # on a MIG instance
    ),
    _any.fault(
        "out-of-memory",
        "No available memory for the cache blocks",
        "larger than the {available KV cache memory|maximum number of tokens that can be stored}",
        "Not enough memory. Please try to increase --mem-fraction-static",
        fix="The model leaves too little memory for its KV cache. Reduce its maximum context "
        "length, give it a larger share of the device, or use more devices.",
    ),
    _any.sign(
        Role.HARMLESS,
        "Allocator ~ ran out of memory trying to allocate * this is not a failure",
        "Couldn't open CUDA library libcupti",
        "Failed to import from vllm._C * cannot open shared object file",
        "error during autotuning ^ Ignoring this choice",
        "Could not load dynamic library '{libnvinfer|libcupti} * cannot open shared object file",
        "Failed to load image Python extension: * {cannot open shared object|undefined symbol}",
        "Failed to open libibverbs.so",
        "{NET|TUNER|PROFILER|ENV}/Plugin: * cannot open shared object file",
        "from LD_PRELOAD cannot be preloaded (cannot open shared object file",
        "Unable to initialize backend '{tpu|rocm} * cannot open shared object file",
    ),
    # Devices
    _cuda.fault(
        "driver-missing",
        "Found no NVIDIA driver on your system",
        "libcuda.so cannot found",
    ),
    _any.fault(
        "no-device",
        "No {CUDA|HIP} GPUs are available",
        "No {CUDA|CUDA-capable|GPU|NPU} {device|devices} {found|available|detected}",
        "No {GPU|GPUs|supported gpu backend} {found|available|detected|was detected}",
        "No visible GPU devices",
        "no GPUs found",
        "Attempting to deserialize object on {a CUDA device|CUDA device|a NPU device}",
        "{AssertionError|RuntimeError}: Invalid device id",
        "device >= 0 && device < num_gpus",
        "You requested gpu ~ But your machine only has",
        "Invalid CUDA 'device ~ requested",
        "number of required {GPU|NPU}s exceeds the total number of available",
        "World size (#) is larger than the number of available GPUs",
        "Unknown backend: 'gpu' requested, but no platforms",
        "GPU id must be less than GPU count",
        "Invalid CUDAPlace(#), must inside",
        "{AssertionError|RuntimeError}: ~ {need|require}{s|} {a|an|at least #|} {GPU|NPU}",
    ),
    _any.symptom(
        "no-device",
        "Failed to infer device type",
        "CL_PLATFORM_NOT_FOUND_KHR",
        "clGetPlatformIDs failed",
        "{Error|Exception}: ~ {CUDA|GPU|NPU} {is not available|not available|unavailable}",
        "Torch is not able to use GPU",
        "torch.cuda.is_available() {should be True but is False|AssertionError}",
        "where False = <function is_available",
        "Cannot assign a device {for operation|to node} ^ GPU",
        "Cannot access accelerator device when none is available",
        "Found # active drivers ([]). There should only be one",
    ),
    _any.symptom(
        "init-failed",
        "Unable to initialize backend '{cuda|gpu}",
        "no supported devices found for platform CUDA",
    ),
    _any.fault(
        "forked-after-init",
        "Cannot re-initialize {CUDA|NPU|XPU} in forked subprocess",
        "CUDA initialized before forking",
        "Lightning can't create new processes if CUDA is already initialized",
        "CUDA has been initialized before the `notebook_launcher",
        f"{_FORKED} ^ {_NOT_INITIALIZED}",
        f"{_NOT_INITIALIZED} * Process Fork{{PoolWorker|Process}}-#",
    ),
    # Builds
    _cuda.fault(
        "arch-unsupported",
        "is not compatible with the current PyTorch installation",
        "PyTorch no longer supports this GPU because it is too old",
        "Minimum and Maximum cuda capability supported by this version of PyTorch",
        "FlashAttention only supports {Ampere|Turing}",
        "only supported on GPUs with compute capability",
        "is not supported for the current GPU. Minimum capability",
        "too old to be supported by the triton GPU compiler",
        "not supported in this architecture. The supported fp8 dtypes",
        "requires device with capability ~ but your GPU has capability",
        "Unknown CUDA arch",
        "Mismatched GPU Architecture",
        "Target GPU SM # is not supported by this TensorRT",
        "has no device code compatible with CUDA arch",
    ),
    _any.fault(
        "library-missing",
        "{Torch|PyTorch} {not|is not|was not} compiled with {CUDA|NPU|ROCm}",
        "Cannot use GPU because {you have installed CPU version|there is no GPU detected}",
        "Compile with USE_CUDA=1 to enable GPU usage",
        "Distributed package doesn't have {NCCL|HCCL} built in",
        "a CUDA-enabled jaxlib is not installed",
        fix="This build of the framework has no support for the device. Install a build that "
        "supports it.",
    ),
    _any.fault(
        "library-missing",
        "CUDA_HOME {environment variable is not set|does not exist}",
        "nvcc: {command not found|not found}",
        "No such file or directory: ~ nvcc",
        "libdevice not found at",
        "DNN library is not found",
        "Cannot dlopen some GPU libraries",
        "CuPy failed to load",
        "Cannot load cudnn shared library",
        "third-party dynamic library ~ that Paddle depends on is not configured correctly",
        "Unable to load {cuDNN|cuSPARSE|cuBLAS|cuFFT|cuSOLVER|cuPTI}. Is it installed",
    ),
    # Results
    _any.fault("wrong-result", "Mismatched elements: #", reader=extractors.mismatches),
    _any.fault(
        "wrong-result",
        "{Tensor-likes|Scalars|Tensors} are not {close|equal}",
        "Not equal to tolerance rtol",
        "Arrays are not almost equal",
        "where False = <{function|built-in method} allclose",
        "Error # exceeds tolerance rtol",
        "data_expected_std: * data_me_error",
        "Jacobian mismatch for output",
        "Results do not match the reference",
        "Arrays are not equal",
    ),
    _any.symptom(
        "hang",
        "RPC call to ~ timed out",
        "Engine iteration timed out",
        "Watchdog timeout (self.watchdog_timeout",
    ),
    _any.symptom(
        "hang",
        "DeepEP ~ timeout",
        "Horovod * [missing ranks:",
        "Termination timeout for * rendezvous",
        ending="collective-timeout",
    ),
    _any.sign(
        Role.EXCUSE,
        "[TRT] {INVALID_ARGUMENT|INVALID_CONFIG|Error Code #: Serialization}",
    ),
    _any.sign(
        Role.FOLLOW_ON,
        "ChildFailedError",
        "EngineDeadError",
        "ActorDiedError",
        "Engine {core initialization failed|process failed to start}",
        "Connection {reset|closed} by peer",
        "DataLoader worker ~ exited unexpectedly",
    ),
)
