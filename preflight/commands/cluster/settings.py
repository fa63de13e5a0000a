"""This host's place in the cluster, from the options or from the launcher's variables."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import NamedTuple

from preflight.core import host_patterns, text, values
from preflight.core.errors import UsageError
from preflight.core.report import host_name
from preflight.frameworks.collectives import LIBRARIES

MAX_HOSTS = 4096
DEFAULT_PORT, PORTS_FOR_JOBS = 29600, 400
JOIN_SECONDS = 300.0
_LONGEST_ALL_REDUCE = max(library.seconds for library in LIBRARIES.values())
_ADDRESS = re.compile(r"(\w[\w.-]{0,252}|\[[0-9A-Fa-f:.]{2,45}\])(?::([0-9]{1,5}))?", re.ASCII)
_NAME = re.compile(r"\w[\w.-]{0,252}", re.ASCII)


class _Launcher(NamedTuple):
    """The variables of one launcher."""

    rank: str
    hosts: str | None
    processes: str | None = None  # in all; it has to equal the number of hosts
    once_a_host: str = ""  # the option that makes it so


# A launcher passes on the variables of the one that started it, so the innermost comes first.
_LAUNCHERS = (
    _Launcher("GROUP_RANK", "GROUP_WORLD_SIZE", "WORLD_SIZE", "torchrun --nproc-per-node 1"),
    _Launcher("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    _Launcher("PMI_RANK", "PMI_SIZE"),
    _Launcher(
        "SLURM_NODEID", "SLURM_STEP_NUM_NODES", "SLURM_STEP_NUM_TASKS", "srun --ntasks-per-node 1"
    ),
    _Launcher("PET_NODE_RANK", "PET_NNODES"),  # Kubeflow
    _Launcher("JOB_COMPLETION_INDEX", None),  # a Kubernetes Indexed Job
)
_MPI_PROCESSES_HERE = {
    "OMPI_COMM_WORLD_LOCAL_SIZE": "mpirun --map-by ppr:1:node",
    "MPI_LOCALNRANKS": "mpirun -ppn 1",
}


class Settings(NamedTuple):
    """What the options of `cluster` mean, beyond those of the gate."""

    hosts: int
    rank: int
    address: tuple[str, int]
    name: str
    names: list[str]  # of all hosts by rank, or empty if they are not known
    min_bandwidth: float
    join_seconds: float
    round_seconds: float  # without --round-timeout, the longest deadline of any library
    has_round_timeout: bool

    def name_of(self, rank: int) -> str:
        return self.names[rank] if self.names else f"rank {rank}"

    @property
    def where(self) -> str:
        host, port = self.address
        return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def _launcher(environment: Mapping[str, str]) -> _Launcher | None:
    present = (each for each in _LAUNCHERS if environment.get(each.rank))
    # A batch script has SLURM_NODEID too, but is no step of srun.
    return next((each for each in present if not each.hosts or environment.get(each.hosts)), None)


def _refuse_several_on_a_host(launcher: _Launcher, environment: Mapping[str, str]) -> None:
    ways = [way for name, way in _MPI_PROCESSES_HERE.items() if environment.get(name, "1") != "1"]
    hosts = environment.get(launcher.hosts or "")
    if environment.get(launcher.processes or "", hosts) != hosts:
        ways.insert(0, launcher.once_a_host)
    # With --mpi=pmi2, MPI's variables count srun's tasks, and do not tell how many share a host.
    if hosts == environment.get("SLURM_STEP_NUM_TASKS") != environment.get("SLURM_STEP_NUM_NODES"):
        ways.append("srun --ntasks-per-node 1")
    if ways:
        raise UsageError(f"start `cluster` once on each host, as with {ways[0]}")


def _default_port(environment: Mapping[str, str]) -> int:
    """Stay off the job's own port, on which torchrun is listening already."""
    for name in ("MASTER_PORT", "PET_MASTER_PORT"):
        if environment.get(name):
            return values.parse_int(name, environment[name], 1, 65534) + 1
    job = environment.get("SLURM_JOB_ID", "")  # two jobs may share their first host
    return DEFAULT_PORT + (int(job[-9:]) % PORTS_FOR_JOBS if job.isdecimal() else 0)


