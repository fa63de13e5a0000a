"""The committed form of a recording, and its replay on a pretend machine.

A recording is a JSON file. `shared` has the settings that all its cards have in common, and
`cards` has each card's own. They are the settings of the stand-ins: see tests/fakes/machine.h.
"""

import json
from pathlib import Path

FOLDER = Path(__file__).parents[1] / "data/machines"


def names():
    return sorted(path.stem for path in FOLDER.glob("*.json"))


def load(name):
    return json.loads((FOLDER / f"{name}.json").read_text())


def pack(driver, cards):
    """Move what all cards have in common into `shared`."""
    common = {
        key: value for key, value in cards[0].items() if all(c.get(key) == value for c in cards)
    }
    own = [{key: value for key, value in card.items() if key not in common} for card in cards]
    return {"shared": {**driver, **common}, "cards": own}


def save(name, recording):
    """Write one line for each field and for each card."""
    fields = [
        f" {json.dumps(key)}: {json.dumps(value)},"
        for key, value in recording.items()
        if key != "cards"
    ]
    cards = ",\n".join(f"  {json.dumps(card)}" for card in recording["cards"])
    (FOLDER / f"{name}.json").write_text(
        "\n".join(["{", *fields, ' "cards": [', cards, " ]", "}\n"])
    )


def replay(machine, recording):
    """Give the machine these readings. Where the recording has no links, the cards get none."""
    shared, cards, vendor = recording["shared"], recording["cards"], recording["vendor"]
    if vendor == "cuda":
        release = int(shared["driver"].partition(".")[0])
        nvml = "nvml" if release >= 510 else "nvml-r470"
        curand_version = 10310 if shared["version"] >= 12000 else 10300
        version = max(shared["version"], 11000)  # the probes need CUDA 11's cuRAND
        machine.nvidia(len(cards), nvml, links=0, curand_version=curand_version)
        machine.file("/sys/module/nvidia/version", shared["driver"])
        shared = {**shared, "version": version}
    else:
        machine.ascend(len(cards))
        machine.install_operators(recording["operators"])
    machine.set(vendor, **shared)
    for index, card in enumerate(cards):
        own = {"pci": shared["pci"]} if "pci" in shared else {}
        machine.set(f"{vendor}:{index}", **own, **card)
    for age, line in recording.get("kernel_log", ()):
        machine.kernel_says(line, age=age)
    if host := recording.get("host"):
        _replay_host(machine, vendor, host)
    return machine


def _replay_host(machine, vendor, host):
    machine.remove("/dev/[nd]*[0-9]")
    for node in host["device_nodes"]:
        machine.file(f"/dev/{Path(node).name}")
    ids = {"cuda": ("0x10de", "0x030200"), "ascend": ("0x19e5", "0x120000")}[vendor]
    for each in host["pci"]:
        machine.pci_function(Path(each["address"]).name, *ids, each["driver"], each["model"])
    if host["in_container"]:
        machine.in_container()
