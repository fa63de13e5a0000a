"""Where CANN and the driver are installed. The layout changed in CANN 8.5."""

from __future__ import annotations

import glob
import os
import platform

from preflight.backends.base import libraries
from preflight.host import procfs

_STUBS = ("devlib", "stub")
_ROOTS = tuple(
    f"{base}/{layout}"
    for base in ("/usr/local/Ascend", "~/Ascend")
    for layout in ("cann", "ascend-toolkit/latest", "nnae/latest", "nnrt/latest", "cann-*")
)
ACL = libraries.Search(
    "libascendcl.so",
    variables={"ASCEND_HOME_PATH": ("lib64",), "ASCEND_TOOLKIT_HOME": ("lib64",)},
    folders=tuple(f"{root}/lib64" for root in _ROOTS),
    avoid=_STUBS,
)


def is_stub(path: str) -> bool:
    return bool(set(_STUBS) & set(path.split("/")[-4:]))


def driver_folders() -> tuple[str, ...]:
    base = procfs.fields("/etc/ascend_install.info", "=").get("Driver_Install_Path_Param")
    lib64 = f"{base or '/usr/local/Ascend'}/driver/lib64"
    return (f"{lib64}/driver", f"{lib64}/common", lib64)


def hal() -> libraries.Search:
    return libraries.Search("libascend_hal.so", folders=driver_folders(), avoid=_STUBS)


def dcmi() -> libraries.Search:
    folders = (*driver_folders(), "/usr/local/dcmi", "/usr/local/lib", "/usr/lib64")
    return libraries.Search("libdcmi.so", folders=folders, avoid=_STUBS, monitoring=True)


def root_of(library: str) -> str:
    """Return the CANN installation that holds a library. Its lib64 links into <arch>-linux."""
    root = os.path.dirname(os.path.dirname(os.path.abspath(library)))
    nested = os.path.basename(root) in (f"{platform.machine()}-linux", "runtime")
    return os.path.dirname(root) if nested else root


def release(root: str) -> str | None:
    toolkit = procfs.fields(f"{root}/{platform.machine()}-linux/ascend_toolkit_install.info", "=")
    runtime = procfs.fields(f"{root}/share/info/runtime/version.info", "=")
    return toolkit.get("version") or runtime.get("Version")


def operator_libraries(root: str) -> list[str]:
    """List the operator libraries, in the order in which torch_npu searches them."""
    patterns = ("libopapi_*.so", "libopapi.so", "libaclnn_*.so")
    folder = glob.escape(f"{root}/lib64")
    return [path for pattern in patterns for path in sorted(glob.glob(f"{folder}/{pattern}"))]


def missing_environment() -> dict[str, str]:
    """Return what set_env.sh would set, if CANN is installed but it was not sourced."""
    found = next((pair for pair in libraries.candidates(ACL) if pair[1] != libraries.LOADER), None)
    if found is None or (found[1] == libraries.LIBRARY_PATH and "ASCEND_OPP_PATH" in os.environ):
        return {}
    root = root_of(found[0])
    tiling = f"opp/built-in/op_impl/ai_core/tbe/op_tiling/lib/linux/{platform.machine()}"
    below = ("lib64", "lib64/plugin/opskernel", "lib64/plugin/nnengine", tiling)
    folders = [*(f"{root}/{folder}" for folder in below), *driver_folders()]
    homes = dict.fromkeys(("ASCEND_HOME_PATH", "ASCEND_TOOLKIT_HOME", "ASCEND_AICPU_PATH"), root)
    wanted = {**homes, "ASCEND_OPP_PATH": f"{root}/opp"}
    search = [os.environ.get(libraries.LIBRARY_PATH), *filter(os.path.isdir, folders)]
    return {
        libraries.LIBRARY_PATH: ":".join(filter(None, search)),
        **{name: value for name, value in wanted.items() if not os.environ.get(name)},
    }
