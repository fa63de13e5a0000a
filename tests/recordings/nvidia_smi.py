"""Turns the output of `nvidia-smi -q`, as text or XML, into settings for the stand-in NVML."""

import re
from xml.etree import ElementTree

MIB = 1 << 20
NA = "N/A"
_CHIPS = {
    "kepler": 35,
    "maxwell": 52,
    "pascal": 61,
    "volta": 70,
    "turing": 75,
    "ampere": 80,
    "ada lovelace": 89,
    "hopper": 90,
    "blackwell": 100,
}
_OLDEST_CUDA = 11040  # for output that does not say
_CLOCK_REASONS = {
    "idle": 0x01,
    "applicationsclockssetting": 0x02,
    "swpowercap": 0x04,
    "hwslowdown": 0x08,
    "syncboost": 0x10,
    "swthermalslowdown": 0x20,
    "hwthermalslowdown": 0x40,
    "hwpowerbrakeslowdown": 0x80,
}
_RECOVERY_ACTIONS = {
    "none": 0,
    "reset": 1,
    "reboot": 2,
    "drain p2p": 3,
    "drain and reset": 4,
    "recover imex domain": 5,
    "bus reset": 6,
    "system reboot": 7,
}
_COMPUTE_MODES = {"default": 0, "exclusive_thread": 1, "prohibited": 2, "exclusive_process": 3}
_VIRTUALIZATION = {"none": 0, "pass-through": 1, "vgpu": 2, "host vgpu": 3, "host vsga": 4}
_FABRIC_STATES = {"not started": 1, "in progress": 2, "completed": 3}
# What nvidia-smi prints in place of a reading when NVML refuses it with this code.
_ERRORS = {"GPU requires reset": 16, "GPU is lost": 15}
_FLAGS = {"yes": 1, "enabled": 1, "true": 1, "no": 0, "disabled": 0, "false": 0}


class Node:
    """A heading or a reading. Its name keeps only letters and digits, in lower case."""

    def __init__(self, name, value=""):
        self.name = re.sub(r"[^a-z0-9]", "", name.lower())
        self.value = value.strip()
        self.children = []

    def walk(self):
        for child in self.children:
            yield child
            yield from child.walk()

    def all(self, path):
        """The nodes at a path such as `pci/linkwidths?/max`, each step a pattern at any depth."""
        step, _, rest = path.partition("/")
        found = [node for node in self.walk() if re.fullmatch(step, node.name)]
        return [each for node in found for each in node.all(rest)] if rest else found

    def own(self, name):
        return next((child for child in self.children if re.fullmatch(name, child.name)), Node(""))

    def text(self, path):
        value = next((node.value for node in self.all(path) if node.value), NA)
        return NA if value.strip("[]").startswith(("N/A", "Not Supported", "Requested")) else value

    def number(self, path, scale=1):
        match = re.match(r"-?\d+(\.\d+)?", self.text(path))
        return round(float(match[0]) * scale) if match else NA

    def choice(self, path, choices=_FLAGS):
        return choices.get(self.text(path).lower(), NA)


def _from_xml(element):
    node = Node(element.tag, element.get("id", "") if element.tag == "gpu" else element.text or "")
    node.children = [_from_xml(child) for child in element]
    return node


def _from_text(text):
    """Indentation gives the nesting. A GPU's heading is `GPU` and its address."""
    root = Node("")
    parents = [(-1, root)]
    for line in text.expandtabs(8).splitlines():
        if line.startswith(("####", "====")) and root.all("gpu"):
            break  # the next section of a longer capture
        name, _, value = re.sub(r"\s+:(\s+|$)|:\s+", "\0", line.strip(), count=1).partition("\0")
        if not name:
            continue
        indent = len(line) - len(line.lstrip())
        while parents[-1][0] >= indent:
            parents.pop()
        heading = re.fullmatch(r"GPU ([0-9A-Fa-f:]+\.\d)", name)
        node = Node("gpu", heading[1]) if heading else Node(name, value)
        parents[-1][1].children.append(node)
        parents.append((indent, node))
    return root


