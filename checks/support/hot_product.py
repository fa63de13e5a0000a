"""A product of floats with random mantissas, which switch far more bits than integers do.

Its result depends on the order of the sums, so it is compared with its own repeats and twins.
"""

from __future__ import annotations

import hashlib
from typing import NamedTuple

import numpy as np

from preflight.backends.base.gemm import STORED, Format, Product, decode
from preflight.backends.base.protocol import Arena, Array, Device, Tensor, fetch
from preflight.checks.support import matrices

# For each format, (the bits that are random, those that are set): values from 1/8 to 1/2, signed.
_BITS = {
    "fp32": (0x80FFFFFF, 0x3E000000),
    "tf32": (0x80FFE000, 0x3E000000),
    "bf16": (0x80FF, 0x3E00),
    "fp16": (0x87FF, 0x3000),
}
_SAMPLE = 16  # rows, and columns, that the host multiplies too
_TOLERANCE = 1 / 16  # of the largest value; it tells a product from garbage, and no more


class HotProduct(NamedTuple):
    product: Product
    first: Tensor  # the result that every repeat has to equal
    digest: str  # of that result
    is_plausible: bool


def _random_floats(random: np.random.Generator, form: Format, shape: tuple[int, int]) -> Array:
    dtype = np.dtype(STORED[form])
    words = random.bit_generator.random_raw(shape[0] * shape[1] * dtype.itemsize // 8)
    bits = np.asarray(words).view(f"u{dtype.itemsize}")
    bits &= bits.dtype.type(_BITS[form][0])
    bits |= bits.dtype.type(_BITS[form][1])
    return bits.view(dtype).reshape(shape)


def prepare(
    device: Device, arena: Arena, form: Format, size: int, depth: int, seed: int
) -> HotProduct:
    random, some = np.random.default_rng(seed), slice(None, None, size // _SAMPLE + 1)
    is_sampled = np.zeros(size, bool)
    is_sampled[some] = True

    def upload(is_depth_first: bool) -> tuple[Tensor, Array]:
        """Return a factor, and its sampled rows or columns, each as a row."""
        shape, kept = (depth, size) if is_depth_first else (size, depth), []

        def make(rows: slice) -> Array:
            strip = _random_floats(random, form, (rows.stop - rows.start, shape[1]))
            kept.append(strip[:, is_sampled] if is_depth_first else strip[is_sampled[rows]])
            return strip

        tensor = matrices.in_strips(device, arena, form, shape, make)
        sample = decode(np.concatenate(kept)).astype(float)
        return tensor, sample.T if is_depth_first else sample

    a_by_columns, b_by_columns = device.products.transposed(form)
    (a, rows), (b, columns) = upload(a_by_columns), upload(not b_by_columns)
    out, first = (matrices.new_result(device, arena, form, size) for _ in range(2))
    product = Product(form, size, depth, out, a, b)
    matrices.timed(device, product._replace(out=first))
    result, expected = fetch(device, first), rows @ columns.T
    with np.errstate(all="ignore"):
        close = abs(decode(result[some, some]) - expected) <= _TOLERANCE * abs(expected).max()
    digest = hashlib.sha256(result.data).hexdigest()[:16]
    return HotProduct(product, first, digest, bool(close.all()))
