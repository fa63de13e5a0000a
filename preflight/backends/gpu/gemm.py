"""GEMMs on a GPU. The vendor's BLAS is preferred, because training uses the same code paths."""

from __future__ import annotations

import abc
from collections.abc import Mapping
from typing import Any, cast

from preflight.backends.base import codes
from preflight.backends.base.gemm import STORED, Format, KernelGemm, Product
from preflight.backends.base.libraries import Library
from preflight.backends.base.protocol import Device, Tensor, allocating
from preflight.backends.gpu.device import GpuDevice
from preflight.backends.gpu.driver import Clock, GpuDriver
from preflight.core.errors import DeviceError, Unavailable
from preflight.process import watchdog

_TRIAL_SIZE = 256


class Blas(abc.ABC):
    """One handle of a vendor's BLAS library, on one stream."""

    name: str
    errors: Mapping[int, codes.Code]
    # The names of its functions.
    create: str
    destroy: str
    set_stream: str
    gemm: str

    def __init__(self, driver: GpuDriver, library: Library, stream: Any) -> None:
        self._driver = driver
        self._library = library
        self._has_run: set[tuple[str, int, int]] = set()
        handle = driver.ffi.new(driver.ffi.typeof(library.symbol(self.create)).args[0])
        self._call(self.create, handle, slow=True)
        self._handle = handle[0]
        self._call(self.set_stream, self._handle, stream)

    @abc.abstractmethod
    def _arguments(self, product: Product) -> tuple[object, ...]:
        """Return the arguments of `gemm` that follow the handle.

        A BLAS stores by columns, so it is asked for the transpose of the result.
        """

    def _call(self, name: str, *arguments: object, slow: bool = False, times: int = 1) -> None:
        function = self._library.symbol(name)

        def repeated(*arguments: object) -> int:
            """Make all calls under one deadline, so that the GPU never waits for the host."""
            return int(next(filter(None, (function(*arguments) for _ in range(times))), 0))

        if status := watchdog.call(name, repeated, *arguments, slow=slow):
            error = codes.translate(self.errors, name, status)
            error.data.update(self._library.data())
            self._driver.synchronize()  # if an earlier fault caused this, raise that one
            raise error

    def multiply(self, product: Product, times: int) -> None:
        """Queue `a @ b`, where `a` is stored by rows and `b` by columns."""
        kind = (product.form, product.size, product.depth)  # it loads a kernel for each
        try:
            arguments = (self._handle, *self._arguments(product))
            self._call(self.gemm, *arguments, slow=kind not in self._has_run, times=times)
        except DeviceError as error:
            if error.cause == "arch-unsupported" and product.form != "fp32":
                raise Unavailable(f"{self.name} has no {product.form} for this GPU") from None
            raise
        self._has_run.add(kind)

    def close(self) -> None:
        self._call(self.destroy, self._handle)


class GpuGemm(KernelGemm):
    """Runs GEMMs with the vendor's library where it works, and otherwise with our own kernels.

    They have their own stream, so that a memory test can run in parallel with them.
    """

    def __init__(self, device: GpuDevice) -> None:
        super().__init__(device)
        self._gpu = device
        self._clock = Clock(device.driver)
        self._stream = device.driver.new_stream()
        self._blas: Blas | None = None

    def _prefer(self, kind: type[Blas], library: Library | None, remedy: str) -> None:
        """Use a library if it works. Otherwise say why not, and how to get one."""
        error = self._start(kind, library) if library else None
        if self._blas:
            self.library, self.is_tuned = kind.name, True
            return
        self.why_untuned = f"because there is no usable {kind.name} ({remedy})"
        if library and error:
            reason = f"{error} in {library.path}"
            self.why_untuned += f": {reason}"
            # An unsuitable copy is no sign of a problem, since the job may never load it.
            if error.cause not in codes.UNSUITABLE_LIBRARY:
                self.library_error = reason

    def _start(self, kind: type[Blas], library: Library) -> DeviceError | None:
        """Keep the library if it can run a first multiplication. Otherwise return its error.

        An error of the context is raised. So is every later error of the library, because one
        that has worked once is compatible with the GPU.
        """
        shape = (_TRIAL_SIZE, _TRIAL_SIZE)
        with allocating(cast(Device, self._device)) as arena:
            out, factor = (arena.empty(shape, STORED["fp32"]) for _ in range(2))
            try:
                started = kind(self._gpu.driver, library, self._stream)
                started.multiply(Product("fp32", *shape, out, factor, factor), 1)
            except DeviceError as error:
                if not error.call.startswith(kind.name.lower()):
                    raise
                return error
            self._device.wait()
        self._blas = started
        return None

    def transposed(self, form: Format) -> tuple[bool, bool]:
        return (False, True) if self._blas else super().transposed(form)

    def queue(self, kernel: str, *tensors: Tensor, **fields: object) -> None:
        args = self._device.arguments(*tensors, **fields)
        self._gpu.kernels.enqueue(f"pf_{kernel}", args, self._stream)

    def multiply(self, product: Product, times: int) -> None:
        multiply = self._blas.multiply if self._blas else super().multiply
        multiply(product, times)

    def timed(self, product: Product, times: int) -> float:
        self._device.wait()  # an upload can return early, and our stream does not wait for it
        if times > 1:  # so that the GPU is not waiting for the host when its clock starts
            self.multiply(product, 1)
        return self._clock.start(self._stream, lambda: self.multiply(product, times))()

    def close(self) -> None:
        if self._blas:
            self._blas.close()
