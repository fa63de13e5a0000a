"""How Huawei's driver and CANN are set up on this host."""

from __future__ import annotations

import glob
import os
import re

from preflight.backends import libraries, setup, signs
from preflight.backends.ascend import install
from preflight.errors import Unavailable
from preflight.host import pci

VARIABLE = "ASCEND_RT_VISIBLE_DEVICES"
_SHARED_NODES = ("/dev/davinci_manager", "/dev/devmm_svm", "/dev/hisi_hdc")
_KERNELS = "built-in/op_impl/ai_core/tbe/kernel/config"
_FAMILY = re.compile(r"ascend(910_93|910b(?=\d)|310p|310b|910|310)")


def device_nodes() -> list[str]:
    """In the order of logic ids, though their names bear physical ones."""
    found = signs.nodes("/dev/davinci[0-9]*", "/dev/vdavinci[0-9]*")
    return sorted(found, key=lambda node: (len(node), node))


def read_visibility() -> setup.Visibility:
    value = os.environ.get(VARIABLE)
    valid = re.match(r"([0-9]{1,9}(,|(?![0-9])))*", value or "")
    read = valid[0] if valid else ""
    ids = [int(entry) for entry in read.split(",") if entry]
    if ids != sorted(set(ids)):
        return setup.Visibility(VARIABLE, value, (), "it refuses ids that repeat or do not ascend")
    rest = (value or "")[len(read) :]
    flaw = f"it stops at {rest!r}" if rest.strip() and rest != "-1" else None
    return setup.Visibility(VARIABLE, value, tuple(map(str, ids)), flaw)


class AscendSetup(setup.Setup):
    def functions(self) -> list[pci.Function]:
        return pci.functions("0x19e5", ("0x1200",), ())

    def nodes(self, standing: setup.Standing) -> setup.Nodes:
        if not (found := device_nodes()):
            raise Unavailable("there is no /dev/davinci<N>")
        seen = read_visibility()
        if seen.value is not None:
            found = [node for logic_id, node in enumerate(found) if str(logic_id) in seen.entries]
        return setup.Nodes(
            _SHARED_NODES, tuple(found) if standing.wants_all or standing.trouble else ()
        )

    def stubs(self) -> list[setup.Stub]:
        paths = map(libraries.first_on_path, (install.ACL.name, "libascend_hal.so"))
        return [setup.Stub(path, True) for path in paths if path and install.is_stub(path)]

    def visibility(self) -> setup.Visibility:
        return read_visibility()

    def operator_package(self, chip: str) -> tuple[str, bool]:
        family, root = _FAMILY.match(chip.lower()), os.environ.get("ASCEND_OPP_PATH")
        if not (family and root):
            raise Unavailable(f"where the operators of {chip} belong is not known")
        folder = f"{root}/{_KERNELS}/{family[0]}"
        markers = (f"{glob.escape(folder)}/{depth}binary_info_config.json" for depth in ("", "*/"))
        return folder, any(map(glob.glob, markers))
