"""Finds the NPUs that the job can see. ACL itself applies ASCEND_RT_VISIBLE_DEVICES."""

from __future__ import annotations

import contextlib
import os
from pathlib import Path

from preflight.backends.ascend import dcmi, paths
from preflight.backends.ascend._ffi import ffi
from preflight.backends.ascend.acl import Acl
from preflight.backends.ascend.device import AscendDevice
from preflight.backends.ascend.installation import VARIABLE, AscendInstallation, read_visibility
from preflight.backends.ascend.telemetry import Telemetry
from preflight.backends.base import detection
from preflight.backends.base.protocol import Backend, Device
from preflight.backends.base.sensors import optional
from preflight.backends.base.types import Driver, Identity, PresenceHints
from preflight.core import text
from preflight.core.errors import DeviceError

# Frameworks pass a file too, and aclInit does more with one than without.
_CONFIG = Path(__file__).with_name("acl.json")


def _explain(error: DeviceError, nodes: list[str]) -> None:
    """Refine the cause of a failed start.

    ACL gives the same vague codes for a deleted working directory, a missing NPU and a faulty one.
    """
    try:
        os.getcwd()
    except OSError:
        if error.code == 500000:
            error.cause, error.fix = "workdir-missing", None
            error.text = "the working directory has been deleted; no NPU is at fault"
            return
    if error.cause == "init-failed" and not nodes:
        error.cause = "no-device"
        error.text = "; ".join(filter(None, ("there is no /dev/davinci<N>", error.text)))
    dcmi.blame_other_container(error)


def _device_number(node: str) -> int:
    """Return the node's device number, which stays if a container renames the node, or 0."""
    try:
        return os.stat(node).st_rdev
    except OSError:
        return 0


class AscendBackend(Backend):
    """Starts ACL, and identifies its NPUs."""

    _acl: Acl
    installation = AscendInstallation()

    def hints(self) -> PresenceHints:
        nodes = self.installation.device_nodes()
        return detection.detect("ascend", ffi, paths.hal(), nodes)

    def missing_environment(self) -> dict[str, str]:
        return paths.missing_environment()

    def start(self) -> Driver:
        self._acl = acl = Acl()
        try:
            acl.call("aclInit", os.fsencode(_CONFIG))
            count = acl.get("uint32_t", "aclrtGetDeviceCount")
        except DeviceError as error:
            _explain(error, self.installation.device_nodes())
            error.data.update(acl.library.data())
            raise
        release = paths.release(acl.root)
        summary = f"{text.pluralize(count, 'NPU')}, through {acl.library.path}"
        summary += f" (CANN {release})" if release else ""
        return Driver(count, summary, acl.library.data(), release)

    def _logic_id(self, ordinal: int) -> int:
        if convert := self._acl.library.symbol("aclrtGetLogicDevIdByUserDevId"):
            result = ffi.new("int32_t *")
            with contextlib.suppress(DeviceError):
                self._acl.check("aclrtGetLogicDevIdByUserDevId", convert, ordinal, result)
                return int(result[0])
        return int(read_visibility().entry(ordinal)[1])  # before 8.5

    def identify(self, ordinal: int) -> Identity:
        logic_id, nodes = self._logic_id(ordinal), self.installation.device_nodes()
        telemetry = Telemetry(logic_id)
        # A node's name has the physical id. Unlike a logic id, it is the same in every container.
        node = nodes[logic_id] if logic_id < len(nodes) else logic_id
        number, digits = _device_number(str(node)), str(node).rpartition("davinci")[2]
        # The minor number is the physical id too. The major number may change at a reboot.
        node_key = f"ascend//dev/davinci{os.minor(number)}" if number else f"ascend/{node}"
        place = optional(lambda: telemetry.place) or ()
        return Identity(
            self._acl.text("aclrtGetSocName") or "Ascend NPU",
            pci=optional(telemetry.pci),
            key=optional(telemetry.key) or node_key,
            visible_as=(VARIABLE, str(logic_id)),
            physical_id=int(digits) if digits.isdecimal() else None,
            node_lock=f"ascend/node/{number:x}" if number else None,
            node_key=node_key,
            chip=place[1] if len(place) > 1 else 0,
        )

    def device(self, ordinal: int, identity: Identity) -> Device:
        device = AscendDevice(self._acl, ordinal, identity.name, Telemetry(self._logic_id(ordinal)))
        device.sensors.pci_address = identity.pci
        return device


create = AscendBackend
