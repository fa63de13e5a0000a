"""This host's place in the cluster, from the options or from the launcher's variables."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from preflight.commands.cluster.options import MAX_HOSTS, Address, AllReduceOptions, ClusterOptions
from preflight.core import host_patterns, text, values
from preflight.core.errors import UsageError
from preflight.core.launchers import LAUNCHERS, SLURM, JobLauncher
from preflight.core.report import host_name
from preflight.frameworks.collectives import LIBRARIES

_FIRST_PORT, _PORTS = 29600, 400

Environment = Mapping[str, str]


class Settings(NamedTuple):
    """The hosts of a run, and which of them this host is."""

    hosts: int
    rank: int
    address: Address
    name: str
    names: list[str]  # of all hosts by rank, or empty if they are not known
    options: ClusterOptions

    def name_of(self, rank: int) -> str:
        return self.names[rank] if self.names else f"rank {rank}"


def longest_round(options: AllReduceOptions) -> float:
    """Return the deadline of an all-reduce, for use before the hosts' library is known."""
    return options.round_timeout or max(library.seconds for library in LIBRARIES.values())


def port_for(job: int) -> int:
    """Choose a port by a job's number, since two jobs may share their first host."""
    return _FIRST_PORT + job % _PORTS


def _launcher(environment: Environment) -> JobLauncher | None:
    present = (each for each in LAUNCHERS if environment.get(each.rank))
    # A batch script has SLURM_NODEID too, but it is not a step of srun.
    return next((each for each in present if not each.hosts or environment.get(each.hosts)), None)


def _refuse_several_on_a_host(launcher: JobLauncher, environment: Environment) -> None:
    hosts = environment.get(launcher.hosts)
    at_fault = [each for each in LAUNCHERS if environment.get(each.local_processes, "1") != "1"]
    if environment.get(launcher.processes, hosts) != hosts:
        at_fault.insert(0, launcher)
    # With --mpi=pmi2, MPI's variables count srun's tasks, and do not tell how many share a host.
    if hosts == environment.get(SLURM.processes) != environment.get(SLURM.hosts):
        at_fault.append(SLURM)
    if at_fault:
        raise UsageError(f"start `cluster` once on each host, as with {at_fault[0].once_per_host}")


def _host_count(
    options: ClusterOptions, launcher: JobLauncher | None, environment: Environment
) -> int:
    if options.nnodes:
        return options.nnodes
    if launcher and launcher.hosts:
        return values.parse_int(launcher.hosts, environment[launcher.hosts], 1, MAX_HOSTS)
    if options.nodes:
        return len(options.nodes)
    fix = "start it with srun, torchrun or mpirun, or pass --nnodes and --node-rank"
    if options.node_rank is not None:
        fix = "pass --nnodes too"
    raise UsageError(f"the number of hosts is not known; {fix}")


def _names(
    options: ClusterOptions, hosts: int, launcher: JobLauncher | None, environment: Environment
) -> list[str]:
    if options.nodes:
        if len(options.nodes) != hosts:
            named = text.pluralize(len(options.nodes), "host")
            raise UsageError(f"it names {named}, but the run has {hosts}", "--nodes")
        return options.nodes
    # srun ranks its tasks in the order of this list, also when it sets MPI's variables.
    is_srun = launcher and environment.get(launcher.rank) == environment.get(SLURM.rank)
    if is_srun and (step := environment.get("SLURM_STEP_NODELIST")):
        names = host_patterns.expand("SLURM_STEP_NODELIST", step)
        if len(names) == hosts:
            return names
    return []


def _rank(
    options: ClusterOptions, hosts: int, launcher: JobLauncher | None, environment: Environment
) -> int:
    if options.node_rank is not None:
        if options.node_rank >= hosts:
            raise UsageError(f"give a whole number from 0 to {hosts - 1}", "--node-rank")
        return options.node_rank
    if launcher:
        return values.parse_int(launcher.rank, environment[launcher.rank], 0, hosts - 1)
    if options.nodes:
        name = options.node_name or host_name()
        for candidate in (name, name.partition(".")[0]):
            if candidate in options.nodes:
                return options.nodes.index(candidate)
        raise UsageError(f"this host, {name}, is not among them; pass --node-rank", "--nodes")
    if hosts > 1:
        raise UsageError("this host's rank is not known; pass --node-rank")
    return 0


def _default_port(environment: Environment) -> int:
    """Avoid the job's own port, on which torchrun is already listening."""
    for name in ("MASTER_PORT", "PET_MASTER_PORT"):
        if environment.get(name):
            return values.parse_int(name, environment[name], 1, 65534) + 1
    job = environment.get("SLURM_JOB_ID", "")
    return port_for(int(job[-9:]) if job.isdecimal() else 0)


def _address(typed: Address | None, names: list[str], environment: Environment) -> Address:
    known = (environment.get("MASTER_ADDR"), environment.get("PET_MASTER_ADDR"), *names[:1])
    host, port = typed or Address(next(filter(None, known), ""))
    return Address(host, port or _default_port(environment))


def resolve(options: ClusterOptions, environment: Environment) -> Settings:
    """Find this host's place. An option takes precedence over the launcher's variable."""
    launcher = _launcher(environment) if options.node_rank is None else None
    if launcher:
        _refuse_several_on_a_host(launcher, environment)
    hosts = _host_count(options, launcher, environment)
    names = _names(options, hosts, launcher, environment)
    rank = _rank(options, hosts, launcher, environment)
    address = _address(options.rendezvous, names, environment)
    if hosts > 1 and not address.host:
        raise UsageError("the address of rank 0 is not known; pass --rendezvous HOST:PORT")
    name = options.node_name or (names[rank] if options.nodes else host_name())
    return Settings(hosts, rank, address, name, names, options)
