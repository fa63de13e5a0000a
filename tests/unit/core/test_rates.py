"""Which speeds are compared with each other."""

from preflight.core import rates
from preflight.core.finding import passed, warned
from preflight.core.report import DeviceReport


def rates_of(*others, **metrics):
    check = passed("").with_metrics(fp32_gflop_per_s=51234.5, **metrics).result("gemm")
    return list(
        rates.of(DeviceReport("cuda:0", "H100", None, None, "healthy", True, (check, *others)))
    )


def test_a_rate_has_its_name_and_its_unit():
    assert list(map(str, rates_of(size=4096))) == ["gemm fp32: 51,234 GFLOP/s"]


def test_another_size_or_library_is_another_setting():
    cases = ({"size": 4096, "tuned": 1}, {"size": 4096, "tuned": 0}, {"size": 512, "tuned": 1})
    assert len({rates_of(**case)[0].setting for case in cases}) == 3


def test_other_work_on_the_device_disturbs_it():
    occupied = warned("device-occupied", "").result("free-memory")
    cases = (rates_of(shared=0), rates_of(shared=1), rates_of(occupied))
    assert [rate.is_disturbed for [rate] in cases] == [False, True, True]
