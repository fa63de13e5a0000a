"""The expected results of the arithmetic tests in native/chains.h, computed with NumPy."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import numpy as np

from preflight.backends.base.protocol import Array
from preflight.backends.base.units import LANES, Chain, Units

# For each test: its name in a report, and its number of steps.
TESTS: dict[Chain, tuple[str, int]] = {
    "int32": ("int32", 256),
    "int64": ("int64", 256),
    "fp16": ("fp16", 128),
    "bf16": ("bf16", 128),
    "fp32": ("fp32", 256),
    "fp64": ("fp64", 256),
    "fp32_range": ("fp32 over its range", 64),
    "fp64_range": ("fp64 over its range", 64),
    "conversions": ("conversions", 128),
    "special": ("special functions", 64),
    "registers": ("registers", 1),
    "shared": ("shared memory", 0),  # see `steps_of`
    "shuffles": ("shuffles", 62),
    "atomics": ("atomics", 32),
}
# 320 additions in float32 can be off by 2e-5, and a GPU's fast functions by 1e-6.
SPECIAL_TOLERANCE = 1e-4

_U = np.uint64
_LOW = _U(2**32 - 1)
_RANGE_ROUNDS, _REGISTERS, _REGISTER_ROUNDS = 16, 224, 16
_FLOATS = {"fp32": np.float32, "fp64": np.float64}


def steps_of(kind: Chain, units: Units) -> int:
    """Shared memory takes two steps for each word of a lane."""
    return TESTS[kind][1] or 2 * (units.shared_bytes() // (8 * LANES))


def _mix(x: Array) -> Array:
    x = x * _U(0x9E3779B97F4A7C15)
    x ^= x >> _U(32)
    return x


def _operands(seed: int, steps: int) -> Array:
    return _mix(_mix(np.arange(steps * LANES, dtype=_U) + _U(seed))).reshape(steps, LANES)


def _near_one(r: Array, dtype: type) -> Array:
    digits = np.finfo(dtype).nmant
    return np.asarray(np.ldexp(r >> _U(64 - digits) | _U(1 << digits), -digits), dtype)


def _any_size(s: Array, near_one: Array) -> Array:
    scaled = np.ldexp(near_one, (s & _U(7)).astype(np.int32) - 3)
    return np.asarray(np.where(s & _U(8), -scaled, scaled))


def _bits(values: Array) -> Array:
    return values.view(f"u{values.itemsize}").astype(_U)


def _float_results(r: Array, s: Array, dtype: type) -> list[Array]:
    a, b, digits = _near_one(r, dtype), _near_one(s, dtype), np.finfo(dtype).nmant
    product = a * b

    def as_integers(values: Array) -> Array:
        return np.ldexp(values.astype(np.float64), digits).astype(_U)

    # The error is small, so the low 64 bits of the exact product hold all of it.
    error = (as_integers(a) * as_integers(b) - (as_integers(product) << _U(digits))).view(np.int64)
    results = (product, np.ldexp(error, -2 * digits).astype(dtype), a + _any_size(s, b))
    return list(map(_bits, results))


def _bf16_results(r: Array, s: Array) -> list[Array]:
    def rounded(values: Array) -> Array:
        fractions, exponents = np.frexp(values)
        return np.asarray(np.ldexp(np.rint(np.ldexp(fractions, 8)), exponents - 8))

    a, b = (np.ldexp((x >> _U(57) | _U(128)).astype(float), -7) for x in (r, s))
    product = rounded(a * b)
    results = (product, a * b - product, rounded(a + _any_size(s, b)))
    return [_bits(result.astype(np.float32)) >> _U(16) for result in results]


def _packed_results(kind: Chain, r: Array, s: Array) -> list[Array]:
    def half(r: Array, s: Array) -> list[Array]:
        return _bf16_results(r, s) if kind == "bf16" else _float_results(r, s, np.float16)

    upper = half(*(x << _U(16) | x >> _U(48) for x in (r, s)))
    return [low | high << _U(16) for low, high in zip(half(r, s), upper)]


def _range_results(r: Array, s: Array, dtype: type) -> list[Array]:
    width, digits = 8 * np.dtype(dtype).itemsize, np.finfo(dtype).nmant
    sign, every = 1 << width - 1, _U(2**width - 1)
    infinity, varied = _U(sign - (1 << digits)), _U(sign | (8 << digits) - 1)

    def floats(bits: Array) -> Array:
        return bits.astype(f"u{width // 8}").view(dtype)

    start = np.where(r & infinity == infinity, r & (_U(sign) | infinity), r & every)
    factor = _any_size(s, _near_one(s, dtype))
    term = floats((start ^ s & varied) & ~_U(1 << digits))
    product, total, digest = floats(start), floats(start), np.zeros_like(r)
    with np.errstate(all="ignore"):
        for _ in range(_RANGE_ROUNDS):
            product, total = product * factor, total + term
            digest += _bits(product) + _bits(total)
    digest = digest + np.isinf(product) & every
    if dtype is np.float64:
        digest += _bits(factor.astype(np.float32).astype(np.float64))
    return [digest, _bits(product), _bits(total)]


def _conversion_results(r: Array, s: Array) -> list[Array]:
    signs = np.where(r & _U(1 << 31), -1, 1).astype(np.float32)
    any_size = np.ldexp(signs * _near_one(r, np.float32), (r & _U(63)).astype(np.int32) - 27)
    whole = np.ldexp(signs * _near_one(s, np.float32), 2 * (r >> _U(8) & _U(15)).astype(np.int32))
    widened = (s & _U(0xFBFF)).astype(np.uint16).view(np.float16).astype(np.float32)
    from_integer = s.astype(np.uint32).view(np.int32).astype(np.float32)
    with np.errstate(all="ignore"):
        narrowed = any_size.astype(np.float16)
    return [
        _bits(narrowed),
        _bits(widened) << _U(32) | _bits(from_integer),
        _bits(whole.astype(np.int32)),
    ]


def _register_results(r: Array) -> list[Array]:
    odd, held = np.uint32(0x9E3779B9), [r.astype(np.uint32)]
    for _ in range(_REGISTERS):
        held.append(held[-1] * odd + np.uint32(1))
    values = np.stack(held[1:])
    for _ in range(_REGISTER_ROUNDS):
        values[:-1] = values[:-1] * odd + values[1:]
        values[-1] = values[-1] * odd + values[0]
    return [*(_bits(values[::2]) | _bits(values[1::2]) << _U(32)), np.zeros_like(r)]


def _counters(added: Array) -> Array:
    steps = np.arange(len(added))
    each = np.zeros((len(added), LANES // 4, 4), _U)
    each[steps, :, steps % 4] = added.reshape(len(added), 4, -1).sum(axis=1)
    return np.asarray(each.reshape(added.shape).cumsum(axis=0) & _LOW)


def _results(kind: Chain, r: Array) -> Sequence[Array]:
    """Return the values that the steps mix into the state, each of shape (steps, lanes)."""
    s, steps = _mix(r), np.arange(len(r))[:, None]
    a, b = r & _LOW, s & _LOW
    if kind in _FLOATS:
        return _float_results(r, s, _FLOATS[kind])
    if kind in ("fp16", "bf16"):
        return _packed_results(kind, r, s)
    if kind in ("fp32_range", "fp64_range"):
        return _range_results(r, s, _FLOATS[kind[:4]])
    if kind == "conversions":
        return _conversion_results(r, s)
    if kind == "registers":
        return _register_results(r)
    if kind == "int32":
        return a * b & _LOW, a * b >> _U(32), (a + b) & _LOW ^ a >> (b & _U(31))
    if kind == "int64":
        return r * s, r - s, (r + s) ^ r >> (s & _U(63))
    if kind == "shared":
        words = r[: len(r) // 2, ::-1]
        return [np.concatenate([words, ~words])]
    if kind == "shuffles":
        return [a[steps, np.arange(LANES) ^ (1 + steps % 31)]]
    return [_counters(a)]


@functools.lru_cache(maxsize=len(TESTS))
def answer(kind: Chain, seed: int, steps: int) -> Array:
    """Return each lane's final state. For `special`, return only each lane's sum."""
    r = _operands(seed, steps)
    if kind == "special":
        x = _near_one(r, np.float32).astype(np.float64)
        total: Array = (1 / x + x**-0.5 + np.exp(x) + np.log(x) + np.sin(x)).sum(axis=0)
        return total
    state: Array = np.zeros(LANES, _U)
    for result in np.stack(_results(kind, r), axis=1).reshape(-1, LANES):
        state = _mix(state ^ result)
    return state


def special_sums(states: Array) -> Array:
    """Extract the float32 sums from the states of the `special` test."""
    return (states & _LOW).astype(np.uint32).view(np.float32)
