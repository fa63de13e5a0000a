"""GEMMs on an AMD GPU, with rocBLAS where it is installed."""

from __future__ import annotations

import glob
import os
from typing import Any

from preflight.backends.amd import errors
from preflight.backends.amd._ffi import ffi
from preflight.backends.amd.chips import Chip
from preflight.backends.amd.runtime import Hip
from preflight.backends.base import libraries
from preflight.backends.base.gemm import Format, Product
from preflight.backends.gpu.device import GpuDevice
from preflight.backends.gpu.driver import GpuDriver
from preflight.backends.gpu.gemm import Blas, GpuGemm
from preflight.process import watchdog

_TYPES: dict[Format, str] = {"fp32": "f32", "bf16": "bf16", "fp16": "f16"}
_IN_WHEELS = "../../_rocm_sdk_libraries*/lib/"


def _find_rocblas(hip: Hip, chip: Chip) -> libraries.Library | None:
    """rocBLAS aborts the process if it has no kernels for a chip, so look for those first."""
    try:
        library = hip.load_companion("librocblas", _IN_WHEELS)
    except libraries.NotLoaded as error:
        watchdog.trace(str(error))
        return None
    kernels = (
        os.environ.get("ROCBLAS_TENSILE_LIBPATH") or f"{os.path.dirname(library.path)}/rocblas"
    )
    if next(glob.iglob(f"{glob.escape(kernels)}/**/*{chip}*", recursive=True), None):
        return library
    watchdog.trace(f"{kernels} has no kernels for {chip}")
    return None


class Rocblas(Blas):
    """One rocBLAS handle."""

    name, errors = "rocBLAS", errors.ROCBLAS
    create, destroy = "rocblas_create_handle", "rocblas_destroy_handle"
    set_stream, gemm = "rocblas_set_stream", "rocblas_gemm_ex"

    def __init__(self, driver: GpuDriver, library: libraries.Library, stream: Any) -> None:
        super().__init__(driver, library, stream)
        # With atomics, the same inputs may give different bits, which a burn-in takes for a fault.
        mode = ffi.integer_const("rocblas_atomics_not_allowed")
        self._call("rocblas_set_atomics_mode", self._handle, mode)

    def _arguments(self, product: Product) -> tuple[object, ...]:
        form, size, depth, out, a, b = product
        constant, at = ffi.integer_const, self._driver.address
        kind = constant(f"rocblas_datatype_{_TYPES[form]}_r")
        wide = constant("rocblas_datatype_f32_r")
        result = (at(out.address), wide, size)
        return (
            *(constant("rocblas_operation_transpose"), constant("rocblas_operation_none")),
            *(size, size, depth, ffi.new("float *", 1)),
            *(at(b.address), kind, depth, at(a.address), kind, depth),
            *(ffi.new("float *", 0), *result, *result),
            *(wide, constant("rocblas_gemm_algo_standard"), 0, 0),
        )


class AmdGemm(GpuGemm):
    """The GEMMs of one AMD GPU."""

    def __init__(self, device: GpuDevice, hip: Hip, chip: Chip) -> None:
        super().__init__(device)
        self._chip = chip
        self._prefer(Rocblas, _find_rocblas(hip, chip), f"install ROCm's rocblas for {chip}")

    def formats(self) -> list[Format]:
        return [form for form in _TYPES if form == "fp32" or form in self._chip.matrix_formats]
