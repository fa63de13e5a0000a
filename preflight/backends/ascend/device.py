"""One NPU, in its default context."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Literal

from preflight.backends.ascend._ffi import ffi
from preflight.backends.ascend.acl import Acl
from preflight.backends.ascend.aclnn import (
    Axes,
    Operators,
    Scalar,
    Scratch,
    data_type,
    library_with,
)
from preflight.backends.ascend.copies import AscendCopies, pointer
from preflight.backends.ascend.dcmi import blame_other_container
from preflight.backends.ascend.errors import PARAM_INVALID
from preflight.backends.ascend.gemm import AscendGemm, MatrixUnits
from preflight.backends.ascend.memory_test import OperatorMemoryTest
from preflight.backends.ascend.sensors import AscendSensors
from preflight.backends.ascend.telemetry import Telemetry
from preflight.backends.base import host_sweep
from preflight.backends.base.copies import Copies
from preflight.backends.base.pattern import MemoryErrors, Pattern, Tiled
from preflight.backends.base.protocol import Arena, Array, Distribution, Operation, Tensor
from preflight.backends.base.sensors import Sensors
from preflight.backends.base.types import Occupancy
from preflight.backends.base.units import Units
from preflight.core.errors import ContextNeeded, DeviceError, Unavailable

_TANH_FORM = 1
# The inference chips lack some operators by design. They all have Add, which `init` runs.
_REDUCED_CHIPS = "Ascend310"


def _idle_bytes(total: int) -> int:
    """Estimate the most memory that an idle NPU reports as used.

    An idle A2 shows about 3 of 32 GiB in use, or 4 of 64. DCMI rounds a vNPU of 7 or 14 GiB up by
    an eighth, and counts the difference as used.
    """
    return min(total // 8, 17 << 28) + (1 << 30 if total <= 16 << 30 else 0)


class AscendDevice:
    """An Ascend NPU, used through ACL, aclnn operators and DCMI."""

    draws_philox = False  # its streams differ by chip
    sums_in_float32 = False  # no document guarantees it
    _operators: Operators

    def __init__(self, acl: Acl, user_id: int, chip: str, telemetry: Telemetry) -> None:
        self._acl = acl
        self._user_id = user_id
        self._chip = chip
        self._telemetry = telemetry
        self.sensors: Sensors = AscendSensors(telemetry)
        self.units: Units = MatrixUnits(self, self._run)
        self._copies = AscendCopies(acl, user_id)
        self.copies: Copies = self._copies
        self._memory_test = OperatorMemoryTest(self, self._run)
        self._terms = Scratch(self)
        self._is_deterministic: bool | None = None  # None until it has been requested

    @functools.cached_property
    def products(self) -> AscendGemm:
        return AscendGemm(
            self, self._run, self._copies, self._memory_test, self._set_deterministic()
        )

    def _set_deterministic(self) -> bool:
        """Make CANN sum in a fixed order from now on. Returns False if it cannot.

        CANN reads the option when it first loads an operator, so this must precede every Matmul.
        It is not set in `open`, because the reductions have to be tested in the mode that jobs use.
        """
        if self._is_deterministic is None:
            option = ffi.integer_const("ACL_OPT_DETERMINISTIC")
            try:
                self._acl.call("aclrtCtxSetSysParamOpt", option, 1)
                self._is_deterministic = True
            except DeviceError:  # an older CANN may lack it, or refuse
                self._is_deterministic = False
        return self._is_deterministic

    def cache_bytes(self) -> int:
        return 0  # only the operators could exceed the cache, and they are slow to load

    def occupancy(self) -> Occupancy:
        try:
            free, total, source = (*self._telemetry.memory(), "DCMI")
        except Unavailable as reason:
            if self._copies.stream is None:
                raise ContextNeeded(str(reason)) from None
            free, total, source = (*self._context_memory(), "ACL")
        holders = self._telemetry.holders()
        return Occupancy(free, total, source, _idle_bytes(total), holders, "/dev/davinci")

    def _context_memory(self) -> tuple[int, int]:
        free, total = ffi.new("size_t *"), ffi.new("size_t *")
        for kind in ("ACL_HBM_MEM", "ACL_DDR_MEM"):
            self._acl.call("aclrtGetMemInfo", ffi.integer_const(kind), free, total)
            if total[0]:
                return free[0], total[0]
        raise DeviceError("aclrtGetMemInfo", "driver-error", "ACL reports no memory on this NPU")

    def start_opening(self) -> None:
        self._acl.library.handle.aclrtSetDevice(self._user_id)

    def open(self) -> None:
        if self._copies.stream is not None:
            self._acl.call("aclrtSetCurrentContext", self._copies.context)
            return
        try:
            self._acl.call("aclrtSetDevice", self._user_id)
        except DeviceError as error:
            blame_other_container(error)
            raise
        self._copies.context = self._acl.get("aclrtContext", "aclrtGetCurrentContext")
        self._copies.stream = self._acl.get("aclrtStream", "aclrtCreateStream")
        self._operators = Operators(self._acl, self, self._copies.stream)

    def close(self) -> None:
        self._terms.release()
        self._copies.release()
        self._operators.workspace.release()
        stream, self._copies.stream = self._copies.stream, None
        self._acl.call("aclrtDestroyStream", stream)
        self._acl.call("aclrtResetDevice", self._user_id)  # releases only this process's resources
        self._acl.call("aclFinalize")

    def alloc(self, nbytes: int) -> int:
        return self._acl.malloc(nbytes, "HUGE_FIRST")

    def free(self, address: int) -> None:
        self._operators.wait()
        self._acl.call("aclrtFree", ffi.cast("void *", address))

    def upload(self, to: Tensor, source: Array) -> None:
        self._operators.wait()
        self._copies.copy(pointer(to), ffi.from_buffer(source), to.nbytes, "HOST_TO_DEVICE")

    def download(self, source: Tensor, to: Array) -> None:
        self._operators.wait()
        self._copies.copy(ffi.from_buffer(to), pointer(source), source.nbytes, "DEVICE_TO_HOST")

    def _run(self, operator: str, *arguments: object, wait: bool = True, times: int = 1) -> None:
        if operator == "Matmul":
            self._set_deterministic()
        try:
            self._operators.run(operator, *arguments, wait=wait, times=times)
        except DeviceError as error:
            refused = error.cause == "library-missing" or error.code == PARAM_INVALID
            if refused and operator != "Add" and self._chip.startswith(_REDUCED_CHIPS):
                raise Unavailable(f"{self._chip} does not offer aclnn{operator}") from None
            raise

    def keep_sweep_buffers(self, arena: Arena) -> None:
        return  # the sizes of the operators' buffers depend on the sweep

    def for_large_sweeps(self, pattern: Pattern) -> Pattern:
        return Tiled(*pattern) if self._memory_test.works else pattern

    def sweep_operators(self) -> Literal["used", "missing", "wrong"]:
        if self._memory_test.works:
            return "used"
        return "wrong" if self._memory_test.gave_wrong_answers else "missing"

    def sweep(
        self,
        chunks: Sequence[Tensor],
        old: Pattern | None,
        new: Pattern | None,
        descending: bool = False,
    ) -> MemoryErrors:
        """The host tests most patterns, because our own kernel would need Huawei's compiler."""
        if (old is None or isinstance(old, Tiled)) and (new is None or isinstance(new, Tiled)):
            return self._memory_test.sweep(chunks, old, new, descending)
        return host_sweep.sweep(self, chunks, old, new)

    def fill_random(self, distribution: Distribution, out: Tensor, seed: int) -> str:
        operator = f"Inplace{distribution.title()}"
        self._run(operator, out, 0, 1, seed, 0)
        return library_with(self._acl.root, f"aclnn{operator}").path

    def compute(
        self, operation: Operation, out: Tensor, *operands: Tensor, wait: bool = True
    ) -> None:
        if operation == "add":
            self._run("Add", *operands, Scalar(1), out)
        elif operation == "multiply":
            self._run("Mul", *operands, out)
        elif operation == "tanh":
            self._run("Tanh", *operands, out)
        elif operation == "sum":
            self._run("ReduceSum", *operands, Axes((0,)), True, data_type(out.dtype), out)
        else:
            self._fused_sum(operation, out, operands)

    def _fused_sum(self, operation: Operation, out: Tensor, operands: tuple[Tensor, ...]) -> None:
        """Run a fused operator, then a sum. aclnn has no operator that does both."""
        rows = max(operand.shape[0] for operand in operands)
        terms = Tensor(self._terms.of(rows * out.nbytes), (rows, *out.shape[1:]), out.dtype)
        if operation == "mul_add_sum":
            self._run("Addcmul", operands[0], *operands, Scalar(1), terms)
        elif self._operators.has("GeluV2"):
            self._run("GeluV2", *operands, _TANH_FORM, terms)
        else:  # older releases of CANN have only the tanh form
            self._run("Gelu", *operands, terms)
        self.compute("sum", out, terms)
        self._terms.trim()
