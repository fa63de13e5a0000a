"""Large products on a GPU. They have a stream of their own, so that a sweep can run beside them."""

from __future__ import annotations

from typing import cast

from preflight.backends.base.formats import STORED, Format
from preflight.backends.base.kernel_products import KernelGemm
from preflight.backends.base.kernels import KernelDevice
from preflight.backends.base.libraries import Library
from preflight.backends.base.products import Product
from preflight.backends.base.protocol import Device, Tensor, allocating
from preflight.backends.cuda import cublas, errors, toolkit
from preflight.backends.cuda._ffi import ffi
from preflight.backends.cuda.clock import Clock
from preflight.backends.cuda.driver import Cuda
from preflight.backends.cuda.launch import Kernels
from preflight.core.errors import DeviceError

_FIRST_CHIPS: dict[Format, int] = {"fp32": 0, "tf32": 80, "bf16": 80, "fp16": 70}
_TRIAL_SIZE = 256


class CudaGemm(KernelGemm):
    """Runs GEMMs with cuBLAS where it works, and otherwise with our own kernels.

    They have their own stream, so that a memory test can run in parallel with them.
    """

    def __init__(self, device: KernelDevice, cuda: Cuda, chip: int, kernels: Kernels) -> None:
        super().__init__(device)
        self._chip = chip
        self._kernels = kernels
        self._clock = Clock(cuda)
        flags = ffi.integer_const("CU_STREAM_NON_BLOCKING")
        self._stream = cuda.get("CUstream", "cuStreamCreate", flags)
        self._cublas: cublas.Cublas | None = None
        library = cublas.find(driver_version := cuda.get("int", "cuDriverGetVersion"), chip)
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

    def _start_cublas(self, cuda: Cuda, library: Library) -> DeviceError | None:
        """Use cuBLAS if it can run a first multiplication. Otherwise return its error.

        An error of the context is raised. So is every later error of cuBLAS, because a library
        that has worked once is compatible with the GPU.
        """
        shape = (_TRIAL_SIZE, _TRIAL_SIZE)
        with allocating(cast(Device, self._device)) as arena:
            out, factor = (arena.empty(shape, STORED["fp32"]) for _ in range(2))
            try:
                started = cublas.Cublas(cuda, library, self._stream)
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
        return self._clock.timed(self._stream, lambda: self.multiply(product, times))

    def close(self) -> None:
        if self._cublas:
            self._cublas.close()
