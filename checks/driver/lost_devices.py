"""Check that no device is missing. A driver omits a dead device, or fails to start at all."""

from __future__ import annotations

from preflight.backends.base.installation import DriverStatus, Installation, Inventory, Unlisted
from preflight.backends.base.sensors import optional
from preflight.core import text
from preflight.core.errors import Unavailable
from preflight.core.finding import Finding, failed, passed, warned
from preflight.core.options import Options
from preflight.core.values import Slot, address_of, slot_of
from preflight.host import access, pci, processes

# One dead device can make the whole driver fail in these ways, even if it is not the job's device.
_WHOLE_DRIVER = ("init-failed", "timeout", "hang", "driver-error")
_LOST = "device-lost"
_FIX_REMOVED = (
    "If the device was removed on purpose, reboot the host, which clears the kernel log. In a "
    "container, also remove its device node from the container's settings."
)


def _slot(entry: Unlisted) -> Slot | None:
    return slot_of(entry.pci) if entry.pci else None


def _from_log(installation: Installation, status: DriverStatus, options: Options) -> list[Unlisted]:
    """Return the logged losses of the devices that the driver does not offer now."""
    found = []
    for entry in optional(installation.logged_losses) or []:
        is_explained = entry.xid in options.ignore_xid or pci.is_passed_through(entry.pci or "")
        if _slot(entry) in status.slots or is_explained:
            continue
        if entry.age:
            entry = entry._replace(reason=f"{entry.reason}, {text.duration(round(entry.age))} ago")
        # If the event is this old, the card may have been removed on purpose.
        found.append(entry._replace(cause="no-device") if entry.age > options.xid_window else entry)
    return found


def _from_bus(
    installation: Installation, status: DriverStatus, present: set[Slot]
) -> list[Unlisted]:
    """Return the devices on the PCI bus that the driver should offer too."""
    functions = optional(installation.functions) or []
    working_models = {function.model for function in functions if function.usable}
    found = [
        Unlisted(
            "it has no driver, although other devices of the same model work", function.address
        )
        for function in functions
        if not function.driver and function.model in working_models
    ]
    bound = [f.address for f in functions if f.usable and not installation.is_set_aside(f.address)]
    slots = set(map(slot_of, bound))
    if not all(device.pci for device in status.devices):
        if len(slots) > len(status.devices):
            reason = f"the PCI bus has {len(slots)}, but the driver lists {len(status.devices)}"
            found.append(Unlisted(reason, name="a device"))
    elif len(slots) > len(present):  # otherwise only the format of an address differs
        reason = "it is on the PCI bus, but did not start"
        found += [Unlisted(reason, address_of(slot)) for slot in sorted(slots - present)]
    return found


def _merged(entries: list[Unlisted]) -> list[Unlisted]:
    """Keep one entry for each device, with the first reason that is proof of a loss."""
    by_slot: dict[Slot, Unlisted] = {}
    for entry in sorted(entries, key=lambda entry: entry.cause != _LOST):
        if slot := _slot(entry):
            by_slot.setdefault(slot, entry._replace(pci=address_of(slot)))
    unaddressed = [entry for entry in entries if not entry.pci]
    unnamed = sorted(slot for slot, entry in by_slot.items() if not entry.name)
    if len(unnamed) != len(unaddressed):
        return [*by_slot.values(), *unaddressed]
    # A dead device cannot give its address, but the vendors' tools list in the order of the bus.
    for slot, entry in zip(unnamed, unaddressed):
        reason = f"{by_slot[slot].reason}; {entry.reason}"
        by_slot[slot] = entry._replace(pci=by_slot[slot].pci, reason=reason)
    return list(by_slot.values())


