"""Matrix products through cuBLAS, which takes the paths that training takes."""

from __future__ import annotations

from typing import Any

from preflight.backends.base import codes, libraries
from preflight.backends.base.products import Product
from preflight.backends.cuda import errors, toolkit
from preflight.backends.cuda._ffi import ffi
from preflight.backends.cuda.driver import Cuda
from preflight.core.errors import DeviceError, Unavailable
from preflight.process import watchdog

_RELEASES = (13, 12, 11)
# The first cuBLAS with code for a compute capability. An older one would compile for minutes.
_FIRST_FOR_CHIP = {100: (12, 8), 89: (11, 11), 80: (11, 0)}
_TYPES = {"fp32": "32F", "tf32": "32F", "fp16": "16F", "bf16": "16BF"}


def _version(library: libraries.Library) -> tuple[int, int]:
    parts = {name: ffi.new("int *") for name in ("MAJOR_VERSION", "MINOR_VERSION")}
    for name, part in parts.items():
        function = library.handle.cublasGetProperty
        watchdog.call("cublasGetProperty", function, ffi.integer_const(name), part, on_device=False)
    return parts["MAJOR_VERSION"][0], parts["MINOR_VERSION"][0]


def find(driver_version: int, chip: int) -> libraries.Library | None:
    """Load the newest release of cuBLAS that this driver and this GPU can run."""
    oldest = max((first for least, first in _FIRST_FOR_CHIP.items() if chip >= least), default=())
    for release in _RELEASES:
        name = f"libcublas.so.{release}"
        if why := toolkit.why_not(release, driver_version, chip):
            watchdog.trace(f"{name} is not tried, since it {why}")
            continue
        for attempt in libraries.attempts(ffi, toolkit.search(name, "cublas", chip)):
            if isinstance(attempt, libraries.NotLoaded):
                watchdog.trace(str(attempt))
            elif _version(attempt) >= oldest:
                return attempt
            else:
                watchdog.trace(f"{attempt.path} is older than this GPU")
                break  # a later copy would be bound to this one's cuBLASLt, which is loaded now
    return None


class Cublas:
    """One cuBLAS handle, on one stream."""

    def __init__(self, cuda: Cuda, library: libraries.Library, stream: Any) -> None:
        self._cuda = cuda
        self._library = library
        self._has_run: set[tuple[str, int, int]] = set()
        handle = ffi.new("cublasHandle_t *")
        self._call("cublasCreate_v2", handle, slow=True)
        self._handle = handle[0]
        self._call("cublasSetStream_v2", self._handle, stream)

    def _call(self, name: str, *arguments: object, slow: bool = False, times: int = 1) -> None:
        function = self._library.symbol(name)

        def repeated(*arguments: object) -> int:
            """Make all calls under one deadline, so that the GPU never waits for the host."""
            return int(next(filter(None, (function(*arguments) for _ in range(times))), 0))

        if status := watchdog.call(name, repeated, *arguments, slow=slow):
            error = codes.translate(errors.CUBLAS, name, status)
            error.data.update(self._library.data())
            self._cuda.call("cuCtxSynchronize")  # if an earlier fault caused this, raise that one
            raise error

    def multiply(self, product: Product, times: int) -> None:
        """Queue `a @ b`, where `a` is stored by rows and `b` by columns."""
        form, size, depth, out, a, b = product
        constant, kind = ffi.integer_const, ffi.integer_const(f"CUDA_R_{_TYPES[form]}")
        try:
            self._call(
                "cublasGemmEx",
                self._handle,
                # cuBLAS stores by columns, so it is asked for the transpose of the result.
                *(constant("CUBLAS_OP_T"), constant("CUBLAS_OP_N"), size, size, depth),
                ffi.new("float *", 1),
                *(ffi.cast("void *", b.address), kind, depth),
                *(ffi.cast("void *", a.address), kind, depth),
                ffi.new("float *", 0),
                *(ffi.cast("void *", out.address), constant("CUDA_R_32F"), size),
                constant(
                    "CUBLAS_COMPUTE_32F_FAST_TF32" if form == "tf32" else "CUBLAS_COMPUTE_32F"
                ),
                constant("CUBLAS_GEMM_DEFAULT"),
                slow=(form, size, depth) not in self._has_run,  # it loads a kernel for each
                times=times,
            )
        except DeviceError as error:
            if error.cause == "arch-unsupported" and form != "fp32":
                raise Unavailable(f"cuBLAS has no {form} for this GPU") from None
            raise
        self._has_run.add((form, size, depth))

    def close(self) -> None:
        self._call("cublasDestroy_v2", self._handle)
