"""Calls into a GPU's driver library, through a table of the vendor's names."""

from __future__ import annotations

import abc
from collections.abc import Callable
from typing import Any, NamedTuple

from preflight.backends.base.libraries import Library
from preflight.core.errors import DeviceError
from preflight.process import watchdog


class Calls(NamedTuple):
    """A vendor's names for the functions that take the same arguments in CUDA and in HIP."""

    attribute: str
    synchronize: str
    memory_info: str
    alloc: str
    free: str
    upload: str
    download: str
    copy: str
    queue_upload: str
    queue_download: str
    alloc_pinned: str
    free_pinned: str
    can_access_peer: str
    enable_peer: str
    disable_peer: str
    copy_peer: str
    create_stream: str
    create_event: str
    record_event: str
    elapsed_time: str
    load_module: str
    get_function: str
    launch: str


class GpuDriver(abc.ABC):
    """A driver library. Each call has a deadline, and raises `DeviceError` if it fails."""

    calls: Calls
    slow_calls: tuple[str, ...]  # start-up work, which has a longer deadline
    attribute_prefix: str
    non_blocking_flag: str  # of a stream that does not wait for the default stream
    pinned_flags: tuple[int, ...] = ()  # the last arguments of `alloc_pinned`
    launch_keys: tuple[int, int, int]  # mark a kernel's arguments, their size, and the list's end

    def __init__(self, library: Library) -> None:
        self.library = library
        self.ffi = library.ffi

    @abc.abstractmethod
    def _too_old(self, name: str) -> DeviceError:
        """Describe a library that lacks a function."""

    @abc.abstractmethod
    def _error(self, name: str, code: int) -> DeviceError:
        """Describe a call that has failed."""

    def address(self, value: int) -> Any:
        """Convert a device address to the type that the library takes."""
        return value

    def _function(self, name: str) -> Any:
        if (function := self.library.symbol(name)) is None:
            raise self._too_old(name)
        return function

    def call(self, name: str, *arguments: object) -> None:
        function = self._function(name)
        if code := watchdog.call(name, function, *arguments, slow=name in self.slow_calls):
            raise self._error(name, code)

    def get(self, name: str, *arguments: object) -> Any:
        """Call a function that writes its result to its first argument, and return the result."""
        result = self.ffi.new(self.ffi.typeof(self._function(name)).args[0])
        self.call(name, result, *arguments)
        return result[0]

    def text(self, name: str, device: int) -> str:
        buffer = self.ffi.new("char[256]")
        self.call(name, buffer, len(buffer) - 1, device)
        return str(self.ffi.string(buffer).decode(errors="replace"))

    def attribute(self, name: str, device: int) -> int:
        which = self.ffi.integer_const(self.attribute_prefix + name)
        return int(self.get(self.calls.attribute, which, device))

    def synchronize(self) -> None:
        self.call(self.calls.synchronize)

    def new_stream(self) -> Any:
        return self.get(self.calls.create_stream, self.ffi.integer_const(self.non_blocking_flag))


class Clock:
    """Times work on the GPU's own clock, which a busy host does not disturb."""

    def __init__(self, driver: GpuDriver) -> None:
        self._driver = driver
        self._start, self._end = (driver.get(driver.calls.create_event, 0) for _ in range(2))

    def start(self, stream: Any, work: Callable[[], None]) -> Callable[[], float]:
        """Time what `work` queues on the stream. The returned function waits for its seconds."""
        driver = self._driver
        driver.call(driver.calls.record_event, self._start, stream)
        work()
        driver.call(driver.calls.record_event, self._end, stream)
        return self._seconds

    def _seconds(self) -> float:
        driver = self._driver
        driver.synchronize()
        return float(driver.get(driver.calls.elapsed_time, self._start, self._end)) / 1000
