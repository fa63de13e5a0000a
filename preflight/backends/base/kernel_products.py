"""Large products on devices that run the kernels in native/."""

from __future__ import annotations

from collections.abc import Sequence
from typing import cast

from preflight.backends.base.formats import Format
from preflight.backends.base.kernels import KernelDevice
from preflight.backends.base.pattern import Pattern
from preflight.backends.base.products import Load, LoadErrors, Product, Products
from preflight.backends.base.protocol import Arena, Device, Tensor
from preflight.backends.base.tallies import Tallies


class KernelGemm(Products):
    """Runs GEMMs with our own kernels, unless a subclass has a library. Our kernel compares."""

    def __init__(self, device: KernelDevice) -> None:
        self._device = device

    def queue(self, kernel: str, *tensors: Tensor, **fields: object) -> None:
        """Queue a kernel after the earlier GEMMs."""
        self._device.run(kernel, *tensors, wait=False, **fields)

    def transposed(self, form: Format) -> tuple[bool, bool]:
        return form == "fp32", form != "fp32"

    def multiply(self, product: Product, times: int) -> None:
        form, size, depth, out, a, b = product
        threads = size * size // (64 if form == "fp32" else 128)  # values for each thread
        for _ in range(times):
            self.queue(f"product_{form}", out, a, b, count=threads, dims=(size, depth))

    def load(self, arena: Arena) -> Load:
        return _Load(self._device, self, arena)


class _Load:
    def __init__(self, device: KernelDevice, products: KernelGemm, arena: Arena) -> None:
        self._device = device
        self._products = products
        self._differences, self._bad_words = (
            Tallies(cast(Device, device), arena, device.lanes()) for _ in range(2)
        )

    def repeat(self, product: Product, first: Tensor, times: int) -> None:
        tensors, lanes = (
            (product.out, self._differences.tensor, first),
            self._device.over_words(first),
        )
        for _ in range(times):
            self._products.multiply(product, 1)
            self._products.queue("compare", *tensors, **lanes)

    def sweep(self, chunks: Sequence[Tensor], old: Pattern, new: Pattern | None) -> None:
        self._device.queue_memory_test(chunks, old, new, self._bad_words)

    def finish(self) -> LoadErrors:
        self._device.wait()
        return LoadErrors(self._differences.errors(), self._bad_words.errors())
