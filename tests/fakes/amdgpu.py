"""The files of a simulated amdgpu driver, after Linux 6.12 and the recorded machines."""

import secrets

GIB, MIB = 1 << 30, 1 << 20
NODES = "/sys/class/kfd/kfd/topology/nodes"
# name, chip, KFD's version of it, PCI device, PCI class, memory, and whether xGMI joins them
MODELS = {
    "MI300X": ("AMD Instinct MI300X", "gfx942", 90402, 0x74A1, "0x120000", 192 * GIB, True),
    "MI300A": ("AMD Instinct MI300A", "gfx942", 90402, 0x74A0, "0x120000", None, True),
    "MI355X": ("AMD Instinct MI355X", "gfx950", 90500, 0x75A3, "0x120000", 288 * GIB, True),
    "MI210": ("AMD Instinct MI210", "gfx90a", 90010, 0x740F, "0x038000", 64 * GIB, False),
    "7900XTX": ("Radeon RX 7900 XTX", "gfx1100", 110000, 0x744C, "0x030000", 24 * GIB, False),
    "6700XT": ("AMD Radeon RX 6700 XT", "gfx1031", 100301, 0x73DF, "0x030000", 12 * GIB, False),
    "780M": ("AMD Radeon Graphics", "gfx1103", 110003, 0x15BF, "0x030000", None, False),
}
IDLE_BYTES = 297771008  # of a real MI300X
_ZEROS = "ue: 0\nce: 0\n"
_CARD = {
    "vendor": "0x1002",
    "vbios_version": "113-M3000100-102",
    "config": "\2\20\0\0\6\0",
    **dict.fromkeys(("current_link_speed", "max_link_speed"), "32.0 GT/s PCIe"),
    **dict.fromkeys(("current_link_width", "max_link_width"), 16),
    "pcie_replay_count": 0,
    "hwmon/hwmon3/temp2_input": 38000,
    "hwmon/hwmon3/temp2_crit": 100000,
    "hwmon/hwmon3/power1_input": 133000000,
    **dict.fromkeys(("hwmon/hwmon3/power1_cap", "hwmon/hwmon3/power1_cap_default"), 750000000),
}
_RAS = {
    "ras/umc_err_count": _ZEROS + "de: 0",
    "ras/gfx_err_count": _ZEROS,
    "ras/xgmi_wafl_err_count": _ZEROS,
    "ras/gpu_vram_bad_pages": "",
}


def lines(**properties):
    return "".join(f"{name} {value}\n" for name, value in properties.items())


def card_file(machine, index, name, content):
    """Write a file of the card that the host's GPU `index` is on."""
    address = machine.get(f"amd:{index}", "pci")
    return machine.file(f"/sys/bus/pci/devices/{address}/{name}", f"{content}\n")


def process(machine, index, pid, held, has_queue=True):
    """Let KFD list a process on a GPU, and count its memory as used."""
    gpu_id = machine.get(f"amd:{index}", "gpu_id")
    machine.file(f"/sys/class/kfd/kfd/proc/{pid}/vram_{gpu_id}", f"{held}\n")
    if has_queue:
        machine.file(f"/sys/class/kfd/kfd/proc/{pid}/queues/{index}/gpuid", gpu_id)
    use_memory(machine, index, held)


def use_memory(machine, index, held):
    machine.set(f"amd:{index}", used=IDLE_BYTES + held)
    card_file(machine, index, "mem_info_vram_used", IDLE_BYTES + held)


def load_module(machine):
    machine.file("/dev/kfd")
    machine.file("/sys/module/amdgpu/version", "6.10.5\n")
    machine.file("/sys/class/kfd/kfd/proc/placeholder").unlink()
    machine.file(f"{NODES}/0/properties", lines(cpu_cores_count=96, simd_count=0))


def add_cards(machine, count, model, partitions):
    """Add cards after those that the machine has. Each partition is a GPU of the runtime."""
    name, chip, version, device, kind, memory, has_xgmi = MODELS[model]
    first = int(machine.settings.get("amd.count", 0))
    domain = secrets.randbelow(0xFFFF)  # unique, since locks are shared by every test on the host
    added = range(first, first + count * partitions)
    unique_ids = [secrets.randbits(63) + 1 if memory or has_xgmi else 0 for _ in range(count)]
    load_module(machine)
    for index in added:
        card, part = divmod(index - first, partitions)
        bus, minor, node = 0x1A + card, 128 + index, f"{NODES}/{1 + index}"
        address, size = f"{domain:04x}:{bus:02x}:00.0", (memory or 8 * GIB) // partitions
        machine.set(
            f"amd:{index}",
            name=name,
            chip=chip,
            pci=address,
            minor=minor,
            partition=part,
            unique_id=f"{unique_ids[card]:016x}",
            gpu_id=1000 + index,
            total=size,
            integrated=int(not memory),
        )
        machine.file(f"/dev/dri/renderD{minor}")
        machine.file(f"{node}/gpu_id", f"{1000 + index}\n")
        machine.file(f"{node}/mem_banks/0/properties", lines(heap_type=1, size_in_bytes=size))
        properties = lines(
            simd_count=1216 // partitions,
            simd_per_cu=4,
            gfx_target_version=version,
            device_id=device,
            location_id=bus << 8 | part,
            domain=domain,
            drm_render_minor=minor,
            unique_id=unique_ids[card],
        )
        machine.file(f"{node}/properties", properties)
        links = [(0, 11, 13) if model == "MI300A" else (0, 2, 20)]
        for other in added if has_xgmi else ():
            is_same_card = (other - first) // partitions == card
            if other != index:
                links.append((1 + other, 11, 13 if is_same_card else 41 if partitions > 1 else 15))
        for number, (to, link_type, weight) in enumerate(links):
            link = lines(type=link_type, node_from=1 + index, node_to=to, weight=weight)
            machine.file(f"{node}/io_links/{number}/properties", link)
        if part:
            continue
        machine.pci_function(address, "0x1002", kind, "amdgpu", hex(device))
        files = {**_CARD, f"drm/renderD{minor}/dev": f"226:{minor}"}
        if memory:
            files.update(mem_info_vram_total=memory, mem_info_vram_used=IDLE_BYTES)
        if "Instinct" in name:
            files.update(_RAS, serial_number=unique_ids[card] % 10**12)
        for file, content in files.items():
            card_file(machine, index, file, content)
    machine.set("amd", count=added.stop)
