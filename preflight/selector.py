"""What `--device` asks for."""

from __future__ import annotations

import re
from typing import NamedTuple

from preflight.backends import BACKENDS
from preflight.values import refuse

_MOST_DEVICES = 4096
_ALIASES = {alias: name for name, entry in BACKENDS.items() for alias in (name, *entry.aliases)}
_RANGE = re.compile(r"([0-9]{1,4})(?:-([0-9]{1,4}))?")
_UUID = re.compile(r"(?:gpu|mig)-([0-9a-f][0-9a-f-]*)|([0-9a-f]{8}-[0-9a-f-]{27})")
_FIX = f"use all, auto, {', '.join(BACKENDS)}, cuda:0, ascend:1,3, 0-3 or a UUID"


class Want(NamedTuple):
    """One item of a selection. With no back end, it applies to the accelerators."""

    backend: str | None = None
    ordinal: int | None = None
    uuid: str | None = None  # lower case, with no GPU- or MIG-; a unique prefix will do

    def applies_to(self, backend: str) -> bool:
        return self.backend == backend if self.backend else BACKENDS[backend].accelerator


class Selector(NamedTuple):
    wants: tuple[Want, ...]
    auto: bool = False

    def backends(self) -> list[str]:
        return [name for name in BACKENDS if any(want.applies_to(name) for want in self.wants)]


def parse(value: object) -> Selector:
    typed = ",".join(map(str, value)) if isinstance(value, (list, tuple)) else str(value)
    items = re.sub(r" ?([:-]) ?", r"\1", " ".join(typed.lower().split())).replace(",", " ").split()
    if items == ["auto"]:
        return Selector((Want(),), auto=True)
    wants: list[Want] = []
    backend = None  # a bare index continues the last `vendor:`
    for item in items:
        prefix, colon, rest = item.rpartition(":")
        if colon:
            backend = _ALIASES.get(prefix)
            if backend is None:
                raise refuse("--device", value, _FIX)
        span, uuid = _RANGE.fullmatch(rest), _UUID.fullmatch(rest)
        if span and wants and wants[-1].backend and backend is None:
            raise refuse("--device", value, f"write {wants[-1].backend}:{rest}")
        if span and int(span[1]) <= int(span[2] or span[1]) < _MOST_DEVICES:
            wants += [Want(backend, i) for i in range(int(span[1]), int(span[2] or span[1]) + 1)]
        elif uuid:
            wants.append(Want(backend if colon else None, uuid=uuid[1] or uuid[2]))
        elif rest == "all":
            wants.append(Want(backend if colon else None))
        elif rest in _ALIASES and not colon:
            wants.append(Want(_ALIASES[rest]))
            backend = None
        else:
            raise refuse("--device", value, _FIX)
    if not wants:
        raise refuse("--device", value, _FIX)
    return Selector(tuple(dict.fromkeys(wants)))
