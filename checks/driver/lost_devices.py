"""No device is missing. The driver leaves a dead one off its list, or fails to start."""

from __future__ import annotations

from preflight.backends.base.installation import DriverStatus, Installation, Inventory, Unlisted
from preflight.backends.base.sensors import optional
from preflight.core import text
from preflight.core.errors import Unavailable
from preflight.core.finding import Finding, failed, passed, warned
from preflight.core.options import Options
from preflight.host import device_nodes, pci, processes

# One dead device can do this to a driver, whichever devices the job was given.
_WHOLE_DRIVER = ("init-failed", "timeout", "hang", "driver-error")
_LOST = "device-lost"


def _slot(entry: Unlisted) -> pci.Slot | None:
    return pci.slot_of(entry.pci) if entry.pci else None


def _from_log(
    installation: Installation, present: set[pci.Slot], options: Options
) -> list[Unlisted]:
    """The first logged loss of each device that is not present now, recent ones first."""
    found = []
    for entry in optional(installation.logged_losses) or []:
        if _slot(entry) not in present and entry.xid not in options.ignore_xid:
            if entry.age:
                when = f"{text.duration(round(entry.age))} ago"
                entry = entry._replace(reason=f"{entry.reason}, {when}")
            # So long ago that the card may have been taken out on purpose.
            found.append(
                entry._replace(cause="no-device") if entry.age > options.xid_window else entry
            )
    return sorted(found, key=lambda entry: entry.cause != _LOST)


def _from_bus(
    installation: Installation, status: DriverStatus, present: set[pci.Slot]
) -> list[Unlisted]:
    """The devices on the PCI bus that the driver should offer beside those that it does."""
    functions = optional(installation.functions) or []
    working_models = {function.model for function in functions if function.usable}
    found = [
        Unlisted("it has no driver, though others of its model work", function.address)
        for function in functions
        if not function.driver and function.model in working_models
    ]
    bound = [f.address for f in functions if f.usable and not installation.is_set_aside(f.address)]
    slots = set(map(pci.slot_of, bound))
    if not all(device.pci for device in status.devices):
        if len(slots) > len(status.devices):
            reason = f"the PCI bus has {len(slots)}, and the driver offers {len(status.devices)}"
            found.append(Unlisted(reason, name="a device"))
    elif len(slots) > len(present):  # else the driver only writes an address differently
        reason = "it is on the PCI bus, but did not start"
        found += [Unlisted(reason, pci.address_of(slot)) for slot in sorted(slots - present)]
    return found


def _merged(entries: list[Unlisted]) -> list[Unlisted]:
    """One entry for each device, with the first reason that is proof of a loss."""
    by_slot: dict[pci.Slot, Unlisted] = {}
    for entry in sorted(entries, key=lambda entry: entry.cause != _LOST):
        if slot := _slot(entry):
            by_slot.setdefault(slot, entry._replace(pci=pci.address_of(slot)))
    nameless = [entry for entry in entries if not entry.pci]
    spare = sorted(slot for slot, entry in by_slot.items() if not entry.name)
    if len(spare) != len(nameless):
        return [*by_slot.values(), *nameless]
    # A dead device cannot give its address, but the vendors' tools list in the order of the bus.
    for slot, entry in zip(spare, nameless):
        reason = f"{by_slot[slot].reason}; {entry.reason}"
        by_slot[slot] = entry._replace(pci=by_slot[slot].pci, reason=reason)
    return list(by_slot.values())


def _may_hide_devices(installation: Installation, listed: int) -> bool:
    """A visibility variable hides nothing only if it was cut at the first absent index."""
    visibility = installation.visibility()
    return visibility.value is not None and visibility.entries[listed:][:1] != (str(listed),)


def _missing(installation: Installation, status: DriverStatus, options: Options) -> list[Unlisted]:
    """Compare the driver's list with the kernel log, the monitoring library and the bus."""
    present = {pci.slot_of(device.pci) for device in status.devices if device.pci}
    can_compare = bool(status.devices) and all(device.pci for device in status.devices)
    nodes = installation.device_nodes()
    logged = (
        _from_log(installation, present, options)
        if nodes and (can_compare or status.failure_cause)
        else []
    )
    if status.failure_cause and any(entry.cause == _LOST for entry in logged):
        # Without asking the driver again, which may hang. If every device failed to start and
        # none logged a fault, they share a cause in software.
        logged = _merged(logged)
        all_alike = len(logged) == len(nodes) > 1 and not any(entry.xid for entry in logged)
        return [entry._replace(cause="init-failed") for entry in logged] if all_alike else logged

    may_hide = _may_hide_devices(installation, len(status.devices))
    inventory = optional(installation.inventory, status, can_compare and not may_hide)
    if inventory is None and may_hide and status.devices:
        raise Unavailable("nothing tells a missing device from one that a variable hides")
    inventory = inventory or Inventory([], [])
    present.update(map(pci.slot_of, inventory.answering))
    found = [entry for entry in logged if _slot(entry) not in present]
    found += _from_bus(installation, status, present) if status.devices else []
    if found:
        # The log and the bus are the whole host's. They concern a job that has only some of its
        # devices only if that job has a device node with no device behind it.
        permitted = device_nodes.permitted(nodes)
        if processes.has_container_signs() or len(permitted) < len(nodes):
            own_missing = len(permitted) - len(present) if can_compare else 0
            found = [entry for entry in found if entry.pci and own_missing > 0]
    return _merged([*inventory.unlisted, *found])


def _describe(entry: Unlisted) -> str:
    place = f"the device at {entry.pci}" if entry.pci else None
    who = f"{place} ({entry.name})" if place and entry.name else place or entry.name
    return f"{who} is missing: {entry.reason}"


def run(installation: Installation, status: DriverStatus, options: Options) -> Finding:
    visibility, listed = installation.visibility(), len(status.devices)
    named = len(visibility.entries)
    offered = {pci.slot_of(device.pci) for device in status.devices if device.pci}
    absent = set(status.wanted_slots) - offered
    wants_all = status.wants_all and (visibility.value is None or named > listed)
    is_driver_down = status.failure_cause in _WHOLE_DRIVER
    if not (wants_all or is_driver_down or (absent and visibility.value is None)):
        raise Unavailable("the job has only some devices, and the rest are not its concern")

    missing = _missing(installation, status, options)
    if not (wants_all or is_driver_down):
        missing = [entry for entry in missing if _slot(entry) in absent]
    elif visibility.value is not None and not is_driver_down and named < listed + len(missing):
        raise Unavailable(f"{visibility.variable} names only some of the host's devices")
    if not missing:
        return passed("the driver offers every device of the host")
    missing.sort(key=lambda entry: entry.cause != _LOST)
    first = missing[0]
    data = {"devices": [entry.name for entry in missing], "pci": [entry.pci for entry in missing]}
    summary = ". ".join(_describe(entry) for entry in missing if entry.cause == first.cause)
    if first.cause == "no-device" and not status.failure_cause:
        fix = first.fix or "If it was taken out on purpose, pass --skip lost-devices."
        return warned(first.cause, summary, fix, data=data)
    return failed(first.cause, summary, first.fix, data=data)
