"""Turns a bundle's NVML readings into the stand-in's settings."""

import re
from collections import defaultdict

SYMBOLS = {
    "nvmlInit": "nvmlInitWithFlags",
    "nvmlDeviceGetCount": "nvmlDeviceGetCount_v2",
    "nvmlDeviceGetHandleByIndex": "nvmlDeviceGetHandleByIndex_v2",
    "nvmlDeviceGetHandleByPciBusId": "nvmlDeviceGetHandleByPciBusId_v2",
    "nvmlDeviceGetPciInfo": "nvmlDeviceGetPciInfo_v3",
    "nvmlDeviceGetMemoryInfo": "nvmlDeviceGetMemoryInfo_v2",
    "nvmlDeviceGetGridLicensableFeatures": "nvmlDeviceGetGridLicensableFeatures_v4",
}
# For each query, the settings that its answer has: by name, or by the answer's field or index.
ANSWERS = {
    "Serial": "serial",
    "BoardPartNumber": "board",
    "VbiosVersion": "vbios",
    "VirtualizationMode": "virtualization",
    "PersistenceMode": "persistent",
    "CurrPcieLinkWidth": "width",
    "MaxPcieLinkWidth": "most_width",
    "CurrPcieLinkGeneration": "generation",
    "MaxPcieLinkGeneration": "most_generation",
    "PcieReplayCounter": "replays",
    "PowerUsage": "milliwatts",
    "EnforcedPowerLimit": "milliwatt_limit",
    "PowerManagementDefaultLimit": "default_milliwatts",
    "ClockInfo": "mhz",
    "Temperature": "celsius",
    "TemperatureV": "celsius",
    "TemperatureThreshold": "slows_at",
    "CurrentClocksEventReasons": "throttle",
    "CurrentClocksThrottleReasons": "throttle",
    "NumaNodeId": "numa_node",
    "EccMode": {0: "ecc"},
    "MigMode": {0: "mig", 1: "mig_pending"},
    "RemappedRows": {1: "retired", 2: "repair_pending", 3: "repair_failed"},
    "RetiredPagesPendingStatus": "repair_pending",
    "MarginTemperature": {"marginTemperature": "margin"},
    "SramEccErrorStatus": {"bThresholdExceeded": "sram_worn"},
    "RepairStatus": {"bChannelRepairPending": "channel_repair", "bTpcRepairPending": "tpc_repair"},
    "UnrepairableMemoryFlag_v1": {"bUnrepairableMemory": "unrepairable"},
    "GpuFabricInfo": {"state": "fabric", "status": "fabric_status"},
    "GpuFabricInfoV": {"state": "fabric", "status": "fabric_status", "healthMask": "fabric_health"},
}
ECC = {(0, 0): "corrected", (1, 0): "uncorrected", (1, 1): "lifetime_uncorrected"}
FIELDS = {
    **dict.fromkeys((59, 162, 211, 214), "link_failures"),
    **dict.fromkeys((38, 52, 161, 163), "link_crc"),
    91: "links",
    213: "link_recoveries",
    226: "reset_required",
    227: "drain_and_reset",
    230: "recovery_action",
}
MEMBERS = {1: "uiVal", 2: "ulVal", 4: "sllVal", 5: "uiVal"}
COUNTERS = ("corrected", "uncorrected", "replays", "link_crc", "link_recoveries", "link_failures")
MODES = {"shared": 0, "prohibited": 2, "exclusive": 3}


def symbol(call):
    return SYMBOLS.get(call, call)


def refusals(readings, error_of=lambda reading: reading["error"], name_of=symbol):
    """Make each function that never answered, or that stopped answering, do so again."""
    errors = defaultdict(list)
    for reading in readings:
        errors[name_of(reading["call"])].append(error_of(reading))
    return {
        f"on.{name}": f"error {codes[-1]} after {codes.index(codes[-1])}"
        for name, codes in errors.items()
        if codes[-1] and (all(codes) or codes[-1] in (15, 999))
    }


