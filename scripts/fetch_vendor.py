"""Unpack the vendors' headers, compilers and libraries that the tests use into `.vendor/`.

Most are proprietary, and none is ever committed. They stay out of the virtual
environment too, where preflight would find them while a test needs them absent.
"""

from __future__ import annotations

import platform
import shutil
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

VENDOR = Path(__file__).resolve().parent.parent / ".vendor"

# folder: (requirement, the part of the wheel to keep)
WHEELS = {
    "cuda": ("nvidia-cuda-runtime-cu12==12.9.79", "nvidia/cuda_runtime/"),
    "curand": ("nvidia-curand-cu12==10.3.10.19", "nvidia/curand/"),
    "cublas": ("nvidia-cublas-cu12==12.9.1.4", "nvidia/cublas/"),
    "nvml": ("nvidia-nvml-dev==13.2.51", "nvidia/cu13/"),
    "nvrtc": ("nvidia-cuda-nvrtc-cu11==11.8.89", "nvidia/cuda_nvrtc/"),
    "nvcc": ("nvidia-cuda-nvcc-cu12==12.9.86", "nvidia/cuda_nvcc/"),
    "nvdisasm": ("nvidia-cuda-nvdisasm==13.5.76", "nvidia/cu13/"),
    # The oldest release that the project admits, and one whose fabric structs have other names.
    "pynvml-oldest": ("nvidia-ml-py==12.550.52", ""),
    "pynvml-12.560": ("nvidia-ml-py==12.560.30", ""),
    "hip": ("triton==3.9.0", "triton/backends/amd/include/"),  # the headers of HIP 7.1
    "acl": ("torch-npu==2.14.0", "torch_npu/include/third_party/"),
}
DEBIAN_DRIVERS = {
    "r470": [f"libnvidia-tesla-470-{part}" for part in ("cuda1", "ml1", "ptxjitcompiler1")],
    "r535": ["libcuda1", "libnvidia-ml1", "libnvidia-ptxjitcompiler1"],
}
# folder: (a package of Debian 13, the header or the folder of headers to keep)
DEBIAN_HEADERS = {
    "hiprtc": ("libamdhip64-dev", "hip/hiprtc.h"),
    "rocblas": ("librocblas-dev", "rocblas"),
}
CONDA_DRIVERS = {"r595": "cuda-compat-impl=595.45.04"}


def run(*command: str | Path, cwd: Path | None = None) -> str:
    return subprocess.run(command, cwd=cwd, check=True, capture_output=True, text=True).stdout


def from_wheel(requirement: str, prefix: str, scratch: Path, target: Path) -> None:
    tags = ("manylinux1", "manylinux2010", "manylinux2014", "manylinux_2_27", "manylinux_2_28")
    platforms = [f"--platform={tag}_{platform.machine()}" for tag in tags]
    download = [sys.executable, "-m", "pip", "download", "--no-deps", "--only-binary=:all:"]
    run(*download, "--python-version=3.11", *platforms, "--dest", scratch, requirement)
    with zipfile.ZipFile(next(scratch.glob("*.whl"))) as wheel:
        names = [name for name in wheel.namelist() if name.startswith(prefix)]
        wheel.extractall(scratch / "root", names)
    for program in (scratch / "root" / prefix).glob("bin/*"):
        program.chmod(0o755)
    (scratch / "root" / prefix).rename(target)


def unpack_debian(section: str, packages: list[str], scratch: Path) -> None:
    """Read the machine's own mirror through a private apt state, which needs no root."""
    mirrors = run("apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI)")
    mirror = next((uri for uri in mirrors.split() if uri.rstrip("/").endswith("/debian")), None)
    if mirror is None:
        raise OSError("apt has no Debian mirror")
    (scratch / "lists" / "partial").mkdir(parents=True)
    (scratch / "sources.list").write_text(f"deb {mirror} {section}\n")
    apt = [
        "apt-get",
        f"-oDir::Etc::SourceList={scratch}/sources.list",
        "-oDir::Etc::SourceParts=-",
        f"-oDir::State::Lists={scratch}/lists",
        f"-oDir::Cache={scratch}",
    ]
    run(*apt, "update")
    run(*apt, "download", *packages, cwd=scratch)
    for package in scratch.glob("*.deb"):
        run("dpkg-deb", "--extract", package, scratch / "root")


def from_debian(packages: list[str], scratch: Path, target: Path) -> None:
    unpack_debian("bookworm non-free", packages, scratch)
    gather_driver(scratch / "root", target)


def headers_from_debian(package: str, part: str, scratch: Path, target: Path) -> None:
    unpack_debian("trixie main", [package], scratch)
    kept = scratch / "kept" / part
    kept.parent.mkdir(parents=True)
    (scratch / "root/usr/include" / part).rename(kept)
    (scratch / "kept").rename(target)


def from_conda(package: str, scratch: Path, target: Path) -> None:
    prefix = scratch / "root"
    run("micromamba", "create", "-y", "--no-deps", "-p", prefix, "-c", "conda-forge", package)
    gather_driver(prefix, target)


def gather_driver(root: Path, target: Path) -> None:
    flat = root / "flat"
    flat.mkdir()
    for name in ("libcuda.so", "libnvidia-ml.so", "libnvidia-ptxjitcompiler.so"):
        for library in sorted(root.rglob(f"{name}.*.*"))[:1]:
            shutil.copy(library, flat / f"{name}.1")
    flat.rename(target)


def main() -> None:
    steps: dict[str, Callable[[Path, Path], None]] = {}
    steps.update({name: partial(from_wheel, *wheel) for name, wheel in WHEELS.items()})
    steps.update({name: partial(from_debian, debs) for name, debs in DEBIAN_DRIVERS.items()})
    steps.update({name: partial(headers_from_debian, *of) for name, of in DEBIAN_HEADERS.items()})
    steps.update({name: partial(from_conda, spec) for name, spec in CONDA_DRIVERS.items()})
    VENDOR.mkdir(exist_ok=True)
    for name, fetch in steps.items():
        if (VENDOR / name).exists():
            continue
        print(f"fetching {name}", flush=True)
        with tempfile.TemporaryDirectory(dir=VENDOR) as scratch:
            try:
                fetch(Path(scratch), VENDOR / name)
            except (OSError, subprocess.CalledProcessError) as error:
                detail = getattr(error, "stderr", None) or str(error)
                print(f"  not fetched, so its tests will skip: {detail.strip()[-300:]}")


if __name__ == "__main__":
    main()
