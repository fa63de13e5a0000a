"""Parses `--device`, and matches devices against it."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from typing import NamedTuple

from preflight.core.launchers import rank_variable
from preflight.core.values import Slot, address_of, parse_int, parse_list, slot_of, usage_error
from preflight.core.vendors import BACKENDS, MAX_DEVICES

_ALIASES = {alias: name for name, entry in BACKENDS.items() for alias in (name, *entry.aliases)}
_RANGE = re.compile(r"([0-9]{1,4})(?:-([0-9]{1,4}))?")
_UUID = re.compile(r"(?:gpu|mig)-([0-9a-f][0-9a-f-]*)|([0-9a-f]{8}-[0-9a-f-]{27})")
# With its domain or with its function, so that it cannot be taken for anything else.
_PCI = re.compile(
    r"(?:([a-z]+):)?([0-9a-f]{4,8}(?::[0-9a-f]{2}){2}(?:\.[0-7])?|[0-9a-f]{2}:[0-9a-f]{2}\.[0-7])"
)
FORMS = f"all, auto, local, {', '.join(BACKENDS)}, cuda:0, ascend:1,3, 0-3, a UUID or a PCI address"


class Want(NamedTuple):
    """One item of a selection. With no back end, it applies to the accelerators."""

    backend: str | None = None
    ordinal: int | None = None
    uuid: str | None = None  # lower case, with no GPU- or MIG-; a unique prefix is enough
    slot: Slot | None = None  # a PCI address
    is_local: bool = False  # the device of this rank, which is `ordinal` unless only one is visible
    without: tuple[str, ...] = ()  # back ends that it does not mean, although it names none

    @property
    def is_one_device(self) -> bool:
        return (self.ordinal, self.uuid, self.slot) != (None, None, None)

    def applies_to(self, backend: str) -> bool:
        if self.backend:
            return self.backend == backend
        return BACKENDS[backend].accelerator and backend not in self.without

    def matches(self, backend: str, ordinal: int, uuid: str | None, pci: str | None) -> bool:
        return (
            self.applies_to(backend)
            and self.ordinal in (None, ordinal)
            and (uuid or "").lower().partition("-")[2].startswith(self.uuid or "")
            and self.slot in (None, pci and slot_of(pci))
        )

    def __str__(self) -> str:
        if self.is_local:
            return f"a device for local rank {self.ordinal}"
        which = address_of(self.slot) if self.slot else self.uuid or self.ordinal
        return ":".join(str(part) for part in (self.backend, which) if part is not None) or "any"


class Selector(NamedTuple):
    """A whole selection. With `auto`, the CPU is checked if there is no accelerator."""

    wants: tuple[Want, ...]
    auto: bool = False

    @property
    def has_local(self) -> bool:
        return any(want.is_local for want in self.wants)

    def backends(self) -> list[str]:
        return [name for name in BACKENDS if any(want.applies_to(name) for want in self.wants)]

    def names(self, backend: str) -> bool:
        return any(want.backend == backend for want in self.wants)

    def likely_backends(self) -> list[str]:
        """Leave out those whose device node is absent, so that other hosts lose no time on them."""
        nodes = {name: BACKENDS[name].second_choice_node for name in self.backends()}
        return [b for b, node in nodes.items() if not node or self.names(b) or os.path.exists(node)]


def _local_rank(option: str) -> int:
    """A process that no launcher has started is the only rank of its job."""
    if (variable := rank_variable(os.environ)) is None:
        return 0
    return parse_int(f"{option} local: {variable}", os.environ[variable], 0, MAX_DEVICES)


def parse(option: str, value: object) -> Selector:
    is_list = isinstance(value, Sequence) and not isinstance(value, str)
    typed = ",".join(parse_list(option, value)) if is_list else str(value)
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
                raise usage_error(option, value, f"use {FORMS}")
        span, uuid = _RANGE.fullmatch(rest), _UUID.fullmatch(rest)
        if span and wants and wants[-1].backend and backend is None:
            raise usage_error(option, value, f"write {wants[-1].backend}:{rest}")
        if span and int(span[2] or span[1]) >= MAX_DEVICES:
            raise usage_error(option, value, f"the limit is {MAX_DEVICES} devices")
        if span and int(span[1]) <= int(span[2] or span[1]):
            wants += [Want(backend, i) for i in range(int(span[1]), int(span[2] or span[1]) + 1)]
        elif uuid:
            wants.append(Want(backend if colon else None, uuid=uuid[1] or uuid[2]))
        elif rest == "local":
            wants.append(Want(backend if colon else None, _local_rank(option), is_local=True))
        elif rest == "all":
            wants.append(Want(backend if colon else None))
        elif rest in _ALIASES and not colon:
            wants.append(Want(_ALIASES[rest]))
            backend = None
        else:
            raise usage_error(option, value, f"use {FORMS}")
    if not wants:
        raise usage_error(option, value, f"use {FORMS}")
    return Selector(tuple(dict.fromkeys(wants)))
