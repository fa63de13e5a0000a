"""GEMMs on an NVIDIA GPU, with cuBLAS where it is installed."""

from __future__ import annotations

from preflight.backends.base import libraries
from preflight.backends.base.gemm import Format, Peak, Product
from preflight.backends.cuda import errors, peaks, toolkit
from preflight.backends.cuda._ffi import ffi
from preflight.backends.gpu.device import GpuDevice
from preflight.backends.gpu.gemm import Blas, GpuGemm
from preflight.process import watchdog

_CUBLAS_RELEASES = (13, 12, 11)
# The first cuBLAS with code for a compute capability. An older one would compile for minutes.
_FIRST_CUBLAS = {100: (12, 8), 89: (11, 11), 80: (11, 0)}
_TYPES = {"fp32": "32F", "tf32": "32F", "fp16": "16F", "bf16": "16BF"}

# The first compute capability that has each format.
_FIRST_CHIPS: dict[Format, int] = {"fp32": 0, "tf32": 80, "bf16": 80, "fp16": 70}


def _cublas_version(library: libraries.Library) -> tuple[int, int]:
    parts = {name: ffi.new("int *") for name in ("MAJOR_VERSION", "MINOR_VERSION")}
    for name, part in parts.items():
        function = library.handle.cublasGetProperty
        watchdog.call("cublasGetProperty", function, ffi.integer_const(name), part, on_device=False)
    return parts["MAJOR_VERSION"][0], parts["MINOR_VERSION"][0]


def find_cublas(driver_version: int, chip: int) -> libraries.Library | None:
    """Load the newest release of cuBLAS that this driver and this GPU can run."""
    oldest = max((first for least, first in _FIRST_CUBLAS.items() if chip >= least), default=())
    for release in _CUBLAS_RELEASES:
        name = f"libcublas.so.{release}"
        if why := toolkit.why_not(release, driver_version, chip):
            watchdog.trace(f"{name} is not used, since it {why}")
            continue
        for attempt in libraries.attempts(ffi, toolkit.search(name, "cublas", chip)):
            if isinstance(attempt, libraries.NotLoaded):
                watchdog.trace(str(attempt))
            elif _cublas_version(attempt) >= oldest:
                return attempt
            else:
                watchdog.trace(f"{attempt.path} is older than this GPU")
                break  # a later copy would be bound to this one's cuBLASLt, which is loaded now
    return None


class Cublas(Blas):
    """One cuBLAS handle."""

    name, errors = "cuBLAS", errors.CUBLAS
    create, destroy = "cublasCreate_v2", "cublasDestroy_v2"
    set_stream, gemm = "cublasSetStream_v2", "cublasGemmEx"

    def _arguments(self, product: Product) -> tuple[object, ...]:
        form, size, depth, out, a, b = product
        constant, kind = ffi.integer_const, ffi.integer_const(f"CUDA_R_{_TYPES[form]}")
        return (
            *(constant("CUBLAS_OP_T"), constant("CUBLAS_OP_N"), size, size, depth),
            ffi.new("float *", 1),
            *(ffi.cast("void *", b.address), kind, depth),
            *(ffi.cast("void *", a.address), kind, depth),
            ffi.new("float *", 0),
            *(ffi.cast("void *", out.address), constant("CUDA_R_32F"), size),
            constant("CUBLAS_COMPUTE_32F_FAST_TF32" if form == "tf32" else "CUBLAS_COMPUTE_32F"),
            constant("CUBLAS_GEMM_DEFAULT"),
        )


class CudaGemm(GpuGemm):
    """The GEMMs of one NVIDIA GPU."""

    def __init__(self, device: GpuDevice, name: str, chip: int) -> None:
        super().__init__(device)
        self._name = name
        self._chip = chip
        driver_version = device.driver.get("cuDriverGetVersion")
        remedy = toolkit.how_to_install("cublas", "cublas", driver_version, chip)
        self._prefer(Cublas, find_cublas(driver_version, chip), remedy)

    def formats(self) -> list[Format]:
        return [form for form, first in _FIRST_CHIPS.items() if self._chip >= first]

    def peak(self, form: Format, mhz: float) -> Peak:
        return peaks.peak(self._name, self._chip, self._device.units.count(), form, mhz)
