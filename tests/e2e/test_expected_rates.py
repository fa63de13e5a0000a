"""A device on its own: published figures of healthy machines pass, and slow ones warn."""

import os

import pytest

from tests.fakes import clock
from tests.fakes.machine import GIB

COPIES = ("--only", "bandwidth,pcie", "--memory", "64M", "--strict")
thorough = pytest.mark.thorough

# (compute capability, SMs, highest MHz, memory's peak in GB/s), by the name that the driver gives.
CHIPS = {
    "Tesla V100-SXM2-32GB": (70, 80, 1530, 900),
    "Tesla T4": (75, 40, 1590, 320),
    "NVIDIA L4": (89, 58, 2040, 300),
    "NVIDIA L40S": (89, 142, 2520, 864),
    "NVIDIA A10": (86, 72, 1695, 600),
    "NVIDIA A100-SXM4-80GB": (80, 108, 1410, 2039),
    "NVIDIA A100-PCIE-40GB": (80, 108, 1410, 1555),
    "NVIDIA H100 80GB HBM3": (90, 132, 1980, 3352),
    "NVIDIA H800": (90, 132, 1980, 3352),
    "NVIDIA H200": (90, 132, 1980, 4800),
    "NVIDIA H20": (90, 78, 1980, 4000),
    "NVIDIA H20-3e": (90, 78, 1980, 4800),
    "NVIDIA B200": (100, 148, 1965, 7672),
    "NVIDIA B300 SXM6 AC": (103, 148, 2032, 8000),
    "NVIDIA GB200": (100, 152, 2062, 8000),
    "NVIDIA GB300": (103, 152, 2070, 8000),
    "NVIDIA GeForce RTX 4090": (89, 128, 3105, 1008),
    "NVIDIA GeForce RTX 5090": (120, 170, 3090, 1792),
}
# Published for healthy cards: TFLOP/s in 16 bits and in fp32, and GB/s of the driver's copy, of a
# kernel, to the host and to a peer. The sources are NVIDIA's DCGM, Azure's benchmarking guide and
# health checks, microsoft/superbenchmark, stas00/ml-engineering, and issues of NCCL and CUTLASS.
HEALTHY = [
    ("Tesla V100-SXM2-32GB", {"host": 9, "generation": 3}),
    ("Tesla T4", {"fp32": 5.5, "copy": 244}),
    ("NVIDIA L4", {"fp32": 11.6, "copy": 265}),
    ("NVIDIA L40S", {"fp32": 40, "copy": 700}),
    ("NVIDIA A10", {"fp32": 12.5}),
    ("NVIDIA A100-SXM4-80GB", {"half": 228, "fp32": 18.4, "copy": 1564, "kernel": 1610}),
    ("NVIDIA A100-SXM4-80GB", {"half": 271, "host": 21, "generation": 4, "peer": 235, "links": 12}),
    ("NVIDIA A100-SXM4-80GB", {"half": 265, "host": 6, "generation": 4}),
    ("NVIDIA A100-PCIE-40GB", {"half": 253}),
    ("NVIDIA A100-PCIE-40GB", {"half": 158}),
    (
        "NVIDIA H100 80GB HBM3",
        {"half": 795, "fp32": 39, "copy": 2540, "kernel": 2900, "host": 48, "peer": 335},
    ),
    ("NVIDIA H100 80GB HBM3", {"host": 14, "peer": 376}),
    ("NVIDIA H800", {"peer": 160, "links": 8}),
    (
        "NVIDIA H200",
        {"half": 795, "fp32": 50, "copy": 3110, "kernel": 4010, "host": 48, "peer": 335},
    ),
    ("NVIDIA H20", {"fp32": 24, "copy": 2010, "kernel": 3300}),
    ("NVIDIA H20-3e", {"fp32": 27, "copy": 2180}),
    ("NVIDIA B200", {"half": 1745, "fp32": 49, "copy": 5430}),
    ("NVIDIA B200", {"copy": 5820}),
    ("NVIDIA B300 SXM6 AC", {"half": 1769, "copy": 3410}),
    ("NVIDIA GB200", {"half": 1822, "copy": 3470, "peer": 770}),
    ("NVIDIA GB300", {"copy": 6030}),
    ("NVIDIA GeForce RTX 4090", {"half": 168, "mhz": 2520}),
    ("NVIDIA GeForce RTX 5090", {"half": 253, "mhz": 2850}),
]


