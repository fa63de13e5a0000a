"""The entry points: a log in memory, or logs as streams."""

from __future__ import annotations

import io
import warnings
from collections.abc import Iterable

from preflight.core.errors import UsageError
from preflight.logs import aggregate, reader, root_cause, scan
from preflight.logs.result import Explanation


def explain_all(logs: Iterable[tuple[str | None, Iterable[bytes]]]) -> Explanation:
    """Explain the logs of one job together. Each is given as its name and its chunks."""
    seen = [each for name, chunks in logs for each in aggregate.matches(scan.scan(chunks), name)]
    return Explanation(root_cause.findings(seen))


def explain(text: str | bytes) -> Explanation:
    """Name the root cause in a failed job's log, as `preflight explain` does.

    `text` is the log itself, not its path. Bytes may be compressed, and in any encoding that the
    command reads. Anything that is not a log raises ValueError.
    """
    if isinstance(text, str):
        chunks = reader.of_text(text)
    elif isinstance(text, (bytes, bytearray)):
        chunks = reader.of_stream(io.BytesIO(text), "the input", warnings.warn)
    else:
        raise UsageError(f"explain takes a log's text or bytes, not {type(text).__name__}")
    return explain_all([(None, chunks)])
