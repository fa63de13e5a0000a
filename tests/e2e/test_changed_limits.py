"""Each limit that `preflight config` prints changes an outcome when a configuration changes it.

A case is given the line of configuration, and returns text that describes what happened.
"""

import json
import os
import resource
import signal
from dataclasses import replace
from functools import partial
from unittest import mock

import pytest

from preflight.backends.base.sensors import Ecc, Links, Pcie, Repairs, Thermals
from preflight.checks.support.load_sensors import LoadSensors
from preflight.commands.cluster import leader, options, settings
from preflight.commands.cluster.evidence import Trial
from preflight.commands.fleet.configuration import Configuration
from preflight.commands.fleet.merge import merge
from preflight.core import limits
from preflight.core.finding import passed
from preflight.core.fleet import problems_of
from preflight.core.report import time_stamp
from preflight.history import store
from preflight.host.device_lock import DeviceLock
from preflight.process.run_context import RunContext
from preflight.runner import plan
from tests.fakes import clock, readings
from tests.fakes.build import HERE
from tests.fakes.machine import GIB, MIB
from tests.fakes.pool import FakePool
from tests.samples import node, sample
from tests.support import until

LINK = Pcie(16, 16, True, True, 5, 5, 0, 0, 60.0)._replace
COPIES = ("--only", "bandwidth", "--memory", "64M")
TORCH = {"PYTHONPATH": str(HERE / "frameworks")}


def in_force(setting):
    return limits.in_force(plan.make_options({"setting": setting}).policy.limits)


def problems(*reports):
    return " ".join(f"{c.name}: {c.summary}" for each in reports for _, c in problems_of(each))


def reading(check, sensor, value):
    def case(machine, setting):
        with in_force(setting):
            return readings.judge(check, sensor, value).status

    return case


def command(*arguments, prepare=lambda machine: machine.nvidia(sms=4), **more):
    def case(machine, setting):
        prepare(machine)
        return machine.run(*arguments, "--setting", setting, **more).words

    return case


def gpus(count=1, second=None, **settings):
    return lambda machine: machine.nvidia(count, **settings).set("cuda:1", **second or {})


def peers(check, name, low, high, **more):
    def case(machine, setting):
        values = {(0, check): low, check: high}
        script = {key: passed("").with_metrics(**{name: v}, **more) for key, v in values.items()}
        level = {"duration": 0} if check == "burn-in" else {}
        return problems(FakePool(script, cuda=3).run(only=check, setting=setting, **level))

    return case


def over_time(check, name, *values):
    """The runs follow each other at once, so a counter is watched for under a minute."""

    def case(machine, setting):
        pool, history = FakePool(), machine.folder / f"{len(setting)}.db"
        for value in values:
            pool.script[check] = passed("").with_metrics(**{name: value})
            report = pool.run(only=check, history=history, setting=setting)
        return problems(report)

    return case


def corrected_in_a_minute(count):
    def case(machine, setting):
        pool, history = FakePool(), machine.folder / f"{len(setting)}.db"
        for value, age in ((0, 60), (count, 0)):
            pool.script["pcie-errors"] = passed("").with_metrics(corrected_total=value)
            with mock.patch("preflight.runner.session.time_stamp", return_value=time_stamp(age)):
                report = pool.run(only="pcie-errors", history=history, setting=setting)
        return problems(report)

    return case


def fleet(*reports):
    def case(machine, setting):
        configuration = Configuration({"setting": setting})
        return problems(*merge(list(map(configuration.for_comparison, reports))).hosts)

    return case


def against_baseline(machine, setting):
    def run(rate, **given):
        script = {"gemm": passed("").with_metrics(fp16_gflop_per_s=rate)}
        return FakePool(script).run(only="gemm", **given)

    path = machine.folder / "baseline.json"
    path.write_text(json.dumps(run(100).to_dict()))
    return problems(run(85, baseline=path, setting=setting))


