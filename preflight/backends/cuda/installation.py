"""How NVIDIA's driver is set up on this host, and which GPUs it does not offer."""

from __future__ import annotations

import os
import re
from typing import Any

import pynvml

from preflight.backends.base import detection, installation, libraries
from preflight.backends.base.codes import Refused
from preflight.backends.base.installation import DriverStatus, Inventory, Unlisted
from preflight.backends.base.sensors import optional
from preflight.backends.cuda import driver, events, nvml, xids
from preflight.backends.cuda._ffi import ffi
from preflight.core.errors import DeviceError, Unavailable
from preflight.core.values import address_of, slot_of
from preflight.host import pci, procfs

_ADD_INSTANCE = "Create a MIG instance with `nvidia-smi mig -cgi <profile> -C`, or turn MIG off."

VARIABLE = "CUDA_VISIBLE_DEVICES"
_VERSION = re.compile(r"\d{3}\.\d+(?:\.\d+)?")
_UUID = re.compile(r"(GPU|MIG)-[-/0-9A-Za-z]+")
_DEBUGGERS = (
    *("NSIGHT_CUDA_DEBUGGER", "CUDA_INJECTION32_PATH", "CUDA_INJECTION64_PATH", "CUDA_AUTO_BOOST"),
    *("CUDA_ENABLE_COREDUMP_ON_EXCEPTION", "CUDA_DEVICE_WAITS_ON_EXCEPTION", "CUDA_PROFILE"),
    "COMPUTE_PROFILE",
)
_KNOWN_GPUS = "/proc/driver/nvidia/gpus"
_NVML = libraries.Search(nvml.LIBRARY_NAME, monitoring=True)


def _has_mig_instance(board: Any) -> bool:
    slots = range(optional(nvml.call, "nvmlDeviceGetMaxMigDeviceCount", board) or 0)
    query = "nvmlDeviceGetMigDeviceHandleByIndex"
    return any(optional(nvml.call, query, board, slot) is not None for slot in slots)


def _why_not_offered(board: Any, may_be_omitted: bool) -> Unlisted | None:
    if action := nvml.recovery_action(board):
        needs_reset, request = xids.recovery_action(action)
        if needs_reset:
            return Unlisted(f"the driver asks for {request}")
    if nvml.is_partitioned(board) and not _has_mig_instance(board):
        return Unlisted("MIG is on, with no instance", cause="no-device", fix=_ADD_INSTANCE)
    return None if may_be_omitted else Unlisted("NVML lists the GPU, but CUDA does not")


def _read_inventory(status: DriverStatus, compare: bool) -> Inventory:
    """List NVML's GPUs, and explain each one that CUDA does not offer."""
    if refused := nvml.start():
        raise refused
    boards: dict[str, tuple[str, Any]] = {}
    unlisted, unknown = [], []
    for index in range(nvml.call("nvmlDeviceGetCount")):
        name = f"GPU {index} in nvidia-smi"
        try:
            board = nvml.call("nvmlDeviceGetHandleByIndex", index)
            info = nvml.call("nvmlDeviceGetPciInfo", board)
        except DeviceError as error:
            unlisted.append(Unlisted(str(error), name=name, fix=error.fix))
        except Refused as refused:
            if refused.error.code == pynvml.NVML_ERROR_UNKNOWN:  # a lost GPU often gives this
                cause = "device-lost" if status.devices else "init-failed"
                unknown.append(Unlisted(str(refused), name=name, cause=cause))
        else:
            address = info.busId.decode() if isinstance(info.busId, bytes) else info.busId
            boards[address_of(slot_of(address))] = name, board

    offered = status.slots
    # If CUDA offers as many GPUs as gave an unknown error, none of them is missing.
    if len(offered - set(map(slot_of, boards))) < len(unknown):
        unlisted += unknown
    # If any GPU has MIG on, CUDA may offer one MIG instance and nothing else.
    has_mig = any(nvml.is_partitioned(board) for _, board in boards.values())
    may_be_omitted = has_mig or not compare or len(boards) + len(unlisted) <= len(offered)
    for address, (name, board) in boards.items():
        if slot_of(address) not in offered and (why := _why_not_offered(board, may_be_omitted)):
            unlisted.append(why._replace(pci=address, name=name))
    return Inventory(list(boards), unlisted)