def card(name, figures):
    """Return a card's settings. If no kernel's rate was published, it is as low as the copy's."""
    chip, sms, mhz, peak = CHIPS[name]
    copy, generation = figures.get("copy", 0.75 * peak), figures.get("generation", 5)
    settings = {
        "name": name,
        "chip": chip,
        "sms": sms,
        "max_mhz": mhz,
        "sm_mhz": figures.get("mhz", mhz),
        "memory_khz": round(peak * 1e6 / 2 / 640),  # the simulated bus has 640 bytes
        "copy_gb_per_s": copy,
        "kernel_gb_per_s": figures.get("kernel", copy),
        "generation": generation,
        "most_generation": generation,
        "links": figures.get("links", 18) if "peer" in figures else 0,
        "half_gflop_per_s": 1000 * figures.get("half", 2000),
        "fp32_gflop_per_s": 1000 * figures.get("fp32", 100),
    }
    rates = {f"{way}_gb_per_s": figures[way] for way in ("host", "peer") if way in figures}
    return {**settings, **rates}


def rates(machine, *more):
    only = (
        "gemm,bandwidth,peer-copy,pcie"
        if int(machine.get("cuda", "count")) > 1
        else "gemm,bandwidth,pcie"
    )
    return machine.run("--only", only, *COPIES[2:], *more, through=clock.full_size())


@thorough
@pytest.mark.parametrize(("name", "figures"), HEALTHY)
def test_a_published_healthy_figure_is_judged_and_passes(machine, name, figures):
    run = rates(machine.nvidia(2 if "peer" in figures else 1, **card(name, figures)))
    assert (run.code, run.warnings) == (0, set()), run
    places = {
        "half": ("gemm", "fp16_gflop_per_s", 1000),
        "fp32": ("gemm", "fp32_gflop_per_s", 1000),
        "copy": ("bandwidth", "memory_gb_per_s", 1),
        "kernel": ("bandwidth", "kernel_gb_per_s", 1),
        "host": ("bandwidth", "to_the_host_gb_per_s", 1),
        "peer": ("peer-copy", "best_gb_per_s", 1),
    }
    for key in figures.keys() & places.keys():
        check_name, metric, scale = places[key]
        check = run.check(check_name, "cuda:0")
        assert check["metrics"][metric] == pytest.approx(scale * figures[key], rel=0.01)
        assert check["note"] is None
        assert 0.15 < check["ratings"][metric]["share"] < 1


# (the link's generation, GB/s with the memory near the GPU, and with it on the other socket)
HOST_COPIES = {
    "Azure ND A100 v4": (4, 6.27, 6.27),
    "AWS P5": (5, 14.2, 14.2),
    "GB200": (5, 330, 115),
    "P100": (3, 12.9, 2.5),
}


@thorough
@pytest.mark.parametrize("host", HOST_COPIES)
def test_a_healthy_copy_to_the_host_passes_where_the_path_is_hidden(machine, host):
    generation, near, far = HOST_COPIES[host]
    machine.nvidia(2, sms=4, generation=generation, most_generation=generation, host_gb_per_s=near)
    run = machine.set("cuda:1", far_gb_per_s=far).run(*COPIES)
    assert (run.code, run.warnings) == (0, set()), run
    assert run.check("bandwidth", "cuda:1")["metrics"]["to_the_host_gb_per_s"] == far


@thorough
@pytest.mark.parametrize("host", ["GB200", "P100"])
def test_pinned_memory_is_allocated_on_the_gpus_own_node(machine, host):
    generation, near, far = HOST_COPIES[host]
    cpu = max(os.sched_getaffinity(0))
    machine.nvidia(sms=4, generation=generation, most_generation=generation, local_cpu=cpu)
    machine.set("cuda", host_gb_per_s=near, far_gb_per_s=far)
    run = machine.with_visible_path((32, 16), cpu=cpu).run(*COPIES)
    metrics = run.check("bandwidth", "cuda:0")["metrics"]
    assert (run.code, metrics["to_the_host_gb_per_s"], metrics["host_path_known"]) == (0, near, 1)


