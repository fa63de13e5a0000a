"""Turns memory errors into a finding."""

from typing import Any

from preflight.backends.base.pattern import MemoryErrors
from preflight.core import text
from preflight.core.finding import Finding, failed

_SHOWN = 4


def finding(cause: str, what: str, errors: MemoryErrors, **more: Any) -> Finding:
    """Return a failure that lists the first bad offsets and the bad bits."""
    offsets = [8 * index for index, _ in errors.firsts]
    shown = ", ".join(f"{offset:#x}" for offset in offsets[:_SHOWN])
    summary = (
        f"{what}: {text.pluralize(errors.words, 'bad read')} of 8 bytes, first at offset "
        f"{shown or 'unknown'}; bad bits {errors.bits:#018x}"
    )
    # The mask is text, since many readers of JSON round a number of 64 bits.
    data = {"bad_reads": errors.words, "offsets": offsets, "bad_bits": f"{errors.bits:#018x}"}
    if not errors.words:  # the operators that compare are wrong, which software can cause too
        counts = text.pluralize(errors.unconfirmed, "error count")
        summary = f"the device's own comparison gave {counts} that the host could not confirm"
        data.update(more, unconfirmed=errors.unconfirmed)
        return Finding("error", summary, "wrong-result", data=data, fails_if_peer_passes=True)
    return failed(cause, summary, data={**data, **more}, signature=f"{what} {errors}")
