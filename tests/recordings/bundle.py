"""Turns a bundle into a recording, so that a user's bug report becomes a test.

The monitoring library's readings, the kernel log and the PCI bus are replayed as they were. A
probe's data is not in a bundle, so where one failed, a fault of the same kind is planted.
"""

import json
import re
import shlex
import zipfile
from collections import defaultdict

from tests.recordings import dcmi_readings, nvml_readings, store

READERS = {"cuda": nvml_readings, "ascend": dcmi_readings}
KEPT_OPTIONS = (
    "level",
    "min-free",
    "on-busy",
    "only",
    "skip",
    "xid-window",
    "ignore-xid",
    "expect",
)
STUCK_BIT = {"stuck": [0x2BCDEF, 3, 1]}
PLANTED = {
    "cuda": {
        "init": {"wrong": "pf_add"},
        "malloc": STUCK_BIT,
        "memory-sweep": {"stuck": [0x2ABCDEF, 3, 1]},
        "rng-uniform": {"rng": "flipped"},
        "rng-normal": {"rng": "wide"},
        "fused-reduce": {"wrong": "pf_gelu_sum"},
        "compute-units": {"bad_sm": 1, "bad_kernel": "pf_chain_fp32"},
        "matmul": {"bad_sm": 1, "bad_kernel": "pf_matmul_int8"},
        "tensor-cores": {"bad_sm": 1, "bad_kernel": "pf_matmul_fp16"},
        "gemm": {"bad_tile": [32, 48]},
        "bandwidth": {"drops": "upload"},
    },
    "ascend": {
        "init": {"wrong": "aclnnAdd"},
        "malloc": STUCK_BIT,
        "memory-sweep": {"stuck": [0x2ABCDEF, 3, 1]},
        "rng-uniform": {"rng": "constant"},
        "rng-normal": {"rng": "wide"},
        "fused-reduce": {"wrong": "aclnnGeluV2"},
        "matmul": {"wrong": "aclnnMatmul"},
        "gemm": {"bad_tile": [32, 48]},
        "bandwidth": {"drops": "upload"},
    },
}


def _faults(vendor, owner):
    """Return the settings that make a failed call, or a failed probe, fail again."""
    settings = {}
    for check in (check for check in owner["checks"] if check["status"] in ("fail", "error")):
        call, code, cause = check["data"].get("call"), check["data"].get("code"), check["cause"]
        call = READERS[vendor].symbol(call) if call else None
        if call and cause in ("hang", "timeout", "crash"):
            settings[f"on.{call}"] = "crash" if cause == "crash" else "hang"
        elif call and code is not None and not call.startswith(("nvml", "dcmi")):
            settings[f"on.{call}"] = f"error {code}"
        elif cause in ("wrong-result", "memory-fault", "link-fault"):
            settings.update(PLANTED[vendor].get(check["name"], {}))
    return settings


def _arguments(report):
    words = shlex.split(report["replay"])
    pairs = (pair for pair in zip(words, words[1:]) if pair[0][2:] in KEPT_OPTIONS)
    arguments = [re.sub("^deep$", "standard", word) for pair in pairs for word in pair]
    arguments += ["--strict"] * ("--strict" in words)
    return arguments + ["--memory", "32M"] * (report["level"] in ("standard", "deep"))


def parse(path):
    with zipfile.ZipFile(path) as archive:
        report, host = (json.loads(archive.read(name)) for name in ("report.json", "host.json"))
        readings = defaultdict(list)
        for line in archive.read("readings.jsonl").splitlines():
            reading = json.loads(line)
            readings[reading["worker"]].append(reading)
    used = [name for name, facts in host["backends"].items() if facts.get("device_nodes")]
    if len(used) != 1:
        raise ValueError("a recording has the devices of exactly one vendor")
    [vendor] = used
    reader, facts = READERS[vendor], host["backends"][vendor]
    cards = [
        {
            "name": device["name"],
            "pci": device["pci"] or "N/A",
            **reader.card(readings[device["id"]], device),
            **_faults(vendor, device),
        }
        for device in report["devices"]
    ]
    saw_all = any(c["name"] == "lost-devices" and c["status"] != "skip" for c in report["checks"])
    cards += reader.unoffered(readings[vendor], cards) if saw_all else []
    whole = {**reader.driver(readings, report), **_faults(vendor, report)}
    return {
        "vendor": vendor,
        "verdict": report["verdict"],
        "in_use": any(
            c["cause"] == "device-occupied" for d in report["devices"] for c in d["checks"]
        ),
        "arguments": _arguments(report),
        "operators": dcmi_readings.family(cards),
        "kernel_log": facts["kernel_log"],
        "host": {k: v for k, v in facts.items() if k != "kernel_log"} if saw_all else None,
        **store.pack(whole, cards or [{} for _ in facts["device_nodes"]]),
    }