def _values(query, arguments, result):
    """Return the settings that one answer has."""
    if isinstance(place := ANSWERS.get(query), dict):
        return {setting: result[key] for key, setting in place.items()}
    if place:
        return {place: result}
    if query == "TotalEccErrors":
        return {ECC[tuple(arguments[1:])]: result}
    if query == "FieldValues":
        totals = defaultdict(int)
        for field in (field for field in result if not field["nvmlReturn"]):
            member = MEMBERS.get(field["valueType"], "ullVal")
            totals[FIELDS[field["fieldId"]]] += field["value"][member]
        return totals
    if "RunningProcesses" in query:
        kinds = {"C": "holders", "G": "graphics", "M": "mps_clients"}
        pairs = ((p["pid"], p["usedGpuMemory"] or -1) for p in result)
        return {kinds[query[0]]: [number for pair in pairs for number in pair]}
    if query == "GridLicensableFeatures":
        return {"licensed": max(f["featureState"] for f in result["gridLicensableFeatures"])}
    return {}


def card(readings, device):
    seen, links, pages, memory = defaultdict(list), {}, {}, None
    for reading in (reading for reading in readings if not reading["error"]):
        query, result = reading["call"].removeprefix("nvmlDeviceGet"), reading["result"]
        for setting, value in _values(query, reading["arguments"], result).items():
            seen[setting].append(value)
        if query == "NvLinkState":
            links[reading["arguments"][1]] = result
        elif query == "RetiredPages":
            pages[reading["arguments"][1]] = len(result)
        elif query == "MemoryInfo":
            memory = memory or result  # the first, from before the run's own context
    unknown = dict.fromkeys(("reset_required", "drain_and_reset", "recovery_action"), "N/A")
    settings = {**unknown, **{name: values[0] for name, values in seen.items()}}
    settings.update({f"{n}_under_load": seen[n][-1] - seen[n][0] for n in COUNTERS if n in seen})
    settings.update(links=min(settings.get("links", len(links)), 18), links_up=sum(links.values()))
    if "throttle" in seen:
        settings.update(throttle=seen["throttle"][-1], throttle_once=seen["throttle"][0])
    settings["chip"] = 70 if pages else 100 if "link_recoveries" in seen else 90
    settings.update({"retired": sum(pages.values())} if pages else {})
    if memory:
        held = sum(max(size, 0) for size in settings.get("holders", [])[1::2])
        reserved = memory.get("reserved", 0)
        hidden = max(memory["total"] - memory["free"] - reserved - held, 0)
        settings.update(total=memory["total"], reserved=reserved, hidden=hidden)
    for check in device["checks"]:
        settings.update({"compute_mode": MODES[m]} if (m := check["data"].get("sharing")) else {})
    refused = refusals(each for each in readings if each["call"].startswith("nvmlDevice"))
    queries = [r for r in readings if re.match("nvmlDeviceGet(?!Handle)", r["call"])]
    if len(errors := {reading["error"] for reading in queries}) == 1 and any(errors):
        refused["nvml_error"] = errors.pop()  # it refuses every query, also those not yet tried
    return {"sms": 8, **settings, **refused}


def unoffered(readings, cards):
    """Return the GPUs that NVML counts, and that CUDA does not offer."""
    found, known = [], {card["pci"][-10:] for card in cards}
    for reading in readings:
        if reading["call"] == "nvmlDeviceGetHandleByIndex" and reading["error"]:
            found.append({"dropped": reading["error"]})
        elif reading["call"] == "nvmlDeviceGetPciInfo" and reading["result"]:
            address = reading["result"]["busId"].lower()[-12:]
            found += [{"unlisted": 1, "pci": address}] * (address[-10:] not in known)
    return found


def driver(readings, report):
    major, _, minor = report["versions"].get("cuda", "12.8").partition(".")
    starts = (r for each in readings.values() for r in each if r["call"] == "nvmlInit")
    return {
        "driver": report["versions"].get("driver", "570.86.15"),
        "version": 1000 * int(major) + 10 * int(minor),
        **refusals(starts),
    }
