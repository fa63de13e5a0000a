"""Check that the compute mode, partitioning, licence and chip override let a job use the device."""

from preflight.backends.base.protocol import Device
from preflight.core.finding import Finding, failed, passed, warned
from preflight.core.options import Options


def run(device: Device, options: Options) -> Finding:
    modes = device.sensors.modes()
    data = modes._asdict()
    if modes.sharing == "prohibited":
        fix = (
            "Ask an administrator to set the compute mode to Default: `sudo nvidia-smi -i N "
            "--compute-mode=DEFAULT`, where N is the GPU's index in nvidia-smi."
        )
        return failed("no-permission", "its compute mode is Prohibited", fix, data=data, halts=True)
    if (override := modes.chip_override) and not override.can_work:
        summary = f"{override.summary}, which has another instruction set"
        return failed("arch-unsupported", summary, "Unset that variable.", data=data, halts=True)
    if modes.unlicensed:
        summary = "this virtual device has no licence, so its driver will slow it down"
        fix = (
            "Check that the licence service is running (`systemctl status nvidia-gridd`), and "
            "that it can reach its server."
        )
        return warned("no-permission", summary, fix, data=data)
    if modes.partitioning_changes:
        summary = (
            f"partitioning will be turned {'off' if modes.is_partition else 'on'} at its next reset"
        )
        return warned(
            "degraded", summary, "Reset the device between jobs, or undo the change.", data=data
        )
    notes = [f"its compute mode is {modes.sharing}"]
    if modes.is_partition:
        notes.append("it is a partition of a larger device")
    if override:
        notes.append(override.summary)
    if modes.persistent is False:
        notes.append("persistence mode would let every job start sooner")
    return passed("; ".join(notes), **data)
