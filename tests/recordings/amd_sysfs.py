"""Records an AMD host from a copy of its sysfs files, and replays it on a simulated machine.

    python -m tests.recordings.amd_sysfs FOLDER NAME SOURCE LICENCE

The folder may have KFD's `topology/nodes`, a card's `device` folder, or both. Only the figures that
describe a GPU are kept, and each unique id is replaced by a small number.
"""

import json
import re
import secrets
import sys
from collections import defaultdict
from pathlib import Path

from tests.fakes import amdgpu

FOLDER = Path(__file__).parents[1] / "data/amd-machines"
_PROPERTIES = "simd_count simd_per_cu gfx_target_version device_id location_id drm_render_minor"
_CARD_FILES = re.compile(
    r"class|boot_vga|vbios_version|mem_info_vram_(total|used)|(current|max)_link_(speed|width)"
    r"|pcie_replay_count|aer_dev_\w+|hwmon/hwmon\d+/(in1_label|temp\d_(input|crit)|power1_\w+)"
)


def _numbers(path):
    pairs = (line.split() for line in path.read_text().splitlines())
    return {pair[0]: int(pair[1]) for pair in pairs if len(pair) == 2}


def _node(folder, unique_ids):
    found = _numbers(folder / "properties")
    node = {"properties": {name: found[name] for name in _PROPERTIES.split() if name in found}}
    if not found["simd_count"]:
        return node
    node["card"] = found["unique_id"] and unique_ids.setdefault(
        found["unique_id"], len(unique_ids) + 1
    )
    node["links"] = defaultdict(list)
    for link in map(_numbers, folder.glob("io_links/*/properties")):
        node["links"][f"{link['type']} {link['weight']}"].append(link["node_to"])
    node["links"] = {kind: sorted(ends) for kind, ends in sorted(node["links"].items())}
    if (bank := folder / "mem_banks/0/properties").exists():
        node["bytes"] = _numbers(bank)["size_in_bytes"]
    return node


def record(folder, name, source, licence):
    nodes, unique_ids = sorted(folder.glob("**/nodes/[0-9]*"), key=lambda p: int(p.name)), {}
    card = next(folder.glob("**/card[0-9]/device"), None)
    files = {str(path.relative_to(card)): path for path in sorted(card.rglob("*"))} if card else {}
    kept = {
        key: path.read_text().strip() for key, path in files.items() if _CARD_FILES.fullmatch(key)
    }
    lines = [f' "source": {json.dumps(source)}', f' "licence": {json.dumps(licence)}']
    lines.append(f' "cards": {json.dumps([kept] if kept else [])}')
    rows = ",\n".join(f"  {json.dumps(_node(node, unique_ids))}" for node in nodes)
    lines.append(f' "nodes": [\n{rows}\n ]' if rows else ' "nodes": []')
    (FOLDER / f"{name}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


def _replay_nodes(machine, nodes):
    domain, salt = secrets.randbelow(0xFFFF), secrets.randbits(48) << 8  # the locks are host-wide
    gpus = [number for number, node in enumerate(nodes) if node["properties"]["simd_count"]]
    amdgpu.load_module(machine)
    for number, node in enumerate(nodes):
        folder, known = f"{amdgpu.NODES}/{number}", node["properties"]
        unique_id = node.get("card") and salt + node["card"]
        properties = amdgpu.lines(**known, domain=domain, unique_id=unique_id or 0)
        machine.file(f"{folder}/properties", properties)
        if number not in gpus:
            continue
        links = [(kind.split(), to) for kind, ends in node["links"].items() for to in ends]
        for place, ((kind, weight), to) in enumerate(links):
            link = amdgpu.lines(type=kind, node_to=to, weight=weight)
            machine.file(f"{folder}/io_links/{place}/properties", link)
        if "bytes" in node:
            bank = amdgpu.lines(size_in_bytes=node["bytes"])
            machine.file(f"{folder}/mem_banks/0/properties", bank)
        machine.file(f"{folder}/gpu_id", str(1000 + number))
        machine.file(f"/dev/dri/renderD{known['drm_render_minor']}")
        version, location = known.get("gfx_target_version", 90000), known["location_id"]
        address = f"{domain:04x}:{location >> 8:02x}:{location >> 3 & 31:02x}.0"
        machine.set(
            f"amd:{gpus.index(number)}",
            chip=f"gfx{version // 10000}{version // 100 % 100:x}{version % 100:x}",
            name="AMD GPU",
            pci=address,
            partition=location & 7,
            minor=known["drm_render_minor"],
            gpu_id=1000 + number,
            unique_id=f"{unique_id:016x}",
            integrated=int(version > 110000),
            total=node.get("bytes", 24 * amdgpu.GIB),
        )
        if not location & 7:
            machine.pci_function(address, "0x1002", "0x038000", "amdgpu", hex(known["device_id"]))
    machine.path.append(machine.libraries / "rocm")
    machine.set("amd", count=len(gpus), sms=4)


def replay(machine, name, model="7900XTX"):
    """A recording that has only a card's files gets the KFD nodes of `model`."""
    recording = json.loads((FOLDER / f"{name}.json").read_text())
    if recording["nodes"]:
        _replay_nodes(machine, recording["nodes"])
    else:
        machine.amd(len(recording["cards"]), model)
    for index, card in enumerate(recording["cards"]):
        for simulated in ("hwmon/*/*", "*_link_*", "mem_info_*", "pcie_replay_count"):
            machine.remove(f"/sys/bus/pci/devices/{machine.get(f'amd:{index}', 'pci')}/{simulated}")
        for file, content in card.items():
            amdgpu.card_file(machine, index, file, content)
    return machine


if __name__ == "__main__":
    record(Path(sys.argv[1]), *sys.argv[2:])