def _tree(text):
    if (start := text.find("<nvidia_smi_log>")) >= 0:
        end = text.find("</nvidia_smi_log>") + len("</nvidia_smi_log>")
        try:
            return _from_xml(ElementTree.fromstring(text[start:end]))
        except ElementTree.ParseError as error:
            raise ValueError(f"the XML is damaged or cut short: {error}") from None
    return _from_text(text.partition("NVSMI LOG")[2].partition("\n")[2] or text)


def _processes(gpu, instance):
    """As (pid, bytes) by type. The text form nests a process's facts under its id."""
    compute, graphics, last_instance = [], [], NA
    section = gpu.own("processes")
    for node in section.children:
        if node.name == "gpuinstanceid":
            last_instance = node.value
        if node.name in ("processinfo", "processid"):
            pid = int(node.value or node.text("pid"))
            held = node.number("used(gpu)?memory", MIB)
            within = node.text("gpuinstanceid") if node.name == "processinfo" else last_instance
            if instance is None or within == str(instance):
                entry = [pid, -1 if held == NA else held]
                compute += entry if "C" in node.text("type") else []
                graphics += entry if "G" in node.text("type") else []
    return compute, graphics


def _memory(gpu, owner, instance=None):
    usage = owner.own("(shared)?fbmemoryusage")
    total, free = usage.number("total", MIB), usage.number("free", MIB)
    if NA in (total, free):
        return {"integrated": 1}
    reserved = usage.number("reserved", MIB)
    reserved = 0 if reserved == NA else reserved
    compute, graphics = _processes(gpu, instance)
    # The stand-in adds up what is used, so `hidden` is whatever the compute processes leave.
    hidden = total - free - reserved - sum(max(held, 0) for held in compute[1::2])
    memory = {"total": total, "reserved": reserved, "hidden": hidden}
    return {**memory, "holders": compute, "graphics": graphics}


def _ecc_errors(gpu, span, kind):
    errors = gpu.own("eccerrors").own(span)
    older = errors.own("singlebit" if kind == "correctable" else "doublebit").number("total")
    counts = [
        int(node.value)
        for node in errors.children
        if re.match(f"[sd]ram{kind}", node.name) and node.value.isdigit()
    ]
    return sum(counts) if counts else older


def _repairs(gpu):
    rows, pages = gpu.own("remappedrows"), gpu.own("retiredpages")
    if (pending := rows.choice("(remappedrow)?pending")) != NA:
        retired = rows.number("remappedrowunc|uncorrectableerror")
        failed = rows.choice("remappedrowfailure|remappingfailureoccurred")
        return {"retired": retired, "repair_pending": pending, "repair_failed": failed}
    counts = [pages.number(f"{cause}/retiredcount") for cause in ("multiple.*", "double.*")]
    counts += [pages.number(f"{cause}bitecc") for cause in ("single", "double")]
    retired = sum(count for count in counts if count != NA)
    return {"retired": retired, "repair_pending": pages.choice("pending.*")}


def _clock_reasons(gpu):
    reasons = gpu.own("clocks(event|throttle)reasons")
    states = {re.sub(r"clocks\w+?reason(gpu)?", "", n.name): n.value for n in reasons.walk()}
    if not {"Active", "Not Active"} & set(states.values()):
        return NA
    return sum(bit for name, bit in _CLOCK_REASONS.items() if states.get(name) == "Active")


def _fabric(gpu):
    fabric = gpu.own("fabric")
    state = fabric.choice("state", _FABRIC_STATES)
    flags = [
        fabric.choice("bandwidth", {"degraded": 1, "full": 2}),
        *(
            fabric.choice(name, {"true": 1, "false": 2})
            for name in ("routerecoveryinprogress", "routeunhealthy", "accesstimeoutrecovery")
        ),
    ]
    mask = sum(flag << 2 * place for place, flag in enumerate(flags) if flag != NA)
    mask |= {NA: 0, "None": 1}.get(fabric.text("incorrectconfiguration"), 2) << 8
    has_failed = fabric.text("status") not in (NA, "Success")
    return {
        "fabric": 0 if state == NA else state,
        "fabric_status": 999 if has_failed else 0,
        "fabric_health": mask,
    }