def pair_at(rate, backend, minimum=None):
    """One pair has this rate, and the other pairs have 100 GB/s."""

    def case(machine, setting):
        typed = {"nodes": "h[1-6]", "node_rank": 0, "min_bandwidth": minimum}
        place = settings.resolve(options.parse(typed), {})
        rank_0 = leader.Leader(plan.make_options({}), place, mock.Mock(), RunContext())
        rank_0._library = leader.collectives.LIBRARIES[backend]
        rank_0._kinds = dict.fromkeys(range(6), "1 H100")
        pairs = [Trial(2, (0, 1), rate), Trial(2, (2, 3), 100), Trial(2, (4, 5), 100)]
        rank_0._trials = pairs
        with in_force(setting):
            return "slow" if rank_0._evidence().is_slow(pairs[0]) else "fast"

    return case


def with_locked_memory(machine):
    machine.rdma_card(0)
    machine.file("/proc/self/status", "CapEff:\t0\n")


def lock_little():
    resource.setrlimit(resource.RLIMIT_MEMLOCK, (64 << 10, 64 << 10))


def with_visible_path(machine):
    machine.nvidia(sms=4, host_gb_per_s=30).with_visible_path((32, 16))


def burn_in(seconds, **settings):
    arguments = ("--only", "burn-in", "--memory", "2M", "--duration", "0")
    return command(*arguments, prepare=gpus(sms=4, **settings), through=clock.simulated(seconds))


def throttled_briefly(machine, setting):
    sensors = LoadSensors(None)
    for second in range(100):
        sensors.add(Thermals(80, slowdowns=("heat",) if second < 5 else ()), 1)
    with in_force(setting):
        return str(sensors.warning())


def slow_call(call, *more, milliseconds=2500):
    prepare = gpus(on={call: f"sleep {milliseconds}"})
    return command("--only", "init,ecc", *more, prepare=prepare)


def held_lock(machine, setting):
    pool, other = FakePool(), DeviceLock()
    assert other.try_acquire(f"{pool.name}/0")
    pauses = iter(range(3))
    pause = pool.context.pause
    pool.context.pause = lambda *why: (
        pause(*why) if next(pauses, None) is not None else other.release()
    )
    report = pool.run(setting=setting)
    other.release()
    return problems(report)


def slow_history(machine, setting):
    def load(database, load=store.load):
        RunContext().pause("", "", 0.5)
        return load(database)

    with mock.patch.object(store, "load", load):
        return problems(FakePool().run(history=machine.folder / "runs.db", setting=setting))


def stopped_worker(machine, setting):
    machine.nvidia(on={"cuCtxSynchronize": "wait"})
    (machine.folder / "resume").unlink(missing_ok=True)
    known = len(machine.calls())
    with machine.start("--only", "init", "--setting", setting) as process:
        calls = until(lambda: [c for c in machine.calls()[known:] if c.name == "cuCtxSynchronize"])
        os.kill(calls[0].pid, signal.SIGSTOP)
        machine.resume()
        if setting:
            return process.communicate()[0]
        RunContext().pause("", "", 2)
        os.kill(calls[0].pid, signal.SIGCONT)
        return process.communicate()[0]


def traced(*arguments, **more):
    def case(machine, setting):
        return machine.nvidia().command(*arguments, "--debug", "--setting", setting, **more).err

    return case


def slow_import(machine, setting):
    slow = machine.folder / "slow"
    slow.mkdir(exist_ok=True)
    (slow / "torch.py").write_text("import time; time.sleep(3); raise ImportError('too late')")
    arguments = ("cluster", "-d", "cpu", "--nnodes", 1, "--setting", setting)
    return machine.command(*arguments, env={"PYTHONPATH": str(slow)}).err


def dead_path(machine, setting):
    (machine.cwd / "dead").mkdir(exist_ok=True)
    arguments = ("-d", "cpu", "--only", "paths", "--path", "dead", "--setting", setting)
    return machine.run(*arguments, env={"STANDIN_DEAD_MOUNT": "dead"}).words


