"""Finds the libraries of the CUDA toolkit that this driver and this GPU can run."""

from __future__ import annotations

from preflight.backends.base import libraries

_OLDEST_CUDA_13_CHIP = 75
# Xavier and Orin run no other chip's binaries, and NVIDIA's wheels may have none for them.
JETSON_CHIPS = (72, 87)


def search(name: str, wheel: str, chip: int) -> libraries.Search:
    return libraries.Search(
        name,
        variables={
            "CUDA_HOME": ("lib64", "lib"),
            "CUDA_PATH": ("lib64",),
            "CONDA_PREFIX": ("lib",),
        },
        wheels=(f"nvidia/{wheel}/lib", "nvidia/cu13/lib"),
        folders=("/usr/local/cuda/lib64", "/usr/local/cuda-*/lib64", "/opt/cuda/lib64"),
        avoid=("stubs",),
        wheels_last=chip in JETSON_CHIPS,
    )


def why_not(release: int, driver_version: int, chip: int) -> str | None:
    """Say why a library of this major release of CUDA cannot run here."""
    if 1000 * release > driver_version:
        return f"needs a driver for CUDA {release}"
    if release >= 13 and chip < _OLDEST_CUDA_13_CHIP:
        return f"has no code for compute capability {chip / 10}"
    return None


def how_to_install(wheel: str, extra: str, driver_version: int, chip: int) -> str:
    """Name the newest package of a library that this driver and this GPU can run."""
    if chip in JETSON_CHIPS:
        return "JetPack's CUDA toolkit"
    release = next((each for each in (13, 12) if not why_not(each, driver_version, chip)), 11)
    # From CUDA 13 on, NVIDIA's packages have no suffix.
    command = f"pip install nvidia-{wheel}" + (f"-cu{release}" if release < 13 else "")
    return f"preflight's [{extra}{release}] extra, or {command}" if release > 11 else command
