"""Compiles the simulated drivers against the vendors' headers, whenever their source changes."""

import fcntl
import hashlib
import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
VENDOR = ROOT / ".vendor"
REAL_CURAND = VENDOR / "curand/lib/libcurand.so.10"
REAL_CUBLAS = VENDOR / "cublas/lib/libcublas.so.12"
CUDA_HEADERS = [VENDOR / part / "include" for part in ("cuda", "cublas", "curand", "nvml", "nvcc")]
ACL_HEADERS = VENDOR / "acl/acl/inc"
AMD_HEADERS = [VENDOR / part for part in ("hip", "hiprtc", "rocblas")]
NEEDS = [*CUDA_HEADERS, ACL_HEADERS, *AMD_HEADERS]
REAL_ROCM = VENDOR / "rocm6"
HIP_SOURCES = ROOT / "preflight/backends/amd"

_HAL = "driver/libascend_hal.so"
_ACL = "cann-8.5/lib64/libascendcl.so"
# file: (source, flags and libraries to link). A stage needs only the stages before it.
_STAGES = [
    {
        "root/libroot.so": ("libroot", ["-w"]),
        "cuda/libcuda.so.1": ("libcuda", []),
        "nvml/libnvidia-ml.so.1": ("libnvml", []),
        "nvml-r470/libnvidia-ml.so.1": ("libnvml", ["-DR470"]),
        _HAL: ("libascend_hal", []),
        "devlib/libascend_hal.so": ("libascend_hal", ["-DSTUB"]),
        "dcmi/libdcmi.so": ("libdcmi", []),
    },
    {
        "curand/libcurand.so.10": (
            "libcurand",
            [f'-DREAL_CURAND="{REAL_CURAND}"', "cuda/libcuda.so.1"],
        ),
        "cublas/libcublas.so.12": ("libcublas", ["cuda/libcuda.so.1"]),
        "cann-8.1/lib64/libascendcl.so": ("libascendcl", [_HAL]),
        _ACL: ("libascendcl", ["-DCANN85", _HAL]),
    },
    {
        "cann-8.1/lib64/libopapi.so": ("libopapi", ["-DMATH", "-DNN", _ACL]),
        "cann-8.5/lib64/libopapi_math.so": ("libopapi", ["-DMATH", _ACL]),
        "cann-8.5/lib64/libopapi_nn.so": ("libopapi", ["-DNN", _ACL]),
        "cann-8.5/lib64/libnnopbase.so": ("libnnopbase", [_ACL]),
    },
]
_HIP, _AMD = "rocm/libamdhip64.so.6", "-D__HIP_PLATFORM_AMD__"
_MATRICES = ["-DPF_GENERATION=9", "-DPF_HAS_fp16", "-DPF_HAS_bf16", "-DPF_HAS_int8"]
# ROCm runs only on x86-64, so these are not cross-compiled.
_AMD_STAGES = [
    {
        "kernels/gfx942.so": ("hip_kernels", [*_MATRICES, "-DPF_HAS_tf32", "-DPF_CDNA=3", "-w"]),
        "kernels/gfx90a.so": ("hip_kernels", [*_MATRICES, "-DPF_CDNA=2", "-w"]),
        "kernels/gfx1100.so": ("hip_kernels", ["-DPF_GENERATION=11", "-DPF_CDNA=0", "-w"]),
        _HIP: ("libamdhip64", [_AMD, "-O1"]),
        "rocm/libhiprtc.so.6": ("libhiprtc", [_AMD, "-O1"]),
    },
    {"rocm/librocblas.so.4": ("librocblas", [_AMD, _HIP])},
]


def _compile(compiler, folder, target, source, more):
    (folder / target).parent.mkdir(parents=True, exist_ok=True)
    command = [*compiler, "-std=c++17", "-O3", "-shared", "-fPIC", "-fno-gnu-unique"]
    command += [
        "-Wall",
        "-U_FORTIFY_SOURCE",  # which forbids a longjmp between fibers
        "-Wno-unknown-pragmas",
        "-Wl,-Bsymbolic",
        f"-Wl,-soname,{Path(target).name}",
    ]
    command += [f'-DKERNELS="{folder}/kernels"']
    command += [f"-isystem{headers}" for headers in NEEDS]
    command += [HERE / f"{source}.cpp", *more, "-ldl", "-o", target]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def libraries(cross=None):
    """The folder of the built simulated drivers. `cross` is another architecture: "aarch64"."""
    compiler = [f"{cross}-linux-gnu-g++"] if cross else ["g++", "-march=native"]
    digest = hashlib.sha256(str(ROOT).encode())
    kernels = [*(ROOT / "native").rglob("*.*"), *HIP_SOURCES.glob("*.hip")]
    for source in sorted([*HERE.glob("*.h"), *HERE.glob("*.cpp"), *kernels]):
        digest.update(source.read_bytes())
    digest.update(Path(__file__).read_bytes())
    cache = ROOT / "build" / (f"fakes-{cross}" if cross else "fakes")
    folder = cache / digest.hexdigest()[:12]
    cache.mkdir(parents=True, exist_ok=True)
    with open(cache.with_suffix(".lock"), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "done").exists():
            shutil.rmtree(cache)
            with ThreadPoolExecutor(os.cpu_count()) as pool:
                for stage in _STAGES if cross else [*_AMD_STAGES, *_STAGES]:
                    jobs = [(compiler, folder, target, *how) for target, how in stage.items()]
                    list(pool.map(lambda job: _compile(*job), jobs))
            shutil.copy(folder / "cann-8.5/lib64/libnnopbase.so", folder / "cann-8.1/lib64")
            for chip in ("gfx942", "gfx90a", "gfx1100"):
                kernel_file = folder / f"rocm/rocblas/library/TensileLibrary_lazy_{chip}.dat"
                kernel_file.parent.mkdir(parents=True, exist_ok=True)
                kernel_file.touch()
            (folder / "done").touch()
    return folder
