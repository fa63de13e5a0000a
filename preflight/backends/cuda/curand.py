"""cuRAND's device generator."""

from __future__ import annotations

from preflight.backends.base import codes, libraries
from preflight.backends.base.protocol import Distribution, Tensor
from preflight.backends.cuda import errors, toolkit
from preflight.backends.cuda._ffi import ffi
from preflight.backends.cuda.driver import Cuda
from preflight.core.errors import Unavailable
from preflight.process import watchdog

_OUT_OF_RANGE = 104


def _release_of(version: int) -> int:
    """Return the major release of CUDA that a cuRAND is from. The file name is the same for all."""
    return 13 if version >= 10400 else 12 if version > 10300 else 11


def _how_to_install(driver_version: int, chip: int) -> str:
    way = toolkit.how_to_install("curand", "cuda", driver_version, chip)
    return f"Install the cuRAND for this driver and this GPU: {way}"


def _find(driver_version: int, chip: int) -> libraries.Library:
    """Load the first copy of cuRAND that this driver and this GPU can run."""
    refused, search = [], toolkit.search("libcurand.so.10", "curand", chip)
    for attempt in libraries.attempts(ffi, search):
        if isinstance(attempt, libraries.NotLoaded):
            refused.append(str(attempt))
            continue
        version = ffi.new("int *")
        watchdog.call("curandGetVersion", attempt.handle.curandGetVersion, version, on_device=False)
        if not (why := toolkit.why_not(_release_of(version[0]), driver_version, chip)):
            return attempt
        refused.append(f"{attempt.path} {why}")
    reason = "; ".join(dict.fromkeys(refused)) or f"no {search.name} in {search.places()}"
    raise Unavailable(reason, "library-missing", _how_to_install(driver_version, chip))


class Curand:
    """Generates random numbers on one GPU with cuRAND."""

    def __init__(self, cuda: Cuda, handle: int) -> None:
        self._cuda = cuda
        driver_version, chip = cuda.get("cuDriverGetVersion"), cuda.chip(handle)
        self.library = _find(driver_version, chip)
        self._fix = _how_to_install(driver_version, chip)
        self._has_run = False

    def _call(self, name: str, *arguments: object, allow: int = 0) -> None:
        # The first calls start its built-in runtime, and may compile its kernels.
        status = watchdog.call(name, self.library.symbol(name), *arguments, slow=not self._has_run)
        if status not in (0, allow):
            error = codes.translate(errors.CURAND, name, status)
            error.data.update(self.library.data())
            if error.cause in codes.UNSUITABLE_LIBRARY:
                error.fix = self._fix
            if error.cause != "out-of-memory":
                # If an earlier fault caused this, raise that one.
                self._cuda.synchronize()
            raise error

    def fill(self, distribution: Distribution, out: Tensor, seed: int) -> None:
        """Fill `out` from a new generator. Seeding a used one would not reset its position."""
        generator = ffi.new("curandGenerator_t *")
        self._call(
            "curandCreateGenerator", generator, ffi.integer_const("CURAND_RNG_PSEUDO_PHILOX4_32_10")
        )
        # Only this ordering is guaranteed not to change. Older releases reject it, but always use
        # it.
        legacy = ffi.integer_const("CURAND_ORDERING_PSEUDO_LEGACY")
        self._call("curandSetGeneratorOrdering", generator[0], legacy, allow=_OUT_OF_RANGE)
        self._call("curandSetPseudoRandomGeneratorSeed", generator[0], seed)
        values = ffi.cast("float *", out.address)
        if distribution == "uniform":
            self._call("curandGenerateUniform", generator[0], values, out.size)
        else:
            self._call("curandGenerateNormal", generator[0], values, out.size, 0, 1)
        self._has_run = True
        self._cuda.synchronize()
        self._call("curandDestroyGenerator", generator[0])
