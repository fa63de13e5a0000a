"""Check the RDMA ports that the job would use. NCCL silently skips a port that is down."""

from __future__ import annotations

import errno
import os
import resource
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace

from preflight.core import launchers, limits, text
from preflight.core.finding import Finding, failed, most_severe, passed, skipped, warned
from preflight.core.metrics import ACTIVE_PORTS, COUNTER
from preflight.core.options import Options
from preflight.host import access, nccl_settings, procfs, rdma
from preflight.host.nccl_settings import HCA, PortFilter
from preflight.host.rdma import Port

_CAUSE = "network-port"
_SWITCHED_OFF = ("Disabled", "Sleep")
_WAITING = ("INIT", "ARMED")
_NOT_EFA = ("InfiniBand", "Ethernet")  # link layers
_CAP_IPC_LOCK = 1 << 14
_FIX_LIST = (
    f"Correct {HCA}. Each entry matches all ports whose name starts with it, unless the list "
    "starts with `=`."
)
_FIX_NODE = "Give the job that device node, with read and write permission."
_FIX_LOCKED = "Run `ulimit -l unlimited` before the job. In Docker, pass --ulimit memlock=-1."


def _state(port: Port) -> str:
    waits = ", and waits for the subnet manager" if port.state in _WAITING else ""
    return f"{port.name} is {port.state or 'unreadable'} ({port.physical}){waits}"


def _outliers_among(same_kind: list[Port]) -> Iterator[tuple[Port, str]]:
    """Name the ports that differ from most of their kind. Without a majority, name none."""
    active = [port for port in same_kind if port.is_active]
    if 2 * len(active) > len(same_kind):
        others = f"while {len(active)} of the same kind are active"
        yield from ((p, f"{_state(p)}, {others}") for p in same_kind if not p.is_active)
    # Several ports at one lower rate are another network, such as that of the storage.
    rates = [port.gbit_per_s for port in active if port.gbit_per_s]
    usual = max(rates, key=rates.count, default=0)
    if 2 * rates.count(usual) <= len(rates):
        return
    for port in active:
        if (rate := port.gbit_per_s) and rate < usual and rates.count(rate) == 1:
            others = f"while {rates.count(usual)} of the same kind run at {usual:g}"
            yield port, f"{port.name} runs at {rate:g} Gb/s, {others}"


def _kind(port: Port) -> tuple[object, ...]:
    return port.board, port.link_layer, port.is_virtual


def _is_switched_off(port: Port) -> bool:
    """On Ethernet, the kernel says Disabled whenever a port has no carrier."""
    return port.physical in _SWITCHED_OFF and port.link_layer != "Ethernet"


def _port_problems(ports: list[Port], chosen: PortFilter) -> Iterator[tuple[Port, str]]:
    kinds = defaultdict(list)
    for port in ports:
        is_named = chosen.names(port.card, port.number)
        if is_named and not port.is_active:
            yield port, f"{_state(port)}, though {HCA} names it"
        elif port.is_active or not (port.is_virtual or _is_switched_off(port)):
            kinds[(*_kind(port), port.number, port.function)].append(port)
    for same_kind in kinds.values():
        yield from _outliers_among(same_kind)
    if not any(port.is_active for port in ports):
        waiting = (port for port in ports if port.state in _WAITING)
        yield from ((p, _state(p)) for p in waiting if not chosen.names(p.card, p.number))


def _usable(ports: list[Port], chosen: PortFilter) -> tuple[list[Port], list[Finding]]:
    """Return the ports whose node opens. A container sees all cards, but only its own nodes."""
    errors = {node: access.node_error(node) for node in {p.node for p in ports} if node}
    usable, findings = [], []
    for port in ports:
        if port.node and errors[port.node] is None:
            usable.append(port)
            continue
        error = errors.get(port.node or "")
        is_closed = error is not None and error.errno == errno.EACCES
        if chosen.names(port.card, port.number) or (is_closed and port.is_active):
            why = f"{port.node}: {error.strerror}" if error else "it has no device node"
            findings.append(
                warned("no-permission", f"{port.name} cannot be used ({why})", _FIX_NODE)
            )
    return usable, findings


