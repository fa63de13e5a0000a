"""The errors that NVIDIA's kernel modules have logged."""

import re

from preflight.backends.base.installation import Unlisted
from preflight.backends.base.sensors import Event
from preflight.backends.cuda import xids
from preflight.core.values import Slot, slot_of
from preflight.host import kernel_log

_DRIVER_LOADED = "NVRM: loading NVIDIA"
_SWITCH = re.compile(r"SXid \([^)]*\): (\d{1,6}), Fatal,? ?(.*)")
# The driver logs these when it cannot find a link's other end. They have no Xid, and name no GPU.
_LINK_DETECTION = re.compile(r"postRxDetLinkMask failed|Failed to update Rx Detect Link mask")
_ADDRESS = r"((?:[0-9a-fA-F]{4,8}:)?[0-9a-fA-F]{2}:[0-9a-fA-F]{2})(?:\.\d)?"
_FELL_OFF = re.compile(rf"NVRM: GPU (?:at )?{_ADDRESS}:? (?:GPU )?has fallen off the bus")
# The driver prints these in one message of three lines, when it probes a GPU that is dead.
_PROBED = re.compile(rf"NVRM: The NVIDIA GPU {_ADDRESS}")
_PROBE_FAILED = "NVRM: fallen off the bus"
_DEAD_AT_PROBE = "the GPU did not respond when the driver was loaded"
_INIT_FAILED = re.compile(rf"NVRM: GPU {_ADDRESS}: (RmInitAdapter failed.*)")
_WRONG_SOFTWARE = re.compile(r"requires use of the NVIDIA open|firmware load for nvidia/.* failed")


def logged() -> list[Event]:
    """List the Xids and other errors, oldest first. One with no `pci` concerns all GPUs."""
    events: list[Event] = []
    reloaded_before = 0
    cleared_before: dict[Slot, int] = {}
    for age, line in kernel_log.messages():
        if line.startswith(_DRIVER_LOADED):
            reloaded_before = len(events)
        elif match := xids.LINE.search(line):
            number, address, detail = int(match["number"]), match["pci"], match["detail"]
            xid = xids.classify(number, detail)
            if xid is xids.ALL_CLEAR:
                cleared_before[slot_of(address)] = len(events)
            name = f"Xid {number} ({xid.meaning})"
            partition = int(match["instance"]) if match["instance"] else None
            event = Event(number, name, xid.kind, xid.cause, age, address, detail, None, partition)
            events.append(event)
        elif match := _SWITCH.search(line):
            name = f"SXid {match[1]} (a fatal NVSwitch error)"
            events.append(Event(int(match[1]), name, "suspect", "link-fault", age, "", match[2]))
        elif line.startswith("NVRM:") and _LINK_DETECTION.search(line):
            name = "a failed detection of an NVLink"
            events.append(Event(0, name, "suspect", "link-fault", age, "", line))

    def with_outcome(index: int, event: Event) -> Event:
        if index < reloaded_before:
            cleared = "The driver has been reloaded since then"
        elif event.pci and index < cleared_before.get(slot_of(event.pci), 0):
            cleared = "The driver reported later that no recovery is needed"
        else:
            return event
        return event._replace(cleared=cleared, is_reset_logged=True)

    return [with_outcome(index, event) for index, event in enumerate(events)]


def reset_is_required() -> bool:
    """Tell whether the log shows that a GPU still needs a reset. The log does not name it."""
    for _, line in reversed(kernel_log.messages()):
        if "NV_ERR_RESET_REQUIRED" in line:
            return True
        match = xids.LINE.search(line)
        xid = match and xids.classify(int(match["number"]), match["detail"])
        if xid is xids.ALL_CLEAR or line.startswith(_DRIVER_LOADED):
            break
    return False


def losses() -> list[Unlisted]:
    """Return the GPUs that stopped answering or did not start, oldest first."""
    found: list[Unlisted] = []
    # The driver probes its GPUs before it prints that it is loading, so read the whole log.
    messages = kernel_log.messages()
    has_wrong_software = any(_WRONG_SOFTWARE.search(line) for _, line in messages)
    probed, fell_off = None, Unlisted("the GPU fell off the bus", xid=xids.FELL_OFF_THE_BUS)
    for age, line in messages:
        if match := _PROBED.search(line):
            probed = match[1]
        if line.startswith(_DRIVER_LOADED):
            found = [each._replace(cleared=each.reason != _DEAD_AT_PROBE) for each in found]
        elif probed and _PROBE_FAILED in line:
            found.append(Unlisted(_DEAD_AT_PROBE, probed))
        elif match := xids.LINE.search(line):
            number = int(match["number"])
            xid = xids.classify(number, match["detail"])
            if xid is xids.ALL_CLEAR:
                found = [e._replace(cleared=e.cleared or e.pci == match["pci"]) for e in found]
            elif xid.kind == "hardware":
                reason = f"Xid {number} ({xid.meaning})"
                found.append(Unlisted(reason, match["pci"], xid=number, age=age))
        elif match := _FELL_OFF.search(line):
            found.append(fell_off._replace(pci=match[1], age=age))
        elif (match := _INIT_FAILED.search(line)) and not has_wrong_software:
            found.append(Unlisted(match[2], match[1]))
    return found
