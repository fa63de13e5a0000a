"""Which changes a run reports."""

import pytest

from preflight.backends.base.types import Driver, Identity
from preflight.commands.history.clear import clear
from preflight.commands.history.summary import summarise
from preflight.core.errors import DeviceError
from preflight.core.finding import failed, passed, skipped, warned
from tests.fakes.pool import FakePool, problems, stall

WRONG = {(0, "init"): failed("wrong-result", "")}
BUSY = {"free-memory": failed("device-occupied", "", in_use=True)}


def untimed(report):
    return [line.partition(", at ")[0] for line in report.changes]


@pytest.mark.parametrize("options", [{"device": "cuda:local"}, {}])
def test_cron_hears_once_of_what_any_other_run_saw_first(run, options):
    run(WRONG, **options)
    run(WRONG)
    assert untimed(run(WRONG, only_changes=True)) == ["cuda:0: healthy -> faulty (wrong-result)"]
    assert run(WRONG, only_changes=True).changes == ()


def test_a_gate_repeats_what_a_rank_saw_but_a_rank_repeats_nothing(run):
    run(WRONG, device="cuda:local")
    assert run(WRONG, device="cuda:local").changes == ()
    assert len(run(WRONG).changes) == 1


def test_one_hosts_changes_are_not_used_up_by_another(run, path):
    run(WRONG, host_name="a")
    assert (
        FakePool({"identify": Identity("T4")}).run(True, history=path, host_name="b").changes == ()
    )
    assert len(run(WRONG, only_changes=True, host_name="container").changes) == 1


def test_a_job_that_found_a_device_busy_is_no_change(run, path):
    run()
    run.pool.script.update(BUSY)
    run.pool.pick(1, history=path)
    assert run(only_changes=True).changes == ()
    assert run(BUSY, cuda=2).changes[0] == "cuda:0: healthy -> busy (device-occupied)"


def test_sharing_is_not_part_of_an_outcome(run):
    assert run({"free-memory": warned("device-occupied", "")}).changes == ()


@pytest.mark.parametrize(
    ("broken", "without_a_look"),
    [
        ({"disk": failed("disk-full", "")}, ({}, {"skip": "disk"})),
        ({"malloc": failed("crash", "")}, ({"malloc": failed("interrupted", "")}, {})),
        ({"torch": failed("crash", "")}, ({}, {"framework": None})),
        ({"release": DeviceError("", "crash")}, ({}, {"level": "passive", "framework": None})),
    ],
)
def test_a_problem_is_over_only_when_its_check_has_run(run, broken, without_a_look):
    script, options = without_a_look
    assert run(broken, cuda=1, framework="torch").changes
    assert not [
        c
        for c in run(script, cuda=1, **{"framework": "torch", **options}).changes
        if c.endswith("healthy")
    ]
    run(level="passive", skip="disk", cuda=1)
    [recovery] = run(cuda=1, framework="torch").changes
    assert recovery.startswith(("host: environment", "cuda:0: environment"))
    assert recovery.endswith("-> healthy")


def test_a_problem_that_is_named_only_when_it_occurs_can_end(run):
    assert run({"labels": stall(monitoring=True)}, cuda=1, level="passive").changes
    assert run(cuda=1, level="passive").changes == ("cuda:0: healthy (timeout) -> healthy",)


def test_a_driver_that_was_removed_is_no_longer_a_problem(path):
    def changes(start):
        return FakePool({"start": start}, cuda=0).run(history=path, device="all").changes

    assert changes(DeviceError("", "driver-error"))
    assert changes(DeviceError("", "driver-missing")) == (
        "host: error (driver-error) -> environment (no-device)",
    )


def test_a_job_does_not_announce_that_a_missing_device_is_back(run, path):
    run(cuda=3)
    run(cuda=2, only_changes=True)
    assert run.pool.pick(1, history=path).report.changes == ()
    assert run(cuda=2, only_changes=True).changes == ()


def test_devices_are_not_counted_inside_a_slurm_job(run, monkeypatch):
    run(cuda=3)
    monkeypatch.setenv("SLURM_JOB_ID", "1")
    assert run().ok


def ports(active, finding=None):
    return {"rdma": (finding or passed("")).with_metrics(active_ports=active)}


def test_a_worse_outage_of_ports_is_never_a_recovery(run, path):
    one_down = ports(3, warned("network-port", "one is down"))
    scripts = [ports(4), one_down, ports(2), ports(2), {"rdma": skipped("")}, ports(0), ports(4)]
    reports = [run(script, strict=True) for script in scripts]
    assert [each.exit_code for each in reports] == [0, 4, 4, 4, 0, 4, 0]
    assert [each.changes for each in reports] == [
        (),
        ("host: healthy -> healthy (network-port)",),
        ("host: 2 active RDMA ports, but it used to have 4",),
        (),
        (),
        ("host: 0 active RDMA ports, but it used to have 4",),
        ("host: healthy (network-port) -> healthy",),
    ]
    assert not run(ports(2), strict=True).ok
    assert clear(str(path), ["host"]) == ["host"]
    assert run(ports(2), strict=True).ok


def test_a_job_that_chooses_fewer_ports_has_lost_none(run, monkeypatch):
    run(ports(4))
    monkeypatch.setenv("NCCL_IB_HCA", "mlx5_0")
    assert problems(run(ports(1))) == {}


def test_a_port_of_a_device_that_went_down_stays_a_problem_until_it_is_seen_up(run):
    def links(**counts):
        return run({"links": passed("").with_metrics(links_up=7, **counts)}, cuda=1).changes

    assert links(roce_ports_up=1) == ()
    assert links(roce_ports_up=0) == ("cuda:0: healthy -> healthy (link-fault)",)
    assert links() == ()
    assert links(roce_ports_up=1) == ("cuda:0: healthy (link-fault) -> healthy",)
    assert links() == ()