def _uses_network(options: Options) -> bool:
    """A job on one host needs no RDMA, and many Ethernet cards offer it without being asked."""
    is_stated = options.spans_hosts or options.min_ports or nccl_settings.setting(HCA)
    return bool(is_stated) or launchers.job_shape(os.environ).spans_hosts


def _locked_memory() -> Iterator[Finding]:
    limit, _ = resource.getrlimit(resource.RLIMIT_MEMLOCK)
    rights = int(procfs.fields("/proc/self/status").get("CapEff", "0"), 16)
    if 0 <= limit < limits.MIN_LOCKED_MEMORY.value and not rights & _CAP_IPC_LOCK:
        summary = f"only {text.size(limit)} of memory may be locked, and RDMA needs far more"
        yield warned("resource-limit", summary, _FIX_LOCKED)


def _unmatched(ports: list[Port], chosen: PortFilter) -> Iterator[Finding]:
    """EFA goes through a plug-in, which does not read the list."""
    is_read = any(port.is_active and port.link_layer in _NOT_EFA for port in ports)
    missing = [
        str(entry)
        for entry in chosen.wanted
        if not any(chosen.matches(entry, port.card, port.number) for port in ports)
    ]
    if is_read and missing:
        summary = f"{HCA} has {text.truncated_list(missing)}, but no port here has that name"
        yield warned(_CAUSE, summary, _FIX_LIST)


def _judge(ports: list[Port], chosen: PortFilter, options: Options) -> tuple[list[Port], Finding]:
    """Return the ports that the job can use, and what is wrong with them."""
    selected = [port for port in ports if chosen.selects(port.card, port.number)]
    is_efa = any(port.link_layer not in _NOT_EFA for port in ports)
    usable, findings = _usable(ports if is_efa and not selected else selected, chosen)
    active = [port for port in usable if port.is_active]
    problems = list(_port_problems(usable, chosen))
    findings += [warned(_CAUSE, problem) for _, problem in problems]
    findings += _unmatched(ports, chosen)
    if active and _uses_network(options):
        findings += _locked_memory()
    if len(findings) == len(problems) > 0:  # an override for these ports hides nothing else
        names = ", ".join(sorted({port.name for port, _ in problems}))
        findings[0] = replace(findings[0], subject=names)
    if usable:
        summary = f"{len(active)} of {text.pluralize(len(usable), 'port')} active"
        findings.append(passed(summary))
    return usable, most_severe(findings or [skipped("the job was given none of the RDMA ports")])


def run(options: Options) -> Finding:
    ports, usable, of_host = rdma.ports(), list[Port](), 0
    if not ports:
        finding = skipped("this host has no RDMA card")
    elif nccl_settings.setting(nccl_settings.DISABLE) not in ("", "0"):
        finding = skipped(f"{nccl_settings.DISABLE} is set")
    else:
        chosen = PortFilter(nccl_settings.setting(HCA))
        usable, finding = _judge(ports, chosen, options)
        # This also counts the ports whose device node a container lacks.
        of_host = sum(port.is_active and chosen.selects(port.card, port.number) for port in ports)
    active = [port for port in usable if port.is_active]
    # A port of the storage or management network must not count in place of a dead one.
    alike = max(Counter((_kind(port), port.gbit_per_s) for port in active).values(), default=0)
    if options.min_ports and alike < options.min_ports:
        summary = f"{text.pluralize(alike, 'active port')} of the {options.min_ports} needed"
        if others := len(active) - alike:
            summary += f", not counting {others} of another kind or rate"
        details = "" if finding.status == "pass" else f": {finding.summary}"
        finding = failed(_CAUSE, summary + details, finding.fix)
    metrics: dict[str, float] = {}
    if ports:
        metrics = {ACTIVE_PORTS: len(active), "active_ports_of_host": max(of_host, len(active))}
    for port in usable:  # also those that are down, whose counters show that they went down
        for name, count in rdma.counters(port).items():
            metrics[f"{port.name} {name}_{COUNTER}"] = count
    rates = {port.name: port.gbit_per_s for port in active}
    return replace(finding, data={"gbit_per_s_by_port": rates} if ports else {}, metrics=metrics)