def read_visibility() -> installation.Visibility:
    """Parse CUDA_VISIBLE_DEVICES as the driver does."""
    value = os.environ.get(VARIABLE)
    entries: list[str] = []
    flaw = None
    typed = (value or "").split(",")
    for entry in typed:
        index = re.match(r"\s*\+?([0-9]{1,9})", entry)
        if not index and not _UUID.fullmatch(entry.strip()):
            # One last -1, or a trailing comma, is a deliberate end.
            if typed[len(entries) :] not in ([""], ["-1"]):
                flaw = flaw or f"it stops at {entry!r}"
            break
        read = str(int(index[1])) if index else entry.strip()
        if index and entry[index.end() :].strip():
            flaw = flaw or f"it reads {entry!r} as {read}"
        if read in entries:
            return installation.Visibility(
                VARIABLE, value, (), f"it rejects a list that repeats {read}"
            )
        entries.append(read)
    return installation.Visibility(VARIABLE, value, tuple(entries), flaw)


def _version(text: str) -> str | None:
    match = _VERSION.search(text)
    return match[0] if match else None


def mps_is_running() -> bool:
    """Tell whether an MPS server is running.

    It holds GPUs for any number of clients, which see only the server's GPUs.
    """
    return os.path.exists(os.environ.get("CUDA_MPS_PIPE_DIRECTORY", "/tmp/nvidia-mps") + "/control")


class NvidiaInstallation(installation.Installation):
    """NVIDIA's kernel modules, device nodes and driver libraries."""

    log_pattern = r"NVRM|SXid|^nvidia|firmware load for nvidia"

    def functions(self) -> list[pci.Function]:
        return pci.functions(("0x10de",), ("0x0300", "0x0302"), ("nouveau", "nova", "NovaCore"))

    def device_nodes(self) -> list[str]:
        return detection.nodes("/dev/nvidia[0-9]*", "/dev/nvgpu")

    def nodes(self, status: DriverStatus) -> installation.Nodes:
        if not (found := detection.nodes("/dev/nvidia[0-9]*")):
            raise Unavailable("there is no /dev/nvidia<N>")
        # A node's number is not the job's device index. If the job has only some GPUs, test no
        # node: the driver has already opened the right ones.
        narrowed = status.devices and not (status.wants_all and VARIABLE not in os.environ)
        return installation.Nodes(
            ("/dev/nvidiactl", "/dev/nvidia-uvm"), () if narrowed else tuple(found)
        )

    def versions(self) -> installation.Versions:
        module = procfs.read("/sys/module/nvidia/version") or procfs.read(
            "/proc/driver/nvidia/version"
        )
        path = libraries.mapped(driver.SEARCH.name)
        if path is None:
            raise Unavailable(f"{driver.SEARCH.name} is not loaded")
        refused = nvml.start()
        differs = bool(refused and refused.error.code == pynvml.NVML_ERROR_LIB_RM_VERSION_MISMATCH)
        return installation.Versions(
            _version(module), _version(os.path.basename(path)), path, differs
        )

    def stubs(self) -> list[installation.Stub]:
        names = ("libcuda.so.1", "libcuda.so", nvml.LIBRARY_NAME, "libnvidia-ml.so")
        paths = {name: libraries.first_on_path(name) or "" for name in names}
        return [
            installation.Stub(path, name == driver.SEARCH.name)
            for name, path in paths.items()
            if "stubs" in os.path.realpath(path or "/").split("/")[-2:-1]
        ]

    def monitoring_damage(self) -> str | None:
        return libraries.damage(ffi, _NVML)

    def visibility(self) -> installation.Visibility:
        return read_visibility()

    def debug_variables(self) -> list[str]:
        return [name for name in _DEBUGGERS if os.environ.get(name, "0") not in ("", "0")]

    def inventory(self, status: DriverStatus, compare: bool) -> Inventory:
        return _read_inventory(status, compare and not mps_is_running())

    def logged_losses(self) -> list[Unlisted]:
        return events.losses()

    def is_set_aside(self, address: str) -> bool:
        if not os.path.isdir(_KNOWN_GPUS):
            return False
        # A container runtime hides the folders or the nodes of the GPUs that are not the job's.
        info = procfs.fields(f"{_KNOWN_GPUS}/{address}/information")
        is_excluded = "Yes" in (info.get("GPU Excluded"), info.get("Blacklisted"))
        return is_excluded or f"/dev/nvidia{info.get('Device Minor')}" not in self.device_nodes()
