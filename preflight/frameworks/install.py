"""Fixes that say how to install a framework in the job's interpreter."""

from __future__ import annotations

import os
import re
import shlex
import sys

from preflight.core.causes import BEFORE_COMMAND

# The packages are for CUDA 12, which also runs on a driver for CUDA 13.
_PACKAGES = {
    ("torch", "ascend"): ["torch", "torch-npu"],
    ("jax", "cuda"): ["jax[cuda12]"],
    ("cupy", "cuda"): ["cupy-cuda12x[ctk]"],
}
_MISSING = re.compile(r"No module named '(\w+)'")
_RELEASE = re.compile(r"(\d+)\.(\d+)\.\d+(?=$|\+)")
_FIRST_CUDA_TORCH_FOR_ARM = (2, 11)  # of the builds that pip installs by default


def _pip(python: str | None, *arguments: str) -> str:
    words = [python or sys.executable, "-m", "pip", "install", *arguments]
    return BEFORE_COMMAND + shlex.join(words)


def for_missing_module(
    name: str, backend: str, version: str | None, python: str | None, message: str
) -> str:
    """`version` is that of the framework, if it could be imported. `message` is Python's."""
    match = _MISSING.search(message)
    module = match[1] if match else None
    elsewhere = "" if python else "If the job uses another interpreter, name it with --python. "
    if module == name:
        packages = _PACKAGES.get((name, backend), [name])
    elif module == "torch_npu":
        release = _RELEASE.match(version or "")  # it has to be that of torch
        packages = [f"torch-npu=={release[0]}.*" if release else "torch-npu"]
    else:  # a module's name need not be that of its package
        return f"{elsewhere}Install the missing package in {python or sys.executable}."
    return f"{elsewhere}To install {module}, {_pip(python, *packages)}"


def for_wrong_build(name: str, backend: str, version: str | None, python: str | None) -> str:
    if (name, backend) == ("jax", "cuda"):
        command = _pip(python, *_PACKAGES[name, backend])
        return f"Check that JAX_PLATFORMS allows cuda. To install JAX's CUDA plug-in, {command}"
    if (name, backend) != ("torch", "cuda"):
        return f"Install a build of {name} for this kind of device."
    # Keep the release if possible, since packages such as torchvision depend on it.
    release = _RELEASE.match(version or "")
    can_keep = release and (
        os.uname().machine == "x86_64"
        or tuple(map(int, release.groups())) >= _FIRST_CUDA_TORCH_FOR_ARM
    )
    # Without --force-reinstall, pip would keep the build that is there.
    package = f"torch=={release[0]}" if release and can_keep else "torch"
    return (
        "PyTorch's default build for Linux has CUDA. If the driver is too old for it, choose "
        "another on PyTorch's Get Started page. "
        f"To install the default build, {_pip(python, '--force-reinstall', package)}"
    )
