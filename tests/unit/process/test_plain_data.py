"""The values that a bundle records of a monitoring call."""

import ctypes
from types import SimpleNamespace

import pytest

from preflight.backends.ascend._ffi import ffi
from preflight.process import plain_data


class Entry(ctypes.Structure):
    _fields_ = (("name", ctypes.c_char * 4), ("value", ctypes.c_uint))


@pytest.mark.parametrize(
    ("value", "plain"),
    [
        (ctypes.c_uint(7), 7),
        (ctypes.c_char_p(b"GPU"), "GPU"),
        (Entry(b"ecc", 2), {"name": "ecc", "value": 2}),
        (ctypes.pointer(Entry()), None),
        (ctypes.POINTER(Entry)(), None),
        (SimpleNamespace(value=1, contents=2), {"value": 1, "contents": 2}),
        (ffi.new("int *", 3), 3),
        (ffi.new("int[]", [1, 2, 0, 0]), [1, 2]),
        (ffi.new("unsigned char[8]", b"1.2"), "1.2"),
        (
            ffi.new("struct dcmi_proc_mem_info *", {"proc_id": 9}),
            {"proc_id": 9, "proc_mem_usage": 0},
        ),
        (ffi.NULL, None),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_value_becomes_plain_data(value, plain):
    assert plain_data.of(value) == plain
