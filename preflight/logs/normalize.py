"""Removes what terminals, CI systems and launchers add to a job's output."""

import re

import re2

_ESCAPE = re.compile(rb"\x1b(?:\[8mha:[\w+/=]*|\[[0-9;?]*[A-Za-z]|\][^\x07\x1b\n]{0,200}\x07|\(B)")
# What is left of colour once it has been pasted, or put in JSON.
_PASTED_COLOUR = re.compile(rb"(?:\^\[|\\u001[bB]|\\x1b|\\033|#033|\xe2\x90\x9b)?\[[0-9;]{1,16}m")
_RESETS = re2.compile(rb"\[(?:0|39)m")  # three times as fast as `re`

# This runs on every line, and `(?:x|)` is much quicker than `(?:x)?`.
_TIME = rb"\[?\d\d(?:\d\d[-/]\d\d[-/]\d\d[T -]\d\d|):\d\d:\d\d[\d.,:+Z]*\]?"
_LABELS = (
    rb"\[(?:rank|default|1,) ?\d+\](?:<std...>)?:",  # torchrun, mpirun
    rb"\([\w. =-]{1,40} pid=\d+[^)\n]{0,30}\)",  # Ray, vLLM
    rb"ERROR \d\d-\d\d [\d:]{8} \[?[\w./:]{1,60}\]",  # vLLM
    rb"E  ",  # pytest
    rb"\d{1,4}: ",  # srun --label, ctest
    rb"\[ *\d+\.\d{6}\]",  # dmesg
)
# A message that is wrapped, or spans lines, has these in its middle.
_LABEL = b"|".join(label + b" ?" for label in _LABELS)
PREFIX = re.compile(rb"\n(?=[\d\[(E])(?:%s ?|)(?:(?:%s)(?:%s|)(?:%s|)|)" % (_TIME, *[_LABEL] * 3))


def uncoloured(text: bytes) -> bytes:
    """Remove colour codes and other terminal escapes."""
    if b"\x1b" in text:
        return _ESCAPE.sub(b"", text)
    return _PASTED_COLOUR.sub(b"", text) if _RESETS.search(text) else text


def unprefixed(text: bytes) -> bytes:
    """Remove time stamps and rank labels from the start of each line."""
    return PREFIX.sub(b"\n", text)
