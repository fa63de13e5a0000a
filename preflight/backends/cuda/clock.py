"""Times work on the GPU's own clock, which a busy host does not disturb."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from preflight.backends.cuda.driver import Cuda


class Clock:
    """Times work on the GPU's own clock, which a busy host does not disturb."""

    def __init__(self, cuda: Cuda) -> None:
        self._cuda = cuda
        self._start, self._end = (cuda.get("CUevent", "cuEventCreate", 0) for _ in range(2))

    def timed(self, stream: Any, work: Callable[[], None]) -> float:
        """Wait for what `work` queues on the stream, and return its seconds."""
        self._cuda.call("cuEventRecord", self._start, stream)
        work()
        self._cuda.call("cuEventRecord", self._end, stream)
        self._cuda.call("cuCtxSynchronize")
        return float(self._cuda.get("float", "cuEventElapsedTime", self._start, self._end)) / 1000
