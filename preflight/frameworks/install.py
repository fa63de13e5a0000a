"""Fixes that say how to install a framework in the job's interpreter."""

from __future__ import annotations

import os
import re
import shlex
import sys

from preflight.core.causes import BEFORE_COMMAND
from preflight.core.vendors import BACKENDS, Framework

_MISSING = re.compile(r"No module named '(\w+)'")
_RELEASE = re.compile(r"(\d+)\.(\d+)\.\d+(?=$|\+)")


def _pip(python: str | None, *arguments: str) -> str:
    words = [python or sys.executable, "-m", "pip", "install", *arguments]
    return BEFORE_COMMAND + shlex.join(words)


def _framework(name: str, backend: str) -> Framework:
    return BACKENDS[backend].frameworks.get(name, Framework(backend))


def for_missing_module(
    name: str, backend: str, version: str | None, python: str | None, message: str
) -> str:
    """`version` is that of the framework, if it could be imported. `message` is Python's."""
    framework, match = _framework(name, backend), _MISSING.search(message)
    module = match[1] if match else None
    elsewhere = "" if python else "If the job uses another interpreter, name it with --python. "
    if module == name and framework.how_to_install:
        return elsewhere + framework.how_to_install
    if module == name:
        packages = framework.packages or (name,)
    elif module and module == framework.plugin:
        package, release = module.replace("_", "-"), _RELEASE.match(version or "")
        packages = (f"{package}=={release[0]}.*" if release else package,)
    else:  # a package may have another name than its module
        return f"{elsewhere}Install the missing package in {python or sys.executable}."
    return f"{elsewhere}To install {module}, {_pip(python, *packages)}"


def for_wrong_build(name: str, backend: str, version: str | None, python: str | None) -> str:
    """Say how to get a build of the framework that supports this back end's devices."""
    framework = _framework(name, backend)
    if framework.how_to_install:
        return framework.how_to_install
    device = framework.device
    if name == "jax" and framework.packages:
        return (
            f"Check that JAX_PLATFORMS allows {device}. "
            f"To install JAX's {device.upper()} plug-in, {_pip(python, *framework.packages)}"
        )
    if not (framework.build and framework.default_build_since):
        return f"Install a build of {name} for this kind of device."
    # Keep the release if possible, since packages such as torchvision depend on it.
    package, release = name, _RELEASE.match(version or "")
    first_suitable = framework.default_build_since.get(os.uname().machine)
    if release and first_suitable and tuple(map(int, release.groups())) >= first_suitable:
        package = f"{name}=={release[0]}"
    # Without --force-reinstall, pip would keep the build that is installed.
    return (
        f"PyTorch's default build for Linux has {framework.build.upper()}. If the driver is too "
        "old for it, choose another on PyTorch's Get Started page. "
        f"To install the default build, {_pip(python, '--force-reinstall', package)}"
    )