@thorough
def test_a_copy_to_the_host_is_rated_by_the_narrowest_link_above_it(machine):
    machine.nvidia(sms=4, host_gb_per_s=12)  # 19% of its own link
    assert machine.with_visible_path((32, 16), (32, 16)).run(*COPIES).code == 4
    run = machine.with_visible_path((32, 16), (16, 8)).run(*COPIES)
    rating = run.check("bandwidth", "cuda:0")["ratings"]["to_the_host_gb_per_s"]
    assert (run.code, rating["expected"]) == (0, 15.8)


@thorough
def test_on_a_visible_path_copies_to_the_host_are_compared_with_the_peers(machine):
    machine.nvidia(2, sms=4).set("cuda:1", host_gb_per_s=18)
    run = machine.with_visible_path((32, 16)).run(*COPIES)
    assert run.warnings == {("cuda:1", "bandwidth", "degraded")}


@thorough
def test_a_host_that_is_short_of_cpus_does_not_lower_the_rate_of_a_copy(machine, vendor):
    calls = ("cuMemcpyDtoD_v2", "cuMemcpyDtoHAsync_v2", "aclrtMemcpyAsync")
    machine.add(vendor, 2, sms=4).set(f"{vendor}:1", on=dict.fromkeys(calls, "sleep 30"))
    run = machine.run("--only", "bandwidth", "--memory", "64M", "--strict")
    assert (run.code, run.check("bandwidth", f"{vendor}:1")["metrics"]["memory_gb_per_s"]) == (
        0,
        2540,
    )


@thorough
@pytest.mark.parametrize(
    ("settings", "warns"),
    [
        ({"copy_gb_per_s": 1200}, False),
        ({"copy_gb_per_s": 1200, "kernel_gb_per_s": 1300}, True),
        ({"copy_gb_per_s": 600, "kernel_gb_per_s": 600, "virtualization": 2}, False),
        ({"copy_gb_per_s": 400, "kernel_gb_per_s": 400, "mig": 1}, False),
    ],
)
def test_memory_is_judged_by_its_better_rate_and_only_on_a_whole_card(machine, settings, warns):
    run = machine.nvidia(sms=4, **settings).run(*COPIES)
    assert run.warnings == ({("cuda:0", "bandwidth", "degraded")} if warns else set())


@thorough
def test_a_power_cap_on_every_gpu_is_a_note_and_hides_no_slow_gpu(machine):
    machine.nvidia(3, milliwatt_limit=500000, default_milliwatts=700000)
    run = rates(machine, "-v")
    assert (run.code, run.warnings) == (0, set()), run
    assert "a power cap of 500 W, while the default is 700 W" in run.words
    run = rates(machine.set("cuda:1", speed=70))
    assert run.warnings == {("cuda:1", "gemm", "degraded")}
    assert "Likely reason: a power cap of 500 W" in run.words


@thorough
def test_a_power_cap_on_one_gpu_warns_but_another_boards_default_does_not(machine):
    machine.nvidia(3, sms=4).set("cuda:1", milliwatt_limit=500000, default_milliwatts=700000)
    run = machine.set("cuda:2", milliwatt_limit=450000).run("--only", "gemm", "--memory", "1M")
    assert run.warnings == {("cuda:1", "gemm", "degraded")}
    assert "power limit: 71%, while its peers have 100" in run.words


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"sm_mhz": 660, "throttle": 0x02}, "a locked clock (an administrator's clock setting)"),
        pytest.param(
            {"sm_mhz": 660}, "a locked clock, since the driver reports no other", marks=thorough
        ),
        pytest.param(
            {"sm_mhz": 660, "throttle": 0x20, "celsius": 87},
            "thermal slowdown by the driver at 87 C",
            marks=thorough,
        ),
        pytest.param(
            {"sm_mhz": 660, "throttle": 0x04},
            "its power limit reduces the clock",
            marks=thorough,
        ),
        pytest.param(
            {"milliwatt_limit": 200000, "default_milliwatts": 700000},
            "a power cap of 200 W",
            marks=thorough,
        ),
    ],
)
def test_a_lone_card_at_a_third_of_its_speed_warns_with_the_reason(machine, settings, words):
    machine.nvidia(speed=33, **settings)
    run = machine.run("--only", "gemm", through=clock.full_size())
    assert (run.code, run.warnings) == (0, {("cuda:0", "gemm", "degraded")})
    assert "fp16 reaches 231.0 TFLOP/s, 22% of its peak" in run.words
    assert f"Likely reason: {words}" in run.words
    assert ("its clock is 660 MHz, but the maximum is 1980" in run.words) == ("sm_mhz" in settings)


