"""One AMD GPU, or one partition of a card."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from preflight.backends.amd import compiler, memory, topology
from preflight.backends.amd._ffi import ffi
from preflight.backends.amd.card import Card
from preflight.backends.amd.chips import Chip
from preflight.backends.amd.runtime import Hip
from preflight.backends.amd.sensors import AmdSensors
from preflight.backends.base.copies import Copies
from preflight.backends.base.kernels import KernelDevice, KernelUnits
from preflight.backends.base.protocol import Array, Distribution, Tensor
from preflight.backends.base.types import Occupancy
from preflight.backends.base.units import UnitResults
from preflight.backends.gpu.copies import GpuCopies
from preflight.backends.gpu.device import CONTEXT_BYTES, GpuDevice
from preflight.backends.gpu.kernels import Kernels
from preflight.core.errors import ContextNeeded, Unavailable
from preflight.host import cgroup

if TYPE_CHECKING:
    from preflight.backends.amd.gemm import AmdGemm
    from preflight.backends.base.gemm import Format

Modules = Callable[[], dict[str, bytes]]  # returns the compiled kernels, or raises why it cannot


class CompiledKernels(Kernels):
    """Our kernels on one AMD GPU, as hiprtc has compiled them."""

    def __init__(self, hip: Hip, modules: Modules) -> None:
        super().__init__(hip)
        self._compiled = modules

    def _module_of(self, kernel: str, args: Any) -> str:
        is_unit_test = args.units and kernel != "pf_matmul_fp16"
        is_gemm = kernel.startswith(("pf_product", "pf_compare"))
        is_standard = is_unit_test or is_gemm or args.old.walk or args.next.walk
        return compiler.STANDARD if is_standard else compiler.QUICK

    def _image(self, module: str, kernel: str) -> bytes:
        return self._compiled()[module]


class ComputeUnits(KernelUnits):
    """The compute units (CUs) of one GPU. On RDNA they work in pairs, which count as one unit."""

    left_out = ("bf16",)  # only the matrix units compute in it
    blocks_per_unit = 8  # a block has two waves on CDNA, and a unit has four SIMDs
    reaches_all = True
    usual_repeats = 50

    def __init__(self, device: KernelDevice, hip: Hip, ordinal: int, chip: Chip) -> None:
        super().__init__(device)
        self.noun = "WGP" if chip.major >= 10 else "CU"
        self._hip, self._ordinal, self._chip = hip, ordinal, chip
        self._count = 0

    def count(self) -> int:
        self._count = self._count or self._hip.attribute("MultiprocessorCount", self._ordinal)
        return self._count

    def shared_bytes(self) -> int:
        return self._hip.attribute("MaxSharedMemoryPerBlock", self._ordinal)

    def multiply(self, form: Format, a: Array, b: Array, repeats: int) -> UnitResults:
        if form not in self._chip.matrix_formats:
            raise Unavailable(f"a {self._chip} has no MFMA instruction for {form}")
        return super().multiply(form, a, b, repeats)


class AmdCopies(GpuCopies):
    """The copy operations of one AMD GPU."""

    def has_own_link(self, peer: Copies) -> bool:
        assert isinstance(peer, AmdCopies)
        kind, hops = ffi.new("uint32_t *"), ffi.new("uint32_t *")
        self._driver.call("hipExtGetLinkTypeAndHopCount", self._handle, peer._handle, kind, hops)
        return bool(kind[0] == ffi.integer_const("HSA_AMD_LINK_INFO_TYPE_XGMI"))


class AmdDevice(GpuDevice):
    """A GPU, used through the HIP runtime. `gpu` is None if sysfs does not show it, as in WSL."""

    def __init__(
        self, hip: Hip, ordinal: int, chip: Chip, gpu: topology.Gpu | None, modules: Modules
    ) -> None:
        super().__init__(hip, CompiledKernels(hip, modules))
        self._hip, self._ordinal, self._chip, self._gpu = hip, ordinal, chip, gpu
        self._modules = modules
        self.units = ComputeUnits(self, hip, ordinal, chip)
        self.copies = copies = AmdCopies(self, ordinal)
        copies.context = ordinal
        if gpu:
            self.sensors = AmdSensors(gpu, Card(gpu.card_folder), chip)

    def _new_gemm(self) -> AmdGemm:
        from preflight.backends.amd.gemm import AmdGemm

        return AmdGemm(self, self._hip, self._chip)

    def cache_bytes(self) -> int:
        last = self._gpu.last_cache_bytes() if self._gpu else 0
        return max(last, self._hip.attribute("L2CacheSize", self._ordinal))

    def occupancy(self) -> Occupancy:
        gpu, reason = self._gpu, "sysfs does not show this GPU"
        if gpu and not gpu.is_integrated_graphics:
            try:
                return memory.occupancy(gpu, Card(gpu.card_folder))
            except Unavailable as error:
                reason = str(error)
        holders = memory.holders(gpu) if gpu else None
        if self._hip.attribute("Integrated", self._ordinal):
            free, total = cgroup.memory()
            if self.is_open:  # the GPU may use only a part of the host's memory
                free = min(free, self._context_memory()[0])
            return Occupancy(free, total, "the host", 0, holders, topology.KFD, system_memory=True)
        if not self.is_open:
            raise ContextNeeded(reason)
        return Occupancy(*self._context_memory(), "HIP", CONTEXT_BYTES, holders, topology.KFD)

    def open(self) -> None:
        self._modules()  # without the kernels, do not touch the GPU
        self._hip.call("hipSetDevice", self._ordinal)
        if not self.is_open:
            # HIP has no call that makes a context. It does that slow work for the first stream.
            self._hip.new_stream()
        self.is_open = True

    def fill_random(self, distribution: Distribution, out: Tensor, seed: int) -> str:
        self.run(distribution, out, count=out.size // 4, seed=seed)
        return self._hip.library.path
