"""For each vendor function of a run, in turn, the simulated driver fails, hangs or crashes."""

import random
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from benchmarks.timing import pretend_machine
from tests.support import CORE, until

DEPTH = ("--level", "standard", "--memory", "2M", "--skip", "fused-reduce")
# (devices, options). The second is tried only for the functions that the first does not call.
RUNS = ((1, ()), (2, DEPTH))
VAGUE = {"cu": 999, "nv": 999, "ac": 507899, "dc": -8005, "hi": 999, "ro": 6}
# Readings that a healthy device may refuse. The run goes on without them.
OPTIONAL = ("nvml", "dcmi", "cuDeviceGetPCIBusId", "aclrtGetSocName", "aclrtGetLogicDevId")
OPTIONAL += ("aclrtCtxSetSysParamOpt",)
# The third call of these only asks which peers a GPU can reach, which is an optional reading.
PEER_QUERIES = [(call, "error 999 after 2") for call in ("cuDeviceGet", "cuDeviceGetCount")]
DEADLINE = 60  # a timeout of ours would show as `--timeout` in the report


def calls_of(vendor, devices, options):
    """Each function, with the most calls that one process makes to it."""
    with pretend_machine() as machine:
        assert machine.add(vendor, devices, sms=2).run("-d", vendor, *options).code == 0
        counts = Counter((call.pid, call.name) for call in machine.calls())
    return {name: count for (_, name), count in reversed(counts.most_common())}


def complaint(run, machine, options, call, fault):
    if run.report is None or run.report["exit_code"] != run.code or "expired in" in run.words:
        return "no report in time"
    if "internal" in {cause for *_, cause in run.failures}:
        return "an exception of ours"
    # A job can do without NVML and DCMI, so a crash in them only has to warn.
    may_warn = fault.startswith("hang") or call.startswith(("nvml", "dcmi"))
    is_reported = fault.startswith("error") or (may_warn and run.warnings)
    # If cuBLAS or rocBLAS cannot start, `gemm` warns and uses our own kernels.
    is_replaced = "blas" in call and fault.startswith("error") and run.warnings
    is_unrated = "theoretical rate could not be read" in run.words and run.warnings
    is_optional = call.startswith(OPTIONAL) or (call, fault) in PEER_QUERIES
    if run.code == 0 and not (is_replaced or is_unrated or (is_reported and is_optional)):
        return "falsely green"
    probes = [name for name in CORE if name not in options]
    if run.code == 0 and any(
        run.check(name, each)["status"] != "pass" for each in run.verdicts for name in probes
    ):
        return "green without its probes"
    if run.code == 5 and not fault.startswith("hang"):
        return "falsely blamed"
    until(lambda: not machine.survivors())
    return "litter" if machine.litter() else None


def attempt(case):
    vendor, devices, options, call, fault = case
    with pretend_machine() as machine:
        machine.add(vendor, devices, sms=2, on={call: fault})
        run = machine.run("-d", vendor, *options, "--timeout", DEADLINE, short_deadlines=True)
        # How often a product is repeated depends on its speed, so the fault's turn may never come.
        counts = Counter(each.pid for each in machine.calls() if each.name == call)
        if max(counts.values(), default=0) <= int(fault.split()[-1]):
            return run.code and f"{call}, {fault}: it failed with no fault: {run}"
        problem = complaint(run, machine, options, call, fault)
    return problem and f"{call}, {fault}: {problem}: {run}"


def vendor_faults(sample=None):
    """At each function's first call, its last, and one at random between."""
    tally, cases, pick = Counter(), [], random.Random(1)
    for vendor in ("cuda", "ascend", "amd"):
        seen = set()
        for devices, options in RUNS:
            for call, count in sorted(calls_of(vendor, devices, options).items()):
                turns = () if call in seen else sorted({0, pick.randrange(count), count - 1})
                seen.add(call)
                faults = (f"error {VAGUE[call[:2]]}", "hang", "crash")
                cases += [
                    (vendor, devices, options, call, f"{fault} after {turn}")
                    for turn in turns
                    for fault in faults
                ]
        tally[f"functions of {vendor}"] = len(seen)
    cases = pick.sample(cases, sample) if sample else cases
    tally["runs"] = len(cases)
    with ThreadPoolExecutor(4) as pool:
        return tally, list(filter(None, pool.map(attempt, cases)))
