"""`--clear`: records a user's decision that a device, or the host, is repaired."""

from __future__ import annotations

import time

from preflight.checks import FEWER_DEVICES
from preflight.commands.history.summary import refuse_absent
from preflight.core import selector, text, values
from preflight.core.report import HOST
from preflight.history import store
from preflight.history.state import CLEARED, MISSING, REPLACED, DeviceState, State


def _most_likely(found: dict[str, DeviceState]) -> list[str]:
    """Several records have one id if a card dropped out, or was replaced."""
    current = [name for name, device in found.items() if device.outcome != REPLACED] or [*found]
    return [n for n in current if found[n].faults or found[n].outcome == MISSING] or current


def _named(devices: dict[str, DeviceState], name: str) -> list[str]:
    """Find the records of this id, UUID, PCI address, serial number or record name."""
    if name in devices:
        return [name]
    if exact := [record for record, device in devices.items() if name == device.serial]:
        return exact
    records = []
    for want in selector.parse("--clear", name).wants:
        found = {
            record: device
            for record, device in devices.items()
            for backend, _, index in [device.id.partition(":")]
            if want.matches(backend, int(index), device.uuid, device.pci)
        }
        chosen = _most_likely(found) if want.is_one_device else [*found]
        if want.is_one_device and len(chosen) > 1:
            which = text.listed((f"{each} on {found[each].host}" for each in chosen[:4]), "or")
            raise values.usage_error("--clear", name, f"it could be {which}")
        records += chosen
    if not records:
        raise values.usage_error("--clear", name, "the history has no such device")
    return records


def _clear_device(state: State, record: str) -> None:
    device = state.devices[record]
    if device.outcome == MISSING and (own := state.hosts.get(device.host)):
        own.unrepaired = [fault for fault in own.unrepaired if fault.check != FEWER_DEVICES.name]
    device.faults, device.problems, device.rates, device.counts = [], {}, {}, {}
    device.outcome, device.jobs, device.unrepaired = CLEARED, {}, []
    for host in state.hosts.values():
        for view in host.views.values():
            view.devices = [each for each in view.devices if each != record]


def clear(path: str, names: list[str], host_name: str | None = None) -> list[str]:
    """Forget the faults and usual values of these devices, or of `host`. Returns their ids.

    `host_name` narrows the search, for a file that several hosts share.
    """
    refuse_absent(path)
    with store.opened(path, write=True) as database:
        state = store.load(database)
        hosts = {name: host for name, host in state.hosts.items() if host_name in (None, name)}
        devices = {
            name: each for name, each in state.devices.items() if host_name in (None, each.host)
        }
        if host_name and not hosts:
            raise values.usage_error("--host-name", host_name, "the history has no such host")
        cleared = {}
        for name in names:
            if name != HOST:
                cleared.update({record: devices[record].id for record in _named(devices, name)})
        for record in cleared:
            _clear_device(state, record)
        if HOST in names:
            for name, host in hosts.items():
                cleared[store.host_key(name)], host.unrepaired = HOST, []
                for view in host.views.values():
                    view.problems, view.counts, view.outcome = {}, {}, CLEARED
        store.save(database, state)
        with store.as_damage():
            numbers = store.numbers(database, state)
            for key in cleared:
                store.note(database, int(time.time()), numbers[key], ["cleared by a user"])
    return list(dict.fromkeys(cleared.values()))
