"""What `--device` asks for."""

from __future__ import annotations

import re
from typing import NamedTuple

from preflight.backends import BACKENDS
from preflight.core.values import usage_error
from preflight.host.pci import Slot, slot_of

_MAX_DEVICES = 4096
_ALIASES = {alias: name for name, entry in BACKENDS.items() for alias in (name, *entry.aliases)}
_RANGE = re.compile(r"([0-9]{1,4})(?:-([0-9]{1,4}))?")
_UUID = re.compile(r"(?:gpu|mig)-([0-9a-f][0-9a-f-]*)|([0-9a-f]{8}-[0-9a-f-]{27})")
# With its domain or with its function, so that it cannot be taken for anything else.
_PCI = re.compile(
    r"(?:([a-z]+):)?([0-9a-f]{4,8}(?::[0-9a-f]{2}){2}(?:\.[0-7])?|[0-9a-f]{2}:[0-9a-f]{2}\.[0-7])"
)
_FIX = f"use all, auto, {', '.join(BACKENDS)}, cuda:0, ascend:1,3, 0-3, a UUID or a PCI address"


class Want(NamedTuple):
    """One item of a selection. With no back end, it applies to the accelerators."""

    backend: str | None = None
    ordinal: int | None = None
    uuid: str | None = None  # lower case, with no GPU- or MIG-; a unique prefix will do
    slot: Slot | None = None  # a PCI address

    @property
    def is_one_device(self) -> bool:
        return (self.ordinal, self.uuid, self.slot) != (None, None, None)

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
        if (address := _PCI.fullmatch(item)) and (not address[1] or address[1] in _ALIASES):
            wants.append(Want(_ALIASES.get(address[1]), slot=slot_of(address[2])))
            continue
        prefix, colon, rest = item.rpartition(":")
        if colon:
            backend = _ALIASES.get(prefix)
            if backend is None:
                raise usage_error("--device", value, _FIX)
        span, uuid = _RANGE.fullmatch(rest), _UUID.fullmatch(rest)
        if span and wants and wants[-1].backend and backend is None:
            raise usage_error("--device", value, f"write {wants[-1].backend}:{rest}")
        if span and int(span[1]) <= int(span[2] or span[1]) < _MAX_DEVICES:
            wants += [Want(backend, i) for i in range(int(span[1]), int(span[2] or span[1]) + 1)]
        elif uuid:
            wants.append(Want(backend if colon else None, uuid=uuid[1] or uuid[2]))
        elif rest == "all":
            wants.append(Want(backend if colon else None))
        elif rest in _ALIASES and not colon:
            wants.append(Want(_ALIASES[rest]))
            backend = None
        else:
            raise usage_error("--device", value, _FIX)
    if not wants:
        raise usage_error("--device", value, _FIX)
    return Selector(tuple(dict.fromkeys(wants)))