on_host = partial(command, "-d", "cpu", "--only")
gemm = partial(command, "--only", "gemm")
copies = partial(command, "--only", "peer-copy", "--memory", "32M")
ALIKE = [node(name, [100]) for name in "abcd"]

# name: (its new value, the case, words that appear only with that value)
IN_PROCESS = {
    "ecc.max_corrected_errors": (5, reading("ecc", "ecc", Ecc(True, correctable=9)), "warn"),
    "memory-repair.retired_rows": (
        5,
        reading("memory-repair", "repairs", Repairs("row", 9)),
        "warn",
    ),
    "memory-repair.retired_pages": (
        5,
        reading("memory-repair", "repairs", Repairs("page", 9)),
        "warn",
    ),
    "thermal.hot_celsius": (70, reading("thermal", "thermals", Thermals(80)), "warn"),
    "pcie.max_new_replays": (10, reading("pcie", "pcie", LINK(new_replays=50)), "warn"),
    "pcie.max_replays_per_minute": (200, reading("pcie", "pcie", LINK(new_replays=100)), "pass"),
    "pcie.min_share_of_lanes": (
        1,
        reading("pcie", "pcie", LINK(width=8, slot_known=False)),
        "warn",
    ),
    "links.max_new_corrected": (
        5,
        reading("links", "links", Links("NVLink", 18, 18, new_corrected=9)),
        "warn",
    ),
    "pcie-errors.max_new_corrected": (5, corrected_in_a_minute(9), "grew from 0 to 9"),
    "pcie-errors.max_corrected_per_minute": (999, corrected_in_a_minute(99), "-grew from 0 to 99"),
    "links.min_share_of_usual": (0.5, peers("links", "links_up", 12, 18), "-12 links up"),
    "gemm.min_share_of_peers": (0.9, peers("gemm", "fp16_gflop_per_s", 85, 100), "its peers have"),
    "gemm.min_power_share_of_peers": (
        0.5,
        peers("gemm", "power_limit_percent", 70, 100),
        "-its peers have",
    ),
    "bandwidth.memory_min_share_of_peers": (
        0.9,
        peers("bandwidth", "memory_gb_per_s", 85, 100),
        "its peers have",
    ),
    "bandwidth.host_min_share_of_peers": (
        0.9,
        peers("bandwidth", "to_the_host_gb_per_s", 85, 100),
        "its peers have",
    ),
    "burn-in.min_clock_share_of_peers": (
        0.9,
        peers("burn-in", "clock_mhz", 85, 100),
        "its peers have",
    ),
    "baseline.min_share": (0.9, against_baseline, "85% of the baseline"),
    "history.min_share_of_own_past": (
        0.9,
        over_time("gemm", "fp16_gflop_per_s", 100, 100, 100, 85),
        "used to reach",
    ),
    "fleet.min_share_of_other_hosts": (0.97, fleet(*ALIKE, node("e", [95])), "slow"),
    "fleet.max_age": ("1h", fleet(replace(sample(None), started=time_stamp(7200))), "stale"),
    "fleet.max_lag": (
        "1h",
        fleet(*ALIKE, replace(node("e", [100]), started=time_stamp(9000))),
        "older than the newest",
    ),
    "cluster.min_share_of_other_pairs": (0.9, pair_at(80, "cuda"), "slow"),
    "cluster.gloo_min_share_of_other_pairs": (0.9, pair_at(80, "cpu"), "slow"),
    "cluster.clearly_slower_share": (0.95, pair_at(90, "cuda", minimum=99), "slow"),
    "burn-in.max_throttled_share": (0.01, throttled_briefly, "for 5% of the load"),
    "deadline.lock": ("1ms", held_lock, "being checked by another preflight"),
    "deadline.history": ("1ms", slow_history, "did not respond"),
}
THROUGH_THE_COMMAND = {
    "disk.min_free": ("200GiB", on_host("disk"), "disk-full"),
    "shm.min_free": ("200GiB", on_host("shm"), "shm-too-small"),
    "host-memory.min_available": ("900TiB", on_host("host-memory"), "the kernel may kill"),
    "rdma.min_locked_memory": (
        "1KiB",
        on_host("rdma", "--min-ports", 1, prepare=with_locked_memory, preexec_fn=lock_little),
        "-may be locked",
    ),
    "free-memory.min_share": (
        0.9,
        command("--only", "free-memory", prepare=gpus(holders=[1, 20 * GIB])),
        "90% is needed",
    ),
    "memory-sweep.min_coverage": (
        0.01,
        command(
            "--only", "memory-sweep", "--memory", "1G", prepare=gpus(sms=8, allocatable=48 * MIB)
        ),
        "-was requested",
    ),
    "gemm.min_share_of_highest_clock": (
        0.9,
        gemm("--memory", "1M", prepare=gpus(sms=4, sm_mhz=1500)),
        "its clock is 1500",
    ),
    "gemm.min_share_of_peak": (
        0.9,
        gemm(prepare=gpus(), through=clock.full_size()),
        "fp16 reaches",
    ),
    "gemm.min_share_of_other_units": (
        0.5,
        gemm("--memory", "1M", prepare=gpus(sms=8, slow_sm=5)),
        "-slower than the other SMs",
    ),
    "bandwidth.memory_min_share_of_rating": (0.95, command(*COPIES), "copies are slow: memory"),
    "bandwidth.host_min_share_of_rating": (
        0.9,
        command(*COPIES, prepare=with_visible_path),
        "copies are slow: to the host",
    ),
    "bandwidth.hidden_host_min_share_of_rating": (
        0.9,
        command(*COPIES),
        "copies are slow: to the host",
    ),
    "peer-copy.min_share_of_rating": (0.9, copies(prepare=gpus(2, sms=4)), "of its links'"),
    "peer-copy.min_share_of_other_links": (
        0.9,
        copies(prepare=gpus(4, {"send_speed": 60}, sms=4, no_switch=1)),
        "all other links",
    ),
    "burn-in.min_share_of_power_limit": (0.99, burn_in(3, milliwatts=665000), "it drew only 95%"),
    "deadline.call": ("1s", slow_call("cuCtxSynchronize"), "did not return within 1 s"),
    "deadline.start": ("2s", slow_call("cuInit", milliseconds=4000), "did not return within 2 s"),
    "deadline.monitoring": ("1s", slow_call("nvmlInitWithFlags", "-v"), "within 1 s"),
    "deadline.kill": (
        "1s",
        command(
            "--only",
            "init",
            "--setting",
            "limits.deadline.call = 1",
            prepare=gpus(on={"cuCtxSynchronize": "unkillable"}),
        ),
        "cannot be killed",
    ),
    "deadline.stall": ("1s", stopped_worker, "got no CPU, for 1 s"),
    "deadline.path": ("1s", dead_path, "did not respond within 1 s"),
    "deadline.import": ("1s", slow_import, "torch was not imported after 1 s"),
    "deadline.compile": (
        "77s",
        traced("--framework", "torch", "--only", "torch", env=TORCH),
        "deadline 77 s",
    ),
}
CASES = {**IN_PROCESS, **THROUGH_THE_COMMAND}


def test_every_limit_has_a_case(machine):
    printed = json.loads(machine.command("config", "--format", "json").out)["limits"]
    assert {each["name"] for each in printed} == set(CASES)


@pytest.mark.parametrize(
    "name",
    [
        *IN_PROCESS,
        *(pytest.param(name, marks=pytest.mark.thorough) for name in THROUGH_THE_COMMAND),
    ],
)
def test_a_changed_limit_changes_the_outcome(machine, name):
    """Words with a leading minus sign appear only with the default."""
    value, case, words = CASES[name]
    usual, changed = case(machine, ""), case(machine, f"limits.{name} = {json.dumps(value)}")
    having, lacking = (usual, changed) if words[0] == "-" else (changed, usual)
    assert words.lstrip("-") in having
    assert words.lstrip("-") not in lacking
