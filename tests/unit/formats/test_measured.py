"""The measured values, in the table, in Prometheus' format and on the pages."""

import re
from dataclasses import replace

import pytest

from preflight import formats
from preflight.commands.fleet import merge
from preflight.core import metrics
from preflight.core.finding import Finding, failed
from tests.samples import sample

NAME = "NVIDIA RTX PRO 6000 Blackwell Server Edition"


def measured(host="ci-07", speed=1.0, **more):
    def checks(peer):
        gemm = {"fp16_gflop_per_s": 1745000 * speed, "fp32_gflop_per_s": 49000, "mhz": 1965}
        copies = {
            "memory_gb_per_s": 5430,
            "to_the_host_gb_per_s": 115,
            "from_the_host_gb_per_s": 330,
        }
        sent = {f"{peer} sent_gb_per_s": 770, "slower_direction_gb_per_s": 770}
        found = {
            "init": Finding("pass", ""),
            "free-memory": Finding(
                "pass", "", metrics={"total_bytes": 96 << 30, "free_percent": 99}
            ),
            "gemm": Finding("pass", "", metrics=gemm, expected={"fp16_gflop_per_s": 2250000}),
            "bandwidth": Finding("pass", "", metrics=copies, expected={"memory_gb_per_s": 7672}),
            "peer-copy": Finding("pass", "", metrics=sent, expected=dict.fromkeys(sent, 900)),
            **more,
        }
        return tuple(finding.result(name) for name, finding in found.items())

    report = sample(None, name=NAME, host=host)
    pairs = zip(report.devices, ("cuda:1", "cuda:0"))
    devices = tuple(replace(device, checks=checks(peer)) for device, peer in pairs)
    return replace(report, level="standard", devices=devices)


def shown(name, result, kind="report"):
    return formats.load(name, kind).render(result, formats.PLAIN)


def test_the_table_shows_the_figures_and_folds_the_columns_that_are_ok():
    lines = shown("table", measured()).splitlines()
    assert lines[0] == f"{NAME}, 96 GiB"
    assert re.split("  +", lines[1])[1:-1] == [
        "fp16 TFLOP/s",
        "memory GB/s",
        "host GB/s",
        "peer GB/s",
    ]
    assert re.split("  +", lines[2]) == [
        "cuda:0",
        "1,745 (78%)",
        "5,430 (71%)",
        "115",
        "770 (86%)",
        "healthy",
    ]
    assert "No problem in: init, free, depth." in lines


def test_the_table_fits_80_columns_whatever_has_failed():
    broken = dict.fromkeys(
        ("malloc", "rng-normal", "fused-reduce", "ecc", "history"), failed("crash", "")
    )
    table = shown("table", measured(**broken))
    assert max(map(len, table.splitlines())) <= 80
    assert "1,745 (78%)" in table
    assert re.search(r"device +malloc +rng +reduce +state +history +verdict", table)


def test_prometheus_gets_base_units_and_labels():
    ports = Finding("pass", "", metrics={"mlx5_0:1 link_downed_total": 3}).result("rdma")
    lines = shown("prometheus", replace(measured(), checks=(ports,))).splitlines()
    device, host = 'device="cuda:0",uuid="GPU-0"', 'device="host",uuid=""'
    for line in (
        f'preflight_gemm_flops_per_second{{{device},format="fp16"}} 1745000000000000.0',
        f'preflight_gemm_expected_flops_per_second{{{device},format="fp16"}} 2250000000000000.0',
        f'preflight_gemm_reached_ratio{{{device},format="fp16"}} 0.776',
        f"preflight_gemm_clock_hertz{{{device}}} 1965000000.0",
        f"preflight_free_memory_free_ratio{{{device}}} 0.99",
        f'preflight_peer_copy_sent_bytes_per_second{{{device},peer="cuda:1"}} 770000000000.0',
        "# TYPE preflight_rdma_errors_total counter",
        f'preflight_rdma_errors_total{{{host},port="mlx5_0:1",counter="link_downed"}} 3',
    ):
        assert line in lines


def with_every_metric():
    values = {}
    for metric in metrics.METRICS:
        name = metric.name.replace("*", "x")
        values.setdefault(metric.check.replace("*", "burn-in"), {})[name] = 1
    checks = tuple(Finding("pass", "", metrics=own).result(name) for name, own in values.items())
    return replace(sample(None), checks=checks)


def test_every_declared_metric_has_a_prometheus_name_of_its_own():
    names = re.findall(r'(?m)^(\w+)\{device="host"', shown("prometheus", with_every_metric()))
    assert len(set(names)) == len(names) == len(metrics.METRICS)


def test_the_page_has_a_bar_for_each_rate_and_the_matrix_of_copies():
    page = shown("html", measured())
    assert "gemm fp16, TFLOP/s" in page
    assert page.count('style="width: 77.6%"') == 2
    assert page.partition('class="matrix"')[2].count("770 (86%)") == 2
    assert not re.search("<script|https?:", page)


@pytest.mark.parametrize("count", [4, 600])
def test_the_fleets_page_plots_each_rate_and_says_what_was_found(count):
    reports = [measured(f"gpu{n}", speed=0.5 if n == 3 else 1) for n in range(count)]
    page = shown("html", merge.merge(reports), "fleet")
    diagnoses, _, rest = page.partition("<h2>Map")
    assert "gemm fp16: 872,500 GFLOP/s" in diagnoses
    assert rest.count("<svg") == 6
    assert rest.count('class="dot"') == 6 * min(count, 120)
    assert "<title>gpu3: 872 TFLOP/s" in rest
