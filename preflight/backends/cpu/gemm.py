"""GEMMs through NumPy's BLAS."""

from __future__ import annotations

import itertools
import math

import numpy as np

from preflight.backends.base import libraries
from preflight.backends.base.gemm import Format, KernelGemm, Product
from preflight.backends.base.kernels import KernelDevice
from preflight.backends.base.protocol import Array, Tensor
from preflight.backends.cpu._ffi import ffi
from preflight.process.run_context import RunContext
from preflight.process.watchdog import guard

_MAX_THREADS = 128  # older releases of OpenBLAS have buffers for no more callers


def _view(tensor: Tensor) -> Array:
    memory = ffi.buffer(ffi.cast("char *", tensor.address), tensor.nbytes)
    return np.frombuffer(memory, tensor.dtype).reshape(tensor.shape)


def _slices(size: int, count: int) -> list[slice]:
    return [slice(size * part // count, size * (part + 1) // count) for part in range(count)]


class BlasGemm(KernelGemm):
    """Each core computes one block of the result, since BLAS has only one thread in a worker."""

    library = "NumPy's BLAS"
    is_tuned = True

    def __init__(self, device: KernelDevice, cores: int) -> None:
        super().__init__(device)
        # MKL chooses its threads for each call, which changes the order of the sums.
        self.is_repeatable = libraries.mapped("libmkl_rt.so") is None
        cores = min(cores, _MAX_THREADS)
        columns = max(count for count in range(1, math.isqrt(cores) + 1) if cores % count == 0)
        self._grid = (cores // columns, columns)

    def transposed(self, form: Format) -> tuple[bool, bool]:
        return False, False

    def multiply(self, product: Product, times: int) -> None:
        out, a, b = map(_view, (product.out, product.a, product.b))
        blocks = list(itertools.product(*(_slices(product.size, count) for count in self._grid)))

        def work(block: tuple[slice, ...]) -> None:
            rows, columns = block
            for _ in range(times):
                np.matmul(a[rows], b[:, columns], out=out[rows, columns])

        with guard("numpy.matmul", slow=True, on_device=False):
            RunContext().parallel_map(work, blocks)
