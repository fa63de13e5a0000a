"""Finds the AMD GPUs that the job can see. The runtime itself applies the visibility variables."""

from __future__ import annotations

import functools
import os
import re

from preflight.backends.amd import compiler, events, topology, visibility
from preflight.backends.amd.chips import Chip
from preflight.backends.amd.device import AmdDevice
from preflight.backends.amd.installation import AmdInstallation
from preflight.backends.amd.runtime import Hip
from preflight.backends.base import detection
from preflight.backends.base.protocol import Backend, Device
from preflight.backends.base.sensors import optional
from preflight.backends.base.types import Driver, Identity, PresenceHints
from preflight.core import text
from preflight.core.errors import DeviceError
from preflight.core.values import slot_of

_OVERRIDE = "HSA_OVERRIDE_GFX_VERSION"


def _why_no_nodes() -> str | None:
    if not os.path.exists(topology.KFD):
        return f"there is no {topology.KFD}"
    if not topology.given_gpus():
        return f"there is {topology.KFD}, but no render node of an AMD GPU in /dev/dri"
    return None


def _why_absent() -> str | None:
    """Say why `--device all` has no AMD GPU to check. The runtime is then not even loaded."""
    if reason := _why_no_nodes():
        return reason
    if all(gpu.is_integrated_graphics for gpu in topology.given_gpus()):
        return "integrated graphics are checked only with --device amd"
    hiding = (layer.visibility for layer in visibility.layers() if layer.hides_all)
    return next((f"{each.variable}={each.value!r} hides every AMD GPU" for each in hiding), None)


def _refuse_malformed_override() -> None:
    """With such a value the runtime does not start, and it does not say why."""
    value = os.environ.get(_OVERRIDE)
    if value is not None and not re.fullmatch(r"\s*\d+\.\d+\.\d+", value):
        summary = f"{_OVERRIDE}={value!r} is not a version such as 11.0.0"
        raise DeviceError("hipInit", "arch-unsupported", summary, fix=f"Unset {_OVERRIDE}.")


def _model_name(name: str, chip: Chip, gpu: topology.Gpu | None) -> str:
    """Devices with the same name are compared as peers, so the name has to tell models apart."""
    if not re.search(r"\d", name):  # as in "AMD Radeon Graphics"
        name = f"{name or 'AMD GPU'} {chip}"
    if gpu and gpu.is_partition:
        name += f" ({gpu.compute_units} CUs)"
    return name


class AmdBackend(Backend):
    """Starts the HIP runtime, and identifies its GPUs."""

    installation = AmdInstallation()

    def __init__(self) -> None:
        super().__init__()
        visibility.drop_slurms_copy()

    @functools.cached_property
    def _hip(self) -> Hip:
        return Hip()

    def hints(self) -> PresenceHints:
        """Only device nodes are a sign of a GPU, since many CPU hosts have ROCm's libraries."""
        reason = _why_absent()
        gpus = [] if reason else topology.given_gpus()
        gpus = [gpu for gpu in gpus if not gpu.is_integrated_graphics]
        return detection.from_variables("amd")._replace(
            nodes=[gpu.render_node for gpu in gpus],
            named=False,
            hidden=False,
            why_absent=reason,
            is_data_centre=any(gpu.is_data_centre for gpu in gpus),
        )

    def _should_have_started(self) -> bool:
        """HIP omits a desktop card that it does not support, so that alone is no failure."""
        lost = {loss.pci for loss in optional(events.losses) or () if not loss.cleared}
        is_open = os.access(topology.KFD, os.R_OK | os.W_OK)
        return is_open and any(gpu.is_data_centre or gpu.pci in lost for gpu in self._expected.gpus)

    def start(self) -> Driver:
        hip = self._hip
        hip.load_compiler()
        _refuse_malformed_override()
        try:
            hip.call("hipInit", 0)
            count, version = hip.get("hipGetDeviceCount"), hip.get("hipRuntimeGetVersion")
        except DeviceError as error:
            error.text = _why_no_nodes() or ""
            error.name_library(hip.library.path)
            error.data.update(hip.library.data())
            if error.cause == "no-device" and self._should_have_started():
                error.cause, error.fix = "init-failed", None
            raise
        release = f"{version // 10**7}.{version // 10**5 % 100}"
        summary = f"{text.pluralize(count, 'GPU')}, through {hip.library.path} (HIP {release})"
        return Driver(count, summary, hip.library.data(), release)

    @functools.cached_property
    def _expected(self) -> visibility.Layer:
        """The GPUs that HIP should list, in its order."""
        return visibility.layers()[1]

    def _find(self, ordinal: int) -> tuple[Identity, topology.Gpu | None]:
        name, target = self._hip.name_and_target(ordinal)
        address = self._hip.text("hipDeviceGetPCIBusId", ordinal).lower()
        # The partitions of a card share its slot, so only their order tells them apart.
        likely = [*self._expected.gpus[ordinal : ordinal + 1], *self._expected.gpus]
        gpu = next((each for each in likely if each.slot == slot_of(address)), None)
        chip, key, uuid = Chip.named(target), address, None
        if gpu:
            address, nodes = gpu.pci, gpu.nodes_of_card
            part = f"-{nodes.index(gpu.node)}-{len(nodes)}" if gpu.is_partition else ""
            uuid = f"GPU-{gpu.unique_id:016x}{part}" if gpu.unique_id else None
            key = uuid or address + part
        is_overridden = gpu and gpu.chip.major and gpu.chip != chip
        identity = Identity(
            _model_name(name, chip, gpu),
            uuid,
            address,
            f"amd/{key}",
            (visibility.HIP, self._expected.visibility.entry(ordinal)[1]),
            has_unique_key=bool(uuid),
            is_partition=bool(gpu and gpu.is_partition),
            layout=len(gpu.nodes_of_card) if gpu and gpu.is_partition else 0,
            is_integrated_graphics=bool(gpu and gpu.is_integrated_graphics),
            compile_target=target,
            doubt=f"{_OVERRIDE} makes it run another chip's code" if is_overridden else None,
        )
        return identity, gpu

    def identify(self, ordinal: int) -> Identity:
        return self._find(ordinal)[0]

    def device(self, ordinal: int, identity: Identity) -> Device:
        """Find the GPU by its key, because ordinals shift if a GPU was lost since discovery."""
        count = self._hip.get("hipGetDeviceCount")
        for candidate in sorted(range(count), key=lambda other: other != ordinal):
            found, gpu = self._find(candidate)
            if found.key == identity.key:
                target = str(found.compile_target)
                modules = functools.partial(self.compiled_for, target)
                return AmdDevice(self._hip, candidate, Chip.named(target), gpu, modules)
        raise DeviceError("hipGetDeviceCount", "device-lost", "the driver no longer lists this GPU")

    def compile(self, target: str, for_all_levels: bool, folder: str) -> dict[str, bytes]:
        hiprtc = self._hip.load_compiler()
        modules = (compiler.QUICK, compiler.STANDARD) if for_all_levels else (compiler.QUICK,)
        return {
            module: compiler.compile_module(hiprtc, module, target, folder) for module in modules
        }


create = AmdBackend
