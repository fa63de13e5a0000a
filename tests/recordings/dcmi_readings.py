"""Turns a bundle's DCMI readings into the stand-in's settings. The output is the last argument."""

import re

from tests.fakes.machine import MIB
from tests.recordings.nvml_readings import refusals

OLDER_NAMES = {
    "proc_mem_info": "resource_info",
    "error_code_list": "errorcode_v2",
    "error_info": "errorcode_string",
}
NUMBERS = {
    "health": "health",
    "temperature": "celsius",
    "power_info": "deciwatts",
    "network_health": "port",
}
ECC = {
    "enable_flag": "ecc",
    "single_bit_error_cnt": "corrected",
    "double_bit_error_cnt": "uncorrected",
    "total_double_bit_error_cnt": "lifetime_uncorrected",
    "double_bit_isolated_pages_cnt": "retired",
}


def symbol(call):
    return call


def _values(query, arguments):
    out = arguments[-1][0] if isinstance(arguments[-1], list) else None
    if query in NUMBERS:
        return {NUMBERS[query]: out}
    if query == "ecc_info":
        return {setting: out[field] for field, setting in ECC.items()}
    if query == "hbm_info" and out["memory_size"]:
        return {"total": out["memory_size"] * MIB, "used": out["memory_usage"] * MIB}
    if query == "memory_info_v3":
        used = out["memory_size"] - out["memory_available"]
        return {"ddr": 1, "total": out["memory_size"] * MIB, "used": used * MIB}
    if query == "resource_info":
        listed = arguments[-2][: arguments[-1]]
        return {"holders": [n for p in listed for n in (p["proc_id"], p["proc_mem_usage"])]}
    if query == "errorcode_v2":
        return {"alarms": arguments[-2][: arguments[-3]]}
    if query == "errorcode_string":
        return {"alarm_text": arguments[-2]}
    if query == "info":
        return {"hccs": [arguments[-2]["pcs_status"], arguments[-2]["hdlc_status"]]}
    if query == "ub_port_link_status":
        return {"ub": [out["ub_link_status"], *out["ub_port_status"]]}
    return {}


def card(readings, device):
    readings = [each for each in readings if "_get_" in each["call"] and each["arguments"]]
    first, last = {}, {}
    for reading in (reading for reading in readings if not reading["result"]):
        query = re.sub(r"dcmi(v2)?_get_(device_)?", "", reading["call"])
        last.update(values := _values(OLDER_NAMES.get(query, query), reading["arguments"]))
        first = {**values, **first}
    for name in {"corrected", "uncorrected"} & set(first):
        first[f"{name}_under_load"] = last[name] - first[name]
    if "used" in first:
        first["reserved"] = max(first.pop("used") - sum(first.get("holders", [])[1::2]), 0)
    return {**first, **refusals(readings, lambda reading: reading["result"], symbol)}


def unoffered(readings, cards):
    """Return the chips that DCMI lists, and that ACL does not offer."""
    infos = (
        r["arguments"][-1][0] for r in readings if "pcie_info" in r["call"] and not r["result"]
    )
    listed = (
        "{domain:04x}:{bdf_busid:02x}:{bdf_deviceid:02x}.{bdf_funcid:x}".format(**i) for i in infos
    )
    known = {card["pci"] for card in cards}
    return [
        {"unlisted": 1, "pci": address} for address in dict.fromkeys(listed) if address not in known
    ]


def driver(readings, report):
    starts = [r for each in readings.values() for r in each if r["call"].endswith("_init")]
    if any(reading["call"] == "dcmiv2_init" for reading in starts):
        return {"v2": 1}
    return refusals(starts, lambda reading: reading["result"], symbol) or (
        {} if starts else {"on.dcmi_init": "error -8005"}
    )


def family(cards):
    """Name the folder of the chips' operator binaries."""
    name = "".join(card.get("name", "") for card in cards[:1]).lower()
    found = re.match(r"ascend(910_93|950|910b(?=\d)|310p|310b|910|310)", name)
    return found[0] if found else "ascend910b"
