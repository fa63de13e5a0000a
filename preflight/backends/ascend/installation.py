"""How Huawei's driver and CANN are set up on this host."""

from __future__ import annotations

import glob
import os
import re

from preflight.backends.ascend import dcmi, paths
from preflight.backends.ascend._ffi import ffi
from preflight.backends.ascend.telemetry import Telemetry
from preflight.backends.base import detection, installation, libraries
from preflight.backends.base.sensors import optional
from preflight.core.errors import Unavailable
from preflight.host import pci

VARIABLE = "ASCEND_RT_VISIBLE_DEVICES"
_SHARED_NODES = ("/dev/davinci_manager", "/dev/devmm_svm", "/dev/hisi_hdc")
_KERNELS = "built-in/op_impl/ai_core/tbe/kernel/config"
_FAMILY = re.compile(r"ascend(910_93|910_95|950|910b(?=\d)|310p|310b|910|310)")
_ASCEND_950_FOLDERS = ("ascend950", "ascend910_95")  # the second is its name in CANN 8.5
# From the driver's own table. The compression engine of Kunpeng CPUs has the same vendor and class.
_PCI_VENDORS = ("0x19e5", "0x20c6", "0x203f", "0x20e9")
_PCI_MODELS = (
    *("0xd100", "0xd105", "0xd500", "0xd501", "0xd801", "0xd802"),
    *("0xd803", "0xd804", "0xd806", "0xd807", "0xd808"),
)


def read_visibility() -> installation.Visibility:
    """Parse ASCEND_RT_VISIBLE_DEVICES as ACL does."""
    value = os.environ.get(VARIABLE)
    valid = re.match(r"([0-9]{1,9}(,|(?![0-9])))*", value or "")
    read = valid[0] if valid else ""
    ids = [int(entry) for entry in read.split(",") if entry]
    if ids != sorted(set(ids)):
        return installation.Visibility(
            VARIABLE, value, (), "it rejects ids that are repeated or are not in ascending order"
        )
    rest = (value or "")[len(read) :]
    flaw = f"it stops at {rest!r}" if rest.strip() and rest != "-1" else None
    return installation.Visibility(VARIABLE, value, tuple(map(str, ids)), flaw)


class AscendInstallation(installation.Installation):
    """Huawei's driver, its device nodes and the CANN toolkit."""

    log_pattern = r"(?i)\[ascend\]|davinci|devdrv|devmm|hisi_hdc"

    def functions(self) -> list[pci.Function]:
        found = pci.functions(_PCI_VENDORS, ("0x1200",))
        return [function for function in found if function.model in _PCI_MODELS]

    def device_nodes(self) -> list[str]:
        """List the nodes in the order of logic ids. Their names contain physical ids."""
        found = detection.nodes("/dev/davinci[0-9]*", "/dev/vdavinci[0-9]*")
        return sorted(found, key=lambda node: (len(node), node))

    def inventory(self, status: installation.DriverStatus, compare: bool) -> installation.Inventory:
        offered = {device.key for device in status.devices}
        answering, unlisted = [], []
        for place in (places := dcmi.places()):
            chip = Telemetry(place)
            address, key = optional(chip.pci), optional(chip.key)
            if address:
                answering.append(address)
            if compare and key not in offered:
                reason = "DCMI lists the NPU, but ACL does not"
                unlisted.append(installation.Unlisted(reason, address, dcmi.smi_id(place)))
        # A chip that did not give its address may be one of those that ACL offers.
        offers_fewer = len(status.devices) < len(places)
        return installation.Inventory(answering, unlisted if offers_fewer else [])

    def nodes(self, status: installation.DriverStatus) -> installation.Nodes:
        if not (found := self.device_nodes()):
            raise Unavailable("there is no /dev/davinci<N>")
        seen = read_visibility()
        if seen.value is not None:
            found = [node for logic_id, node in enumerate(found) if str(logic_id) in seen.entries]
        is_950 = bool(detection.nodes("/dev/uburma", "/dev/ummu"))
        shared = tuple(node for node in _SHARED_NODES if not (is_950 and "devmm_svm" in node))
        return installation.Nodes(
            shared, tuple(found) if status.wants_all or status.failure_cause else ()
        )

    def stubs(self) -> list[installation.Stub]:
        found = map(libraries.first_on_path, (paths.ACL.name, "libascend_hal.so"))
        return [installation.Stub(path, True) for path in found if path and paths.is_stub(path)]

    def monitoring_damage(self) -> str | None:
        return libraries.damage(ffi, paths.dcmi())

    def visibility(self) -> installation.Visibility:
        return read_visibility()

    def operator_package(self, chip: str) -> tuple[str, bool]:
        family, root = _FAMILY.match(chip.lower()), os.environ.get("ASCEND_OPP_PATH")
        if not (family and root):
            raise Unavailable(f"the folder for the operators of {chip} is not known")
        names = _ASCEND_950_FOLDERS if family[0] in _ASCEND_950_FOLDERS else (family[0],)
        folders = [f"{root}/{_KERNELS}/{name}" for name in names]
        for folder in folders:
            for depth in ("", "*/"):
                if glob.glob(f"{glob.escape(folder)}/{depth}binary_info_config.json"):
                    return folder, True
        return folders[0], False
