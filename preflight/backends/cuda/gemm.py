"""GEMMs on a GPU. cuBLAS is preferred, because it uses the same code paths as training."""

from __future__ import annotations

from typing import Any, cast

from preflight.backends.base import codes, libraries
from preflight.backends.base.gemm import STORED, Format, KernelGemm, Peak, Product
from preflight.backends.base.kernels import KernelDevice
from preflight.backends.base.protocol import Device, Tensor, allocating
from preflight.backends.cuda import errors, peaks, toolkit
from preflight.backends.cuda._ffi import ffi
from preflight.backends.cuda.driver import Clock, Cuda
from preflight.backends.cuda.kernels import Kernels
from preflight.core.errors import DeviceError, Unavailable
from preflight.process import watchdog

_CUBLAS_RELEASES = (13, 12, 11)
# The first cuBLAS with code for a compute capability. An older one would compile for minutes.
_FIRST_CUBLAS = {100: (12, 8), 89: (11, 11), 80: (11, 0)}
_TYPES = {"fp32": "32F", "tf32": "32F", "fp16": "16F", "bf16": "16BF"}

# The first compute capability that has each format.
_FIRST_CHIPS: dict[Format, int] = {"fp32": 0, "tf32": 80, "bf16": 80, "fp16": 70}
_TRIAL_SIZE = 256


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
            watchdog.trace(f"{name} is not tried, since it {why}")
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


class CudaGemm(KernelGemm):
    """Runs GEMMs with cuBLAS where it works, and otherwise with our own kernels.

    They have their own stream, so that a memory test can run in parallel with them.
    """

    def __init__(
        self, device: KernelDevice, cuda: Cuda, name: str, chip: int, kernels: Kernels
    ) -> None:
        super().__init__(device)
        self._name = name
        self._chip = chip
        self._kernels = kernels
        self._clock = Clock(cuda)
        flags = ffi.integer_const("CU_STREAM_NON_BLOCKING")
        self._stream = cuda.get("CUstream", "cuStreamCreate", flags)
        self._cublas: Cublas | None = None
        library = find_cublas(driver_version := cuda.get("int", "cuDriverGetVersion"), chip)
        error = self._start_cublas(cuda, library) if library else None
        if self._cublas:
            self.library, self.is_tuned = "cuBLAS", True
            return
        way = toolkit.how_to_install("cublas", "cublas", driver_version, chip)
        self.why_untuned = f"for lack of a usable cuBLAS ({way})"
        if library and error:
            reason = f"{error} in {library.path}"
            self.why_untuned += f": {reason}"
            # An unsuitable copy is no sign of a problem, since the job may never load it.
            if error.cause not in errors.UNSUITABLE_LIBRARY:
                self.library_error = reason

    def _start_cublas(self, cuda: Cuda, library: libraries.Library) -> DeviceError | None:
        """Use cuBLAS if it can run a first multiplication. Otherwise return its error.

        An error of the context is raised. So is every later error of cuBLAS, because a library
        that has worked once is compatible with the GPU.
        """
        shape = (_TRIAL_SIZE, _TRIAL_SIZE)
        with allocating(cast(Device, self._device)) as arena:
            out, factor = (arena.empty(shape, STORED["fp32"]) for _ in range(2))
            try:
                started = Cublas(cuda, library, self._stream)
                started.multiply(Product("fp32", *shape, out, factor, factor), 1)
            except DeviceError as error:
                if not error.call.startswith("cublas"):
                    raise
                return error
            self._device.wait()
        self._cublas = started
        return None

    def formats(self) -> list[Format]:
        return [form for form, first in _FIRST_CHIPS.items() if self._chip >= first]

    def peak(self, form: Format, mhz: float) -> Peak:
        return peaks.peak(self._name, self._chip, self._device.units.count(), form, mhz)

    def transposed(self, form: Format) -> tuple[bool, bool]:
        return (False, True) if self._cublas else super().transposed(form)

    def queue(self, kernel: str, *tensors: Tensor, **fields: object) -> None:
        args = self._device.arguments(*tensors, **fields)
        self._kernels.enqueue(f"pf_{kernel}", args, self._stream)

    def multiply(self, product: Product, times: int) -> None:
        multiply = self._cublas.multiply if self._cublas else super().multiply
        multiply(product, times)

    def timed(self, product: Product, times: int) -> float:
        self._device.wait()  # an upload can return early, and our stream does not wait for it
        if times > 1:  # so that the GPU is not waiting for the host when its clock starts
            self.multiply(product, 1)
        return self._clock.start(self._stream, lambda: self.multiply(product, times))()

    def close(self) -> None:
        if self._cublas:
            self._cublas.close()
