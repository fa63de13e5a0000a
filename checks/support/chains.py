"""The expected results of the chains in native/chains.h, computed with NumPy."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import numpy as np

from preflight.backends.base.protocol import Array
from preflight.backends.base.units import LANES, Chain

# For each chain: its name in a report, and its number of steps.
CHAINS: dict[Chain, tuple[str, int]] = {
    "int32": ("int32", 256),
    "int64": ("int64", 256),
    "fp16": ("fp16", 256),
    "fp32": ("fp32", 256),
    "fp64": ("fp64", 256),
    "special": ("special functions", 64),
    "shared": ("shared memory", 64),
    "shuffles": ("shuffles", 62),
    "atomics": ("atomics", 32),
}
# 320 additions in float32 can be off by 2e-5, and a GPU's fast functions by 1e-6.
SPECIAL_TOLERANCE = 1e-4

_U = np.uint64
_LOW = _U(2**32 - 1)
_SHARED_STEPS = 32
_FLOATS = {"fp16": np.float16, "fp32": np.float32, "fp64": np.float64}


def _mix(x: Array) -> Array:
    x = x * _U(0x9E3779B97F4A7C15)
    x ^= x >> _U(32)
    return x


def _operands(seed: int, steps: int) -> Array:
    return _mix(_mix(np.arange(steps * LANES, dtype=_U) + _U(seed))).reshape(steps, LANES)


def _near_one(r: Array, dtype: type) -> Array:
    digits = np.finfo(dtype).nmant
    return np.asarray(np.ldexp(r >> _U(64 - digits) | _U(1 << digits), -digits), dtype)


def _float_results(r: Array, s: Array, dtype: type) -> list[Array]:
    a, b, digits = _near_one(r, dtype), _near_one(s, dtype), np.finfo(dtype).nmant
    c = np.ldexp(b, (s & _U(7)).astype(np.int32) - 3) * np.where(s & _U(8), -1, 1).astype(dtype)
    product = a * b

    def as_integers(values: Array) -> Array:
        return np.ldexp(values.astype(np.float64), digits).astype(_U)

    # The error is small, so the low 64 bits of the exact product hold all of it.
    error = (as_integers(a) * as_integers(b) - (as_integers(product) << _U(digits))).view(np.int64)
    results = (product, np.ldexp(error, -2 * digits).astype(dtype), a + c)
    return [result.view(f"u{result.itemsize}").astype(_U) for result in results]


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
    if kind == "int32":
        return a * b & _LOW, a * b >> _U(32), (a + b) & _LOW ^ a >> (b & _U(31))
    if kind == "int64":
        return r * s, r - s, (r + s) ^ r >> (s & _U(63))
    if kind == "shared":
        words = r[steps[:, 0] % _SHARED_STEPS, ::-1]
        return [np.where(steps // _SHARED_STEPS % 2, ~words, words)]
    if kind == "shuffles":
        return [a[steps, np.arange(LANES) ^ (1 + steps % 31)]]
    return [_counters(a)]


@functools.lru_cache(maxsize=len(CHAINS))
def answer(kind: Chain, seed: int) -> Array:
    """Return each lane's final state. For `special`, return only each lane's sum."""
    r = _operands(seed, CHAINS[kind][1])
    if kind == "special":
        x = _near_one(r, np.float32).astype(np.float64)
        total: Array = (1 / x + x**-0.5 + np.exp(x) + np.log(x) + np.sin(x)).sum(axis=0)
        return total
    state: Array = np.zeros(LANES, _U)
    for result in np.stack(_results(kind, r), axis=1).reshape(-1, LANES):
        state = _mix(state ^ result)
    return state


def special_sums(states: Array) -> Array:
    """Extract the float32 sums from the states of the `special` chain."""
    return (states & _LOW).astype(np.uint32).view(np.float32)