def test_a_slow_rate_stays_a_problem_until_it_is_measured_again(run):
    def changes(rate, **more):
        sweep = passed("").with_metrics(gb_per_s=rate, **more)
        return run({"memory-sweep": sweep}, cuda=1, level="standard").changes

    assert [changes(3000) for _ in range(3)] == [()] * 3
    assert changes(100, shared=1) == ()
    assert changes(100) == ("cuda:0: healthy -> healthy (degraded)",)
    assert run(cuda=1).changes == ()
    assert changes(3000) == ("cuda:0: healthy (degraded) -> healthy",)


def test_each_further_device_that_disappears_is_a_change(run):
    changes = [run(cuda=count, only_changes=True).changes for count in (3, 2, 1, 1)]
    assert changes == [
        (),
        ("cuda:2: healthy -> missing", "host: healthy -> environment (no-device)"),
        ("cuda:1: healthy -> missing",),
        (),
    ]


def test_a_fault_of_the_host_is_part_of_its_outcome(run):
    assert run({"lost-devices": failed("device-lost", "")}).changes == (
        "host: healthy -> faulty (device-lost)",
    )


def test_a_vendor_that_has_left_the_host_is_no_longer_a_problem(path):
    def changes(start):
        script = {"start": [Driver(1, "", {}), start]}
        pool = FakePool(script, cuda=1)
        pool.context.parallel_map = lambda work, items: [*map(work, items)]
        return pool.run(history=path, device="all").changes

    assert changes(DeviceError("", "driver-error")) == ("host: healthy -> error (driver-error)",)
    assert changes(DeviceError("", "driver-missing")) == ("host: error (driver-error) -> healthy",)


def test_a_rate_exactly_at_the_limit_is_normal(run):
    sweeps = [passed("").with_metrics(gb_per_s=rate) for rate in (100, 100, 100, 75)]
    assert not any(run({"memory-sweep": each}, level="standard").changes for each in sweeps)


def test_a_count_that_was_normal_when_last_read_hides_nothing(run):
    def changes(**counts):
        return run({"links": passed("").with_metrics(**counts)}, cuda=1).changes

    changes(links_up=7, roce_ports_up=1)
    assert changes(links_up=6) == ("cuda:0: healthy -> healthy (link-fault)",)
    assert changes(links_up=7) == ("cuda:0: healthy (link-fault) -> healthy",)


def test_a_count_that_cannot_be_read_does_not_hide_one_that_has_fallen(run):
    def found(**counts):
        return problems(run({"links": passed("").with_metrics(**counts)}, cuda=1).devices[0])

    found(links_up=7, roce_ports_up=1)
    found(links_up=7, roce_ports_up=0)
    assert found(links_up=6) == {"history-links": ("warn", "link-fault")}


def test_only_the_rates_that_the_history_compares_are_plotted(run, path):
    script = {
        "memory-sweep": passed("").with_metrics(gb_per_s=1),
        "links": passed("").with_metrics(links_up=7),
        "burn-in": passed("").with_metrics(clock_mhz=900),
    }
    run(script, cuda=1, level="deep", duration=0)
    assert list(summarise(str(path), None).devices[0].series) == ["memory-sweep, GB/s"]


@pytest.mark.parametrize("weaker", [{"size": 256}, {"too_small": 1}, {"shared": 1}])
def test_slowness_is_over_only_when_the_speed_has_been_judged_again(run, weaker):
    def gemm(finding, **settings):
        measured = finding.with_metrics(**{"fp16_gflop_per_s": 9, "size": 4096, **settings})
        return run({"gemm": measured}, cuda=1, only="gemm").changes

    assert gemm(warned("degraded", "")) == ("cuda:0: healthy -> healthy (degraded)",)
    assert gemm(passed(""), **weaker) == ()
    assert gemm(passed("")) == ("cuda:0: healthy (degraded) -> healthy",)


def test_a_low_rate_is_not_ended_by_a_run_that_measured_only_other_rates(run):
    def changes(rate, only="gemm,bandwidth"):
        script = {
            "gemm": passed("").with_metrics(fp16_gflop_per_s=rate, size=4096),
            "bandwidth": passed("").with_metrics(memory_gb_per_s=9, size=4096),
        }
        return run(script, cuda=1, only=only).changes

    assert [bool(changes(rate)) for rate in (9, 9, 9, 1)] == [False, False, False, True]
    assert changes(9, only="bandwidth") == ()
    assert changes(9) == ("cuda:0: healthy (degraded) -> healthy",)


def test_a_run_on_other_devices_does_not_use_up_a_change(run):
    run(only_changes=True)
    run(WRONG, device="cuda:local")
    assert run(only_changes=True, device="cuda:1").changes == ()
    assert untimed(run(WRONG, only_changes=True)) == ["cuda:0: healthy -> faulty (wrong-result)"]


def test_an_earlier_change_says_when_its_index_is_not_that_of_the_job(run, monkeypatch):
    run({(1, "init"): failed("wrong-result", "")})
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1")
    script = {**WRONG, "identify": Identity("H100", key=f"{run.name}/1")}
    changes = untimed(run(script, cuda=1, only_changes=True))
    assert changes == ["the host's cuda:1: healthy -> faulty (wrong-result)"]


def test_a_job_gets_a_degraded_device_last(run, path):
    run({(0, "malloc"): warned("degraded", "")})
    run.pool.script.clear()
    assert run.pool.reserve(1, history=path).report.picked == ("cuda:1",)
    run.pool.reservation.close()
