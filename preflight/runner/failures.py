"""Turns whatever went wrong in a worker into a finding."""

from dataclasses import replace

from preflight.core import text
from preflight.core.errors import DeviceError, InternalError, Unavailable
from preflight.core.finding import Finding, failed, skipped, warned
from preflight.process import limits
from preflight.process.run_context import RunContext
from preflight.process.worker import WorkerLost

FAILURES = (DeviceError, InternalError, Unavailable, WorkerLost)

# These concern one library, so the context still works and other checks can go on.
_CONTAINED = ("library-missing", "arch-unsupported", "driver-mismatch")
# A process that has reached a resource limit fails with one of these causes.
_LIKE_A_LIMIT = ("internal", "crash", "out-of-memory", "library-missing", "driver-missing")
_OWN_CODE = "preflight's own code"
_FIX_MONITORING = (
    "Install or mount the monitoring library (NVML or DCMI) from the same release as the driver, "
    "or try another driver. Until then, the checks that read it cannot run."
)
_NEARLY_FULL = 0.1  # with a smaller share free, the device explains a failed allocation


def describe(error: Exception, context: RunContext) -> Finding:
    finding = _describe(error, context)
    if finding.cause not in _LIKE_A_LIMIT or finding.status == "warn":
        return finding
    sizes = error.data if isinstance(error, DeviceError) else {}
    # A driver that could not even start gives no sizes. A device that may be full gives None.
    has_room = (sizes.get("free_bytes", 1) or 0) > _NEARLY_FULL * sizes.get("total_bytes", 1)
    words = f"{finding.summary} {error.output if isinstance(error, WorkerLost) else ''}"
    limit = limits.to_blame(words, finding.cause == "out-of-memory" and has_room)
    if limit is None or not has_room:
        return finding
    summary = f"{finding.summary.rstrip('.')}; {limit}"
    return replace(finding, status="fail", cause="resource-limit", summary=summary, fix=None)


def monitoring_warning(crash: WorkerLost) -> Finding:
    """Describe a crash in the monitoring library, after which the run continues."""
    finding = _crash(crash)
    summary = f"{finding.summary}; the checks continued without that reading"
    return warned(
        "crash",
        summary,
        _FIX_MONITORING,
        data=finding.data,
        subject=finding.subject,
        fails_unless_probed=True,
    )


def _describe(error: Exception, context: RunContext) -> Finding:
    if isinstance(error, DeviceError):
        return _vendor_error(error)
    if isinstance(error, WorkerLost):
        return _lost_worker(error, context)
    if isinstance(error, Unavailable):
        if error.cause is None:
            return skipped(str(error))
        return warned(error.cause, f"not checked: {error}", error.fix, ran=False)
    trace = error.trace if isinstance(error, InternalError) else ""
    return failed("internal", str(error), data={"trace": trace}, ran=False)


def _vendor_error(error: DeviceError) -> Finding:
    return failed(
        error.cause,
        str(error),
        error.fix,
        data={"call": error.call, "code": error.code, "name": error.name, **error.data},
        halts=error.cause not in _CONTAINED,
        signature=f"{error.call} {error.code}" if error.cause == "kernel-fault" else None,
    )


def _crash(lost: WorkerLost) -> Finding:
    call = lost.call.name if lost.call else None
    # Outside any vendor call, the reason is more likely a signal or our own bug.
    cause, where = ("crash", call) if call else ("internal", _OWN_CODE)
    summary = f"the worker {text.describe_exit(lost.exit_code)} in {where}"
    if lines := lost.output.splitlines():
        summary += f": {text.clip(lines[-1], 200)}"
    data = {"call": call, "output": lost.output}
    return failed(cause, summary, data=data, subject=call, halts=True)


def _lost_worker(lost: WorkerLost, context: RunContext) -> Finding:
    if lost.how == "died":
        return _crash(lost)
    call = lost.call.name if lost.call else None
    where = call or _OWN_CODE
    data = {"call": call, "output": lost.output}
    fix = None
    if lost.how == "stopped" and context.interrupted:
        cause, summary = "interrupted", f"the run was interrupted in {where}"
    elif lost.how == "stopped":
        cause = "timeout"
        summary = f"--timeout {text.duration(context.timeout or 0)} expired in {where}"
        fix = "Raise --timeout. The first start of a driver can take a minute."
    elif lost.how == "starved":
        cause = "timeout"
        summary = f"the worker was stopped, or got no CPU, for {text.duration(lost.waited)}"
        summary += f" in {where}"
    else:
        stuck = lost.unkillable and lost.call is not None and lost.call.on_device
        cause = "hang" if stuck else "timeout"
        summary = f"{where} did not return within {text.duration(lost.waited)}"
        summary += ", and its worker cannot be killed" if lost.unkillable else ""
    return failed(cause, summary, fix, data=data, subject=call, halts=True)
