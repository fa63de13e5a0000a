"""Finds the record of each device in the history.

A UUID or a serial number names a card on any host. An address or a device node is only a place on
one host. So a place counts only if nothing shows that another card is there now.
"""

from __future__ import annotations

import itertools
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from preflight.backends.base.types import UNIDENTIFIED, Identity
from preflight.core.report import DeviceReport
from preflight.history.state import DeviceState, HostState, State, View


class Matches(NamedTuple):
    """The names of records."""

    records: list[str]  # one for each device of the run
    replaced: list[str]  # those whose place another card has taken


def _backend(device_id: str) -> str:
    return device_id.partition(":")[0]


def _serial(device: DeviceReport | DeviceState) -> str | None:
    """A card that has no serial number may report zeros, or a word such as `NA`."""
    return device.serial if re.search("[1-9]", device.serial or "") else None


def _places(device: DeviceReport, identity: Identity) -> list[str]:
    if not identity.has_unique_key:
        return list(dict.fromkeys(filter(None, (device.key or device.id, identity.node_key))))
    if device.pci and not identity.is_partition:  # the partitions of a card share its address
        return [f"{_backend(device.id)}/{device.pci}"]
    return []


def _is_another_card(device: DeviceReport, record: DeviceState) -> bool:
    pairs = [(_serial(device), _serial(record)), (device.uuid, record.uuid)]
    if not all(pairs[0]):  # a card with a known serial number may have been moved
        pairs.append((device.pci, record.pci))
    return any(ours and theirs and ours != theirs for ours, theirs in pairs)


def _by_serial(device: DeviceReport, chip: int, is_unique: bool, state: State) -> str | None:
    """Several chips may report one serial number. Then only their keys tell them apart."""
    if not _serial(device):
        return None
    same = {
        name: record
        for name, record in state.devices.items()
        if record.serial == device.serial and _backend(record.id) == _backend(device.id)
    }
    unmoved = [name for name, record in same.items() if record.key == device.key]
    moved = [name for name, record in same.items() if record.chip == chip]
    return next(iter(unmoved or (moved if is_unique and len(moved) == 1 else [])), None)


def _new_record(key: str, state: State) -> str:
    names = itertools.chain([key], (f"{key}#{number}" for number in itertools.count(2)))
    name = next(name for name in names if name not in state.devices)
    state.devices[name] = DeviceState()
    return name


def _merge(duplicate: str, name: str, state: State) -> None:
    """Join two records of one device. The duplicate was made while it could not be recognised."""
    old, record = state.devices.pop(duplicate), state.devices[name]
    record.faults += old.faults
    record.unrepaired += old.unrepaired
    record.unreported += old.unreported
    record.problems.update(old.problems)
    if old.last_seen >= record.last_seen:
        record.outcome = old.outcome
    for host in state.hosts.values():
        host.places = {place: known for place, known in host.places.items() if known != duplicate}
        for view in host.views.values():
            view.devices = list(dict.fromkeys(name if k == duplicate else k for k in view.devices))


def _find(
    device: DeviceReport, identity: Identity, is_unique: bool, state: State, host: HostState
) -> str:
    if identity.has_unique_key:
        state.devices.setdefault(str(device.key), DeviceState())
        return str(device.key)
    known = dict.fromkeys(host.places.get(place, "") for place in _places(device, identity))
    here = [
        n for n in known if n in state.devices and not _is_another_card(device, state.devices[n])
    ]
    name = _by_serial(device, identity.chip, is_unique, state) or next(iter(here), None)
    name = name or _new_record(device.key or device.id, state)
    for other in here:
        if other != name and not _serial(state.devices[other]):
            _merge(other, name, state)
    return name


def _by_position(found: Sequence[str | None], view: View) -> list[str | None]:
    """If a device has no key, reuse the record at its index, provided that no other has moved."""
    is_unchanged = len(found) == len(view.devices) and all(
        name in (None, before) for name, before in zip(found, view.devices)
    )
    return [*view.devices] if is_unchanged else [*found]


def _join_unidentified(
    records: Mapping[str, str], identities: Mapping[str, Identity], state: State, view: View
) -> None:
    """When a device answers again between the same others, give it what was found meanwhile."""
    ids, keys = list(identities), [identity.key for identity in identities.values()]
    for name, (index, before) in list(view.unidentified.items()):
        is_same = len(before) == len(keys) and all(k in (None, now) for k, now in zip(before, keys))
        if is_same and keys[index] and ids[index] in records:
            del view.unidentified[name]
            if name in state.devices:
                _merge(name, records[ids[index]], state)
    for device_id, name in records.items():
        if identities[device_id] == UNIDENTIFIED and name not in view.devices:
            view.unidentified[name] = (ids.index(device_id), keys)


def other_layouts(record: DeviceState, state: State) -> dict[str, DeviceState]:
    """Return the records of the same card from when it was divided in another way, or was whole."""
    return {
        name: other
        for name, other in state.devices.items()
        if (other.is_partition, other.layout) != (record.is_partition, record.layout)
        and (other.pci, other.serial) == (record.pci, record.serial)
        and (other.host == record.host or _serial(record))
    }


def match(
    devices: Sequence[DeviceReport],
    identities: Mapping[str, Identity],
    state: State,
    host: HostState,
    view: View,
) -> Matches:
    """Find or make each device's record, and note in `host` where each device is.

    `identities` has every selected device, also those that a job's report leaves out.
    """
    serials = Counter((device.serial, identities[device.id].chip) for device in devices)

    def find(device: DeviceReport) -> str:
        identity = identities[device.id]
        return _find(device, identity, serials[device.serial, identity.chip] == 1, state, host)

    found = [None if identities[d.id] == UNIDENTIFIED else find(d) for d in devices]
    records = [name or find(device) for name, device in zip(_by_position(found, view), devices)]
    _join_unidentified(dict(zip((d.id for d in devices), records)), identities, state, view)
    replaced = []
    for device, name in zip(devices, records):
        identity = identities[device.id]
        if identity == UNIDENTIFIED and name in view.devices:
            continue
        for place in _places(device, identity):
            before, host.places[place] = host.places.get(place, name), name
            is_same_slot = before in state.devices and state.devices[before].pci == device.pci
            if is_same_slot and before not in records:
                replaced.append(before)
    return Matches(records, list(dict.fromkeys(replaced)))
