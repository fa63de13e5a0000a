"""One OpenCL device."""

from __future__ import annotations

import itertools
from typing import Any

from preflight.backends.base.copies import Copies
from preflight.backends.base.gemm import KernelGemm
from preflight.backends.base.kernels import KernelDevice
from preflight.backends.base.protocol import Array, Distribution, Tensor
from preflight.backends.base.types import Occupancy
from preflight.backends.opencl._ffi import ffi
from preflight.backends.opencl.api import OpenCl, constant
from preflight.backends.opencl.kernels import GROUP, NO_EVENTS, Program, WorkGroups
from preflight.core.errors import DeviceError
from preflight.host import cgroup

_SPAN = 1 << 36  # the size of each buffer's range of addresses
_GROUPS_PER_UNIT = 32  # on a GPU
_CONTEXT_BYTES = 1 << 30  # generous: the driver, a desktop, and our own context


class _Copies(Copies):
    def __init__(self, device: OpenClDevice) -> None:
        self._device = device

    def within(self, to: Tensor, source: Tensor, times: int) -> None:
        buffers, offsets = zip(*(self._device.locate(end.address) for end in (source, to)))
        self._device.enqueue("CopyBuffer", *buffers, *offsets, to.nbytes, times=times)


class OpenClDevice(KernelDevice):
    """An OpenCL device. Buffers have no addresses, so each gets a range of artificial ones."""

    _queue: Any = None

    def __init__(self, cl: OpenCl, platform: Any, device: Any) -> None:
        super().__init__(ffi)
        self._cl = cl
        self._platform = platform
        self._device = device
        self._buffers: dict[int, Any] = {}
        self._slots = itertools.count(1)
        self.striped = cl.on_cpu = cl.is_cpu(device)
        self._programs: dict[str, Program] = {}
        self.copies = _Copies(self)
        self.units = WorkGroups(self, cl, device)
        self.products = KernelGemm(self)

    def cache_bytes(self) -> int:
        if self._cl.uses_host_memory(self._device):
            return 0
        return int(self._cl.of_device(self._device, "cl_ulong[1]", "GLOBAL_MEM_CACHE_SIZE")[0])

    def lanes(self) -> int:
        units = self._cl.of_device(self._device, "cl_uint[1]", "MAX_COMPUTE_UNITS")[0]
        return int(max(units, 1) * GROUP * (1 if self.striped else _GROUPS_PER_UNIT))

    def occupancy(self) -> Occupancy:
        cl, device = self._cl, self._device
        total = cl.of_device(device, "cl_ulong[1]", "GLOBAL_MEM_SIZE")[0]
        if cl.uses_host_memory(device):
            free, holders = min(cgroup.memory()[0], total), () if cl.on_cpu else None
            return Occupancy(free, total, "the host", holders=holders, system_memory=True)
        if kib := cl.extension(device, "size_t[2]", "GLOBAL_FREE_MEMORY_AMD"):
            return Occupancy(min(1024 * kib[0], total), total, "the driver", _CONTEXT_BYTES)
        return Occupancy(total, total, "this OpenCL driver", measured=False)

    def open(self) -> None:
        if self._queue is None:
            platform = [constant("CONTEXT_PLATFORM"), ffi.cast("intptr_t", self._platform), 0]
            devices = (1, [self._device], ffi.NULL, ffi.NULL)
            self._context = self._cl.create("clCreateContext", platform, *devices)
            self._queue = self._cl.create("clCreateCommandQueue", self._context, self._device, 0)

    def close(self) -> None:
        while self._programs:
            self._programs.popitem()[1].release()
        self._cl.call("clReleaseCommandQueue", self._queue)
        self._cl.call("clReleaseContext", self._context)
        self._queue = None

    def enqueue(self, what: str, *arguments: object, times: int = 1) -> None:
        for _ in range(times):
            self._cl.call(f"clEnqueue{what}", self._queue, *arguments, *NO_EVENTS)
        self._cl.call("clFinish", self._queue)

    def locate(self, address: int) -> tuple[Any, int]:
        """Convert an artificial address to a buffer and an offset."""
        slot, offset = divmod(address, _SPAN)
        return self._buffers[slot] if slot else ffi.NULL, offset

    def alloc(self, nbytes: int) -> int:
        flags = constant("MEM_READ_WRITE")
        buffer = self._cl.create("clCreateBuffer", self._context, flags, nbytes, ffi.NULL)
        try:  # drivers allocate on first use, so use the buffer now to see whether it fits
            unused = constant("MIGRATE_MEM_OBJECT_CONTENT_UNDEFINED")
            self.enqueue("MigrateMemObjects", 1, [buffer], unused)
        except DeviceError as error:
            if error.cause == "out-of-memory":
                self._cl.call("clReleaseMemObject", buffer)
            raise
        slot = next(self._slots)
        self._buffers[slot] = buffer
        return slot * _SPAN

    def free(self, address: int) -> None:
        self._cl.call("clReleaseMemObject", self._buffers.pop(address // _SPAN))

    def upload(self, to: Tensor, source: Array) -> None:
        buffer, offset = self.locate(to.address)
        self.enqueue("WriteBuffer", buffer, True, offset, to.nbytes, ffi.from_buffer(source))

    def download(self, source: Tensor, to: Array) -> None:
        buffer, offset = self.locate(source.address)
        self.enqueue("ReadBuffer", buffer, True, offset, source.nbytes, ffi.from_buffer(to))

    def fill_random(self, distribution: Distribution, out: Tensor, seed: int) -> str:
        self.run(distribution, out, count=out.size // 4, seed=seed)
        return self._cl.library.path

    def _launch(self, kernel: str, args: Any) -> None:
        if args.units:
            name = "units"
        elif kernel in ("pf_product_fp32", "pf_compare"):
            name = "products"
        else:
            name = "kernels"
        if name not in self._programs:
            self._programs[name] = Program(self._cl, self._context, self._device, self._queue, name)
        fields, buffers = ["out", "a", "b"], []
        if args.units:
            fields.append("units")
        for field in fields:
            buffer, offset = self.locate(getattr(args, field))
            buffers.append(buffer)
            setattr(args, field, offset)
        self._programs[name].launch(kernel, buffers, args)