@thorough
def test_a_low_clock_warns_without_cublas_and_at_any_size(machine):
    run = machine.nvidia(sms=4, chip=61, cublas=False, sm_mhz=660).run(
        "--only", "gemm", "--memory", "1M"
    )
    assert run.warnings == {("cuda:0", "gemm", "degraded")}


@thorough
def test_eight_cards_that_are_all_slow_each_warn(machine):
    machine.nvidia(8, speed=30, sm_mhz=600, throttle=0x02)
    run = machine.run("--only", "gemm", "--strict", through=clock.full_size())
    assert (run.code, run.warnings) == (4, {(f"cuda:{i}", "gemm", "degraded") for i in range(8)})
    assert "warn cuda:0-7, gemm" in run.words
    assert "Likely reason: a locked clock" in run.words


@thorough
@pytest.mark.parametrize(
    ("settings", "words", "is_rated"),
    [
        ({"chip": 110, "name": "NVIDIA Thor"}, "preflight knows no peak for NVIDIA Thor", False),
        ({"chip": 75, "name": "NVIDIA GeForce GTX 1660"}, "preflight knows no peak for", False),
        ({"max_mhz": "N/A", "sm_mhz": 1980}, "does not report the maximum clock", False),
        ({"cublas": False}, "preflight's own kernel should reach is not known", True),
        ({"holders": [1, GIB], "sm_mhz": 660}, "another process may be using the device", True),
    ],
)
def test_a_rate_that_cannot_be_judged_passes_and_the_table_says_so(
    machine, settings, words, is_rated
):
    machine.nvidia(sms=16, speed=1, **settings)
    run = machine.run("--only", "gemm", "--strict", through=clock.full_size())
    assert (run.code, "fp16_gflop_per_s" in run.check("gemm", "cuda:0")["ratings"]) == (0, is_rated)
    assert words in run.words


@thorough
def test_an_npu_is_rated_only_by_its_clock(machine):
    run = machine.ascend().run("--only", "gemm", "--strict", through=clock.full_size())
    assert (run.code, list(run.check("gemm", "ascend:0")["ratings"])) == (0, ["mhz"])
    assert "the speed is not judged against a peak" in run.words
    run = machine.set("ascend", mhz=600).run("--only", "gemm", through=clock.full_size())
    assert "its clock is 600 MHz, but the maximum is 1800 MHz" in run.words
    assert machine.run("--only", "gemm", "--memory", "1M", "--strict").code == 0  # it may be idle


@pytest.mark.parametrize("generation", [1, pytest.param(5, marks=thorough)])
def test_a_lone_card_at_pcie_x1_warns_in_a_container(machine, generation):
    machine.nvidia(sms=4, width=1, generation=generation).in_container()
    assert machine.run("--only", "init,pcie").warnings == {("cuda:0", "pcie", "degraded")}
    run = machine.run(*COPIES)
    assert ("cuda:0", "bandwidth", "degraded") in run.warnings
    assert (
        f"Likely reason: a narrow PCIe link (x1 of x16, generation {generation} of 5)" in run.words
    )
    metrics = run.check("pcie", "cuda:0")["metrics"]
    assert [metrics[key] for key in ("width", "max_width", "generation")] == [1, 16, generation]


@thorough
def test_a_link_that_is_not_pcie_gets_no_rating(machine):
    machine.nvidia(sms=4, name="NVIDIA GH200 480GB", width=1, most_width=1, host_gb_per_s=370)
    run = machine.run(*COPIES)
    assert (run.code, "to_the_host_gb_per_s" in run.check("bandwidth", "cuda:0")["ratings"]) == (
        0,
        False,
    )


@thorough
def test_a_wrong_tile_in_one_gemm_of_fifty_is_found_in_19_runs_of_20(machine):
    machine.nvidia(sms=4, bad_tile=[96, 208], bad_tile_odds=50, bad_tile_after=1)
    runs = [
        machine.set("cuda", bad_tile_seed=seed).run("--only", "gemm", through=clock.full_size())
        for seed in range(20)
    ]
    found = [run for run in runs if run.failures == {("cuda:0", "gemm", "wrong-result")}]
    assert len(found) >= 19
    assert all("row 96" in run.words or "rows from 96" in run.words for run in found)
