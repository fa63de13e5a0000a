"""Turns what cffi and ctypes return into numbers, text, lists and dicts."""

from __future__ import annotations

import ctypes
from typing import Any

import cffi

_ffi = cffi.FFI()  # it can inspect the objects of any other FFI


def _without_padding(items: list[Any]) -> list[Any]:
    """Drop the empty items at the end of an array, which was made larger than needed."""

    def is_empty(item: Any) -> bool:
        return all(map(is_empty, item.values())) if isinstance(item, dict) else item in (0, "", [0])

    while len(items) > 1 and is_empty(items[-1]):
        items.pop()
    return items


def _from_cffi(value: Any) -> Any:
    kind: Any = _ffi.typeof(value)
    if kind.kind == "struct":
        return {name: of(getattr(value, name)) for name, _ in kind.fields or ()}
    if kind.kind == "pointer":
        return of(value[0]) if value and kind.item.kind != "void" else None
    if kind.item.cname in ("char", "unsigned char"):
        return of(_ffi.string(value, len(value)))
    return _without_padding([of(item) for item in value])


def of(value: Any) -> Any:
    """Convert a value. A handle or a function becomes None."""
    if value is None or isinstance(value, (int, float, str)):
        return value
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if isinstance(value, (list, tuple, ctypes.Array)):
        return [of(item) for item in value]
    if isinstance(value, (ctypes.Structure, ctypes.Union)):
        return {field[0]: of(_member(value, field[0])) for field in value._fields_}
    if isinstance(value, _ffi.CData):
        return _from_cffi(value)
    if hasattr(type(value), "value"):  # a ctypes number, string or address
        return of(value.value)
    if hasattr(type(value), "contents") or callable(value):  # a ctypes pointer, or a function
        return None
    return {name: of(item) for name, item in vars(value).items()}


def _member(struct: Any, name: str) -> Any:
    """Read a field without pynvml's own decoding, which fails on text that is not UTF-8."""
    value = getattr(type(struct), name).__get__(struct)
    return str(value) if isinstance(value, float) else value  # JSON has no NaN
