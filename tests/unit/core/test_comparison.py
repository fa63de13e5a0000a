"""Which values are compared with each other, and when one is too low or has grown too much."""

import pytest

from preflight.core import comparison, limits, metrics
from preflight.core.comparison import Member
from preflight.core.finding import passed, warned


def rates_of(*others, **values):
    check = passed("").with_metrics(fp32_gflop_per_s=51234.5, **values).result("gemm")
    return [each for each in comparison.samples([check, *others]) if each.metric.kind == "rate"]


def test_a_sample_has_its_name_and_its_unit():
    assert list(map(str, rates_of(size=4096))) == ["gemm fp32: 51,234 GFLOP/s"]
    values = {"active_ports": 2, "mlx5_0:1 link_downed_total": 1, "unknown": 1, "celsius": None}
    ports, counter = comparison.samples_of("rdma", values)
    assert str(ports) == "2 active RDMA ports"
    assert counter.label == "rdma mlx5_0:1 link_downed"


def test_another_size_or_library_is_another_setting():
    cases = ({"size": 4096, "tuned": 1}, {"size": 4096, "tuned": 0}, {"size": 512, "tuned": 1})
    assert len({rates_of(**case)[0].setting for case in cases}) == 3


def test_a_device_that_was_too_slow_for_the_full_size_is_still_compared():
    assert rates_of(size=512, size_class=4096)[0].setting == rates_of(size=4096)[0].setting


def test_other_work_or_too_little_work_disturbs_a_rate():
    occupied = warned("device-occupied", "").result("free-memory")
    cases = (rates_of(shared=0), rates_of(shared=1), rates_of(occupied), rates_of(too_small=1))
    assert [rate.is_disturbed for [rate] in cases] == [False, True, True, True]


GEMM, COPY = ("gemm", "fp32_gflop_per_s"), ("bandwidth", "to_the_host_gb_per_s")
LINKS, PORTS = ("links", "links_up"), ("links", "roce_ports_up")


@pytest.mark.parametrize(
    ("metric", "reference", "values", "low"),
    [
        (GEMM, "peers", [79, 100], [79]),
        (GEMM, "peers", [80, 100], []),
        (GEMM, "peers", [50, 50, 100, 100], [50, 50]),
        (GEMM, "peers", [100, 100, 200], []),
        (GEMM, "fleet", [79, 100], [79]),
        (GEMM, "fleet", [50, 91, 100, 130, 160], [50]),
        (GEMM, "history", [74, 100, 100], []),
        (GEMM, "history", [74, 100, 100, 100], [74]),
        (COPY, "peers", [39, 100], [39]),
        (COPY, "peers", [3, 10, 10, 12, 12, 24, 24, 24], [3]),
        (COPY, "fleet", [10, 100, 100], []),
        (COPY, "fleet", [89, 100, 100, 100], [89]),
        (COPY, "fleet", [70, 80, 90, 100, 110, 120], []),
        (COPY, "history", [70, 80, 90, 100, 110, 120], [70]),
        (LINKS, "peers", [12, 12, 12, 18], [12, 12, 12]),
        (LINKS, "peers", [12, 18, 18], [12]),
        (LINKS, "fleet", [12, 12, 12, 18], [12, 12, 12]),
        (PORTS, "fleet", [0, 0, 0, 1], []),
        (PORTS, "fleet", [0, 1, 1], [0]),
        (PORTS, "history", [0, 0, 0, 1], [0, 0, 0]),
        (PORTS, "history", [0, 1], [0]),
        (("pcie", "lanes"), "fleet", [8, 16, 16], []),
    ],
)
def test_which_values_are_too_low(metric, reference, values, low):
    check, name = metric
    members = {
        index: Member(index, "H100", comparison.samples_of(check, {name: value}))
        for index, value in enumerate(values)
    }
    assert [each.sample.value for _, each in comparison.shortfalls(members, reference)] == low


def test_a_fleet_does_not_compare_the_devices_of_one_host_again():
    def low(*hosts):
        members = {
            value: Member(host, "H100", comparison.samples_of(GEMM[0], {GEMM[1]: value}))
            for host, value in zip(hosts, (1, 100))
        }
        return [owner for owner, _ in comparison.shortfalls(members, "fleet")]

    assert low("a", "a") == []
    assert low("a", "b") == [1]


@pytest.mark.parametrize(
    ("check", "name", "growth", "seconds", "warns"),
    [
        ("ecc", "corrected_errors_total", 0, 1, False),
        ("ecc", "corrected_errors_total", -5, 1, False),
        ("ecc", "corrected_errors_total", 1, 9999, True),
        ("pcie", "replays_total", 80, 1, False),
        ("pcie", "replays_total", 81, 1, True),
        ("pcie", "replays_total", 310, 600, False),
        ("pcie", "replays_total", 311, 600, True),
    ],
)
def test_how_much_a_counter_may_grow(check, name, growth, seconds, warns):
    [counter] = comparison.samples_of(check, {name: 1000 + growth})
    assert bool(comparison.growth(counter, 1000, seconds)) == warns


def test_a_metric_belongs_to_its_check():
    assert metrics.declaration("pcie-errors", "uncorrected_total").check == "pcie-errors"
    assert metrics.declaration("dimms", "uncorrected_total").check == "dimms"
    assert metrics.declaration("ecc", "gb_per_s") is None
    assert metrics.declaration("memory-sweep", "more_gb_per_s") is None


def test_a_limit_that_is_not_our_estimate_names_its_origin():
    borrowed = [limit for limit in limits.LIMITS.values() if limit.source != "estimate"]
    assert borrowed
    assert all(limit.origin for limit in borrowed)


def test_a_disturbed_rate_is_left_out_but_a_count_is_never_disturbed():
    def low(check, name):
        members = {
            value: Member(value, "H100", comparison.samples_of(check, {name: value}, in_use=True))
            for value in (1, 100)
        }
        return [owner for owner, _ in comparison.shortfalls(members, "peers")]

    assert low(*GEMM) == []
    assert low(*LINKS) == [1]