def _board(gpu):
    link = "pci/(pci)?gpulinkinfo"
    power = gpu.own("(gpu)?powerreadings")
    chip = gpu.choice("productarchitecture", _CHIPS)
    licence = gpu.text("licensestatus")
    errors = [_ERRORS.get(node.value.strip("[]"), 0) for node in gpu.walk()]
    has_rows = gpu.own("remappedrows").choice("(remappedrow)?pending") != NA
    return {
        "name": gpu.text("productname"),
        "pci": (gpu.value or gpu.text("pci/(pci)?busid"))[-12:].lower(),
        "chip": chip if chip != NA else 80 if has_rows else 61,
        "board": gpu.text("boardpartnumber"),
        "vbios": gpu.text("vbiosversion"),
        "persistent": gpu.choice("persistencemode"),
        "compute_mode": gpu.choice("computemode", _COMPUTE_MODES),
        "virtualization": gpu.choice("virtualizationmode", _VIRTUALIZATION),
        "licensed": NA if licence == NA else int(licence.startswith("Licensed")),
        "mig": gpu.choice("migmode/current(mig)?"),
        "mig_pending": gpu.choice("migmode/pending(mig)?"),
        "width": gpu.number(f"{link}/linkwidths?/current(linkwidth)?"),
        "most_width": gpu.number(f"{link}/linkwidths?/max(linkwidth)?"),
        "generation": gpu.number(f"{link}/pciegen(eration)?/current(linkgen)?"),
        "most_generation": gpu.number(f"{link}/pciegen(eration)?/max(linkgen)?"),
        "replays": gpu.number("pci/replaycounter|replayssincereset"),
        "throttle": _clock_reasons(gpu),
        "celsius": gpu.number("temperature/gpu(current)?temp(erature)?"),
        "slows_at": gpu.number("temperature/gputempslowthreshold|gpuslowdowntemp"),
        "margin": gpu.number("temperature/gputemptlimit|gpu(current)?tlimittemp"),
        "milliwatts": power.number("(instant(aneous)?|average)?powerdraw", 1000),
        "milliwatt_limit": power.number("(enforced|current)powerlimit", 1000),
        "default_milliwatts": power.number("defaultpowerlimit", 1000),
        "mhz": gpu.own("clocks").number("sm(clock)?"),
        "ecc": gpu.choice("eccmode/current(ecc)?"),
        "corrected": _ecc_errors(gpu, "volatile", "correctable"),
        "uncorrected": _ecc_errors(gpu, "volatile", "uncorrectable"),
        "lifetime_uncorrected": _ecc_errors(gpu, "aggregate", "uncorrectable"),
        "sram_worn": gpu.choice("sramthresholdexceeded"),
        "channel_repair": gpu.choice("channelrepairpending"),
        "tpc_repair": gpu.choice("tpcrepairpending"),
        "unrepairable": gpu.choice("unrepairablememory"),
        **_repairs(gpu),
        "recovery_action": gpu.choice("gpurecoveryaction", _RECOVERY_ACTIONS),
        "reset_required": gpu.choice("resetrequired"),
        "drain_and_reset": gpu.choice("drainandresetrecommended"),
        **_fabric(gpu),
        **({"nvml_error": max(errors)} if any(errors) else {}),
    }


def _cards(gpu):
    """One card for the GPU, or one for each of its MIG instances."""
    board = _board(gpu)
    if not (instances := gpu.all("migdevice")):
        return [{**board, **_memory(gpu, gpu), **({"no_instance": 1} if board["mig"] == 1 else {})}]
    cards = []
    for index, instance in enumerate(instances):
        number = instance.number("gpuinstanceid")
        own = {"name": f"{board['name']} MIG {index}", "gpu_instance": number}
        cards.append(
            {**board, **own, "same_board": int(index > 0), **_memory(gpu, instance, number)}
        )
    return cards


def parse(text):
    """Return (the driver's settings, each card's settings), without serials or UUIDs."""
    root = _tree(text.replace("\r", "").replace("\xa0", " "))
    gpus = [node for node in root.children if node.name == "gpu"]
    if not gpus:
        raise ValueError("it is not the output of `nvidia-smi -q`: it describes no GPU")
    cuda = re.match(r"(\d+)\.(\d+)", root.text("cuda(umd)?version"))
    version = 1000 * int(cuda[1]) + 10 * int(cuda[2]) if cuda else _OLDEST_CUDA
    driver = re.match(r"[\d.]*", root.text("driverversion"))[0] or root.text("kmdversion")
    return {"driver": driver, "version": version}, [card for gpu in gpus for card in _cards(gpu)]
