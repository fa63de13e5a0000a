"""Finds vendor libraries as the job would, and says which file was loaded."""

from __future__ import annotations

import glob
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple

from preflight.core import text
from preflight.process import watchdog

LIBRARY_PATH = "LD_LIBRARY_PATH"
LOADER = "the loader's defaults"
USUAL = "the usual install folders"
_ABSENT = "cannot open shared object file"


class Search(NamedTuple):
    """Where to look for a library.

    The order is LD_LIBRARY_PATH, `variables`, `wheels`, the loader's defaults, then `folders`.
    """

    name: str
    variables: Mapping[str, tuple[str, ...]] = MappingProxyType({})  # patterns below each
    wheels: tuple[str, ...] = ()  # below each entry of sys.path
    folders: tuple[str, ...] = ()  # glob patterns
    avoid: tuple[str, ...] = ()  # names of folders that hold link-time stubs
    wheels_last: bool = False  # try `wheels` after all other places
    monitoring: bool = False  # it is a monitoring library, which a job does not need
    other_names: tuple[str, ...] = ()  # of other releases; each place is searched for all names

    def places(self) -> str:
        """Describe the search order, for messages."""
        wheels = ["installed wheels"] if self.wheels else []
        usual = [USUAL] if self.folders else []
        rest = [LOADER, *usual, *wheels] if self.wheels_last else [*wheels, LOADER, *usual]
        return text.listed([LIBRARY_PATH, *self.variables, *rest], "or")


class Library(NamedTuple):
    """A loaded library, with its path and how it was found."""

    ffi: Any  # declares its functions
    handle: Any
    path: str
    found_by: str

    def symbol(self, name: str) -> Any:
        """Return a function of the library, or None if this release lacks it."""
        try:
            return getattr(self.handle, name)
        except (AttributeError, self.ffi.error):
            return None

    def data(self) -> dict[str, str]:
        return {"library": self.path, "found_by": self.found_by}


class NotLoaded(Exception):
    """A library is missing, or cannot be loaded."""


def _below(root: str, patterns: Sequence[str]) -> list[str]:
    return [
        path for sub in patterns for path in sorted(glob.glob(os.path.join(glob.escape(root), sub)))
    ]


def candidates(search: Search) -> Iterator[tuple[str, str]]:
    """Yield (file, how it was found) in search order. A bare name leaves it to the loader."""
    names = (search.name, *search.other_names)

    def files(folders: list[str], how: str) -> Iterator[tuple[str, str]]:
        for folder in folders:
            paths = (os.path.join(folder or ".", name) for name in names)
            if not set(search.avoid) & set(folder.split("/")[-3:]):
                yield from ((path, how) for path in paths if os.path.isfile(path))

    if library_path := os.environ.get(LIBRARY_PATH):
        yield from files(library_path.replace(";", ":").split(":"), LIBRARY_PATH)
    for variable, subfolders in search.variables.items():
        if root := os.environ.get(variable):
            yield from files(_below(root, subfolders), variable)
    wheels = files([f"{entry}/{sub}" for entry in sys.path for sub in search.wheels], "a wheel")
    if not search.wheels_last:
        yield from wheels
    yield from ((name, LOADER) for name in names)
    for pattern in search.folders:
        yield from files(sorted(glob.glob(os.path.expanduser(pattern)), reverse=True), USUAL)
    if search.wheels_last:
        yield from wheels


def first_on_path(name: str) -> str | None:
    """Return the first file of this name in LD_LIBRARY_PATH."""
    path, how = next(candidates(Search(name)))
    return path if how == LIBRARY_PATH else None


def mapped(name: str) -> str | None:
    """Return the file that this process has loaded for a library's name."""
    stem = name.partition(".so")[0] + ".so"
    try:
        with open("/proc/self/maps", errors="replace") as maps:
            paths = [line.split(maxsplit=5)[-1].rstrip("\n") for line in maps if stem in line]
    except OSError:
        return None
    return next((path for path in paths if os.path.basename(path).startswith(stem)), None)


def open_file(ffi: Any, path: str, monitoring: bool = False) -> Any:
    """Load a library, and keep it loaded until the process ends, as a job does.

    Otherwise cffi would unload it with its handle, and its destructors would run with no deadline.
    """
    name = f"dlopen({os.path.basename(path)})"
    with watchdog.guard(name, slow=True, on_device=False, monitoring=monitoring):
        return ffi.dlopen(path, os.RTLD_LAZY | os.RTLD_NODELETE)


def attempts(ffi: Any, search: Search) -> Iterator[Library | NotLoaded]:
    """Try to load each copy of a library. Yield the library, or why it did not load."""
    for path, how in candidates(search):
        watchdog.trace(f"trying {path}, from {how}")
        try:
            handle = open_file(ffi, path, search.monitoring)
        except OSError as error:
            reason = str(error).partition(f"'{path}': ")[2] or str(error)
            absent = reason.startswith(f"{os.path.basename(path)}: {_ABSENT}")
            # Like the loader, skip a library that was built for another architecture.
            if not absent and "wrong ELF class" not in reason:
                yield NotLoaded(f"{path} cannot be loaded: {reason}")
        else:
            path = (mapped(path) or path) if how == LOADER else path
            watchdog.trace(f"loaded {path}, the first that loads of {search.places()}")
            yield Library(ffi, handle, path, how)


def load(ffi: Any, search: Search) -> Library:
    """Load the first copy, which is the one that the job would get. Raises `NotLoaded`."""
    names = text.listed((search.name, *search.other_names), "or")
    first = next(attempts(ffi, search), NotLoaded(f"no {names} in {search.places()}"))
    if isinstance(first, NotLoaded):
        raise first
    return first


def load_from(ffi: Any, folder: str, patterns: Sequence[str]) -> Library:
    """Load the first file that matches one of the patterns in a folder. Raises `NotLoaded`."""
    if not (paths := _below(folder, patterns)):
        raise NotLoaded(f"no {patterns[0].rstrip('*')} in {folder}")
    try:
        return Library(ffi, open_file(ffi, paths[0]), paths[0], "the runtime's folder")
    except OSError as error:
        raise NotLoaded(str(error)) from None


def damage(ffi: Any, search: Search) -> str | None:
    """Say why the first copy of a library cannot be loaded, if a damaged file is the reason.

    An absent library is not damaged. Nor is one that needs an absent library.
    """
    first = next(attempts(ffi, search), None)
    is_damaged = isinstance(first, NotLoaded) and _ABSENT not in str(first)
    return str(first) if is_damaged else None
