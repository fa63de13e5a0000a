"""The derived peaks, against those that NVIDIA quotes."""

import pytest

from preflight.backends.cuda.peaks import peak
from preflight.core.errors import Unavailable


@pytest.mark.parametrize(
    ("name", "chip", "sms", "mhz", "form", "quoted"),
    [
        ("Tesla T4", 75, 40, 1590, "fp16", 65),
        ("Tesla T4", 75, 40, 1590, "fp32", 8.1),
        ("NVIDIA L4", 89, 58, 2040, "fp16", 121),
        ("NVIDIA L40S", 89, 142, 2520, "bf16", 362),
        ("NVIDIA L40", 89, 142, 2490, "bf16", 181),
        ("NVIDIA A10", 86, 72, 1695, "fp16", 125),
        ("NVIDIA A100-SXM4-80GB", 80, 108, 1410, "tf32", 156),
        ("NVIDIA A100-SXM4-80GB", 80, 108, 1410, "fp32", 19.5),
        ("NVIDIA H100 80GB HBM3", 90, 132, 1830, "fp16", 989),
        ("NVIDIA H200", 90, 132, 1830, "fp16", 989),
        ("NVIDIA H20", 90, 78, 1830, "fp16", 148),
        ("NVIDIA B200", 100, 148, 1860, "bf16", 2250),
        ("NVIDIA GeForce RTX 4090", 89, 128, 2520, "fp16", 165),
        ("NVIDIA GeForce RTX 4090", 89, 128, 2520, "fp32", 82.6),
    ],
)
def test_the_peak_follows_from_the_chip(name, chip, sms, mhz, form, quoted):
    assert peak(name, chip, sms, form, mhz).rate == pytest.approx(1000 * quoted, rel=0.02)


def test_a_card_that_may_be_halved_is_judged_by_the_halved_peak():
    rate, lowest = peak("NVIDIA RTX 5880 Ada Generation", 89, 110, "fp16", 2460)
    assert lowest == rate / 2


@pytest.mark.parametrize(
    ("name", "chip"),
    [("Orin", 87), ("NVIDIA GB10", 121), ("NVIDIA T1000", 75), ("NVIDIA CMP 170HX", 80)],
)
def test_an_unknown_or_cut_down_chip_has_no_peak(name, chip):
    with pytest.raises(Unavailable, match=name):
        peak(name, chip, 16, "fp16", 1000)