def parse_address(typed: str) -> tuple[str, int | None]:
    if not (match := _ADDRESS.fullmatch(typed.strip())) or not 0 < int(match[2] or 1) < 65536:
        raise values.usage_error(
            "--rendezvous", typed, "write HOST or HOST:PORT, as in gpu01:29600"
        )
    return match[1].strip("[]"), int(match[2]) if match[2] else None


def _address(
    typed: str | None, names: list[str], environment: Mapping[str, str]
) -> tuple[str, int]:
    known = (environment.get("MASTER_ADDR"), environment.get("PET_MASTER_ADDR"), *names[:1])
    host, port = parse_address(typed) if typed else (next(filter(None, known), ""), None)
    return host, port or _default_port(environment)


def _own_position(names: list[str], name: str) -> int:
    for candidate in (name, name.partition(".")[0]):
        if candidate in names:
            return names.index(candidate)
    raise UsageError(f"this host, {name}, is not among them; pass --node-rank", "--nodes")


def _seconds(option: str, typed: str | None, default: float) -> float:
    if (seconds := default if typed is None else values.duration(option, typed)) < 1:
        raise values.usage_error(option, typed, "give at least 1s")
    return seconds


def limits(given: Mapping[str, str | None]) -> tuple[float, float, float]:
    """Parse the bandwidth that is needed, and the time to join and for a round."""
    need = given.get("min_bandwidth")
    return (
        0 if need is None else values.gb_per_s("--min-bandwidth", need),
        _seconds("--join-timeout", given.get("join_timeout"), JOIN_SECONDS),
        _seconds("--round-timeout", given.get("round_timeout"), _LONGEST_ALL_REDUCE),
    )


def parse(given: Mapping[str, str | None], environment: Mapping[str, str]) -> Settings:
    """An option wins over the launcher's variable."""
    nodes, typed_rank, typed_name = (given.get(key) for key in ("nodes", "node_rank", "node_name"))
    if typed_name is not None and not _NAME.fullmatch(typed_name):
        raise values.usage_error("--node-name", typed_name, "give a host's name")
    launcher = _launcher(environment) if typed_rank is None else None
    if launcher:
        _refuse_several_on_a_host(launcher, environment)
    names = host_patterns.expand("--nodes", nodes) if nodes else []
    # srun ranks its tasks in the order of this list, also where it sets MPI's variables.
    is_srun = launcher and environment.get(launcher.rank) == environment.get("SLURM_NODEID")
    step = environment.get("SLURM_STEP_NODELIST") if is_srun else None

    if (typed := given.get("nnodes")) is not None:
        hosts = values.parse_int("--nnodes", typed, 1, MAX_HOSTS)
    elif launcher and launcher.hosts:
        hosts = values.parse_int(launcher.hosts, environment[launcher.hosts], 1, MAX_HOSTS)
    elif not (hosts := len(names)):
        ways = "start it with srun, torchrun or mpirun, or pass --nnodes and --node-rank"
        ways = ways if typed_rank is None else "pass --nnodes too"
        raise UsageError(f"the number of hosts is not known; {ways}")
    if hosts > MAX_HOSTS:
        raise values.usage_error("--nodes", nodes, f"the limit is {MAX_HOSTS:,} hosts")
    if names and len(names) != hosts:
        counts = f"it names {text.pluralize(len(names), 'host')}, but the run has {hosts}"
        raise UsageError(counts, "--nodes")
    if (
        step
        and not names
        and len(listed := host_patterns.expand("SLURM_STEP_NODELIST", step)) == hosts
    ):
        names = listed

    if typed_rank is not None:
        rank = values.parse_int("--node-rank", typed_rank, 0, hosts - 1)
    elif launcher:
        rank = values.parse_int(launcher.rank, environment[launcher.rank], 0, hosts - 1)
    elif names:
        rank = _own_position(names, typed_name or host_name())
    elif (rank := hosts - 1) > 0:
        raise UsageError("this host's rank is not known; pass --node-rank")

    address = _address(given.get("rendezvous"), names, environment)
    if hosts > 1 and not address[0]:
        raise UsageError("the address of rank 0 is not known; pass --rendezvous HOST:PORT")
    name = typed_name or (names[rank] if nodes else host_name())
    has_round_timeout = given.get("round_timeout") is not None
    return Settings(hosts, rank, address, name, names, *limits(given), has_round_timeout)