def _search_after_failed_start(
    installation: Installation, status: DriverStatus, options: Options
) -> list[Unlisted]:
    """Return the devices whose loss explains why the driver did not start."""
    nodes, is_hidden = installation.device_nodes(), installation.visibility().value is not None
    may_be_a_loss = status.failure_cause in _WHOLE_DRIVER or (
        status.failure_cause == "no-device" and not is_hidden
    )
    logged = _from_log(installation, status, options) if nodes and may_be_a_loss else []
    logged = _merged([entry for entry in logged if entry.cause == _LOST and not entry.cleared])
    if not logged:  # otherwise do not ask the driver again, since it may hang
        inventory = optional(installation.inventory, status, False)
        return inventory.unlisted if inventory else []
    # If every device failed to start and none logged a fault, they share a cause in software.
    has_shared_cause = len(logged) == len(nodes) > 1 and not any(entry.xid for entry in logged)
    return [entry._replace(cause="init-failed") for entry in logged] if has_shared_cause else logged


def _search_among_working(
    installation: Installation, status: DriverStatus, options: Options
) -> list[Unlisted]:
    """Compare the driver's list with the kernel log, the monitoring library and the bus."""
    can_compare, nodes = all(device.pci for device in status.devices), installation.device_nodes()
    # A visibility variable hides nothing only if the driver cut it at the first absent index.
    visibility, listed = installation.visibility(), len(status.devices)
    may_hide = visibility.value is not None and visibility.entries[listed:][:1] != (str(listed),)
    inventory = optional(installation.inventory, status, can_compare and not may_hide)
    if inventory is None and may_hide:
        raise Unavailable(
            "preflight cannot distinguish a missing device from one that a visibility variable "
            "hides"
        )
    inventory = inventory or Inventory([], [])
    present = status.slots | set(map(slot_of, inventory.answering))
    logged = _from_log(installation, status, options) if nodes and can_compare else []
    logged = [
        entry
        for entry in logged
        if _slot(entry) not in present or (entry.xid and entry.cause == _LOST and not entry.cleared)
    ]
    on_bus = _from_bus(installation, status, present)
    # The log and the bus describe the whole host. They concern a job that has only some of its
    # devices only if that job has a device node with no device behind it.
    is_confined = processes.may_be_in_container()
    permitted = access.permitted_nodes(nodes) if is_confined or logged or on_bus else nodes
    if not is_confined and len(permitted) == len(nodes):
        return _merged([*inventory.unlisted, *logged, *on_bus])
    if not can_compare or len(permitted) <= max(len(present), len(inventory.answering)):
        return _merged([*inventory.unlisted, *(each for each in logged if _slot(each) in present)])
    reason = f"the job has {len(permitted)} device nodes, but the driver lists {listed}"
    unexplained = Unlisted(reason, name="a device", cause="no-device")
    return _merged([*inventory.unlisted, *logged]) or [unexplained]


def _describe(entry: Unlisted) -> str:
    place = f"the device at {entry.pci}" if entry.pci else None
    who = f"{place} ({entry.name})" if place and entry.name else place or entry.name
    return f"{who} is missing: {entry.reason}"


def run(installation: Installation, status: DriverStatus, options: Options) -> Finding:
    visibility = installation.visibility()
    is_cut_short = len(visibility.entries) > len(status.devices)
    absent = set(status.wanted_slots) - status.slots
    any_loss_counts = status.failure_cause in _WHOLE_DRIVER or (
        status.wants_all and (visibility.value is None or is_cut_short)
    )
    if not (any_loss_counts or (absent and visibility.value is None)):
        raise Unavailable("the job has only some devices, so the others were not checked")
    search = _search_among_working if status.devices else _search_after_failed_start
    missing = search(installation, status, options)
    missing = [entry for entry in missing if any_loss_counts or _slot(entry) in absent]
    if not missing:
        return passed("no device of the host is known to be missing")

    missing.sort(key=lambda entry: entry.cause != _LOST)
    first = missing[0]
    data = {"devices": [entry.name for entry in missing], "pci": [entry.pci for entry in missing]}
    summary = ". ".join(_describe(entry) for entry in missing if entry.cause == first.cause)
    if first.cause == "no-device" and not status.failure_cause:
        fix = first.fix or _FIX_REMOVED
        return warned(first.cause, summary, fix, data=data)
    return failed(first.cause, summary, first.fix, data=data)
