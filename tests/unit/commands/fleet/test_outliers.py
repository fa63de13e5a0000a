"""What is compared across hosts."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

from preflight import CheckResult
from preflight.commands.fleet import outliers
from preflight.commands.fleet.merge import merge, missing
from preflight.core.finding import VARYING_RESULT
from preflight.core.fleet import problems_of, trimmed
from preflight.core.report import Fingerprint, stamp_of, time_stamp
from tests.samples import node

DAY = 86400


def warned_hosts(hosts, **options):
    return {each.first.name: list(each.hosts) for each in merge(hosts, **options).diagnoses}


def with_devices(host, **changes):
    return replace(host, devices=tuple(replace(device, **changes) for device in host.devices))


def with_links(name, up, model="H100"):
    links = CheckResult("links", "pass", None, "", None, 0, {}, metrics={"links_up": up})
    return with_devices(node(name, [1, 1], model=model), checks=(links,))


def test_hosts_with_fewer_links_warn_even_if_they_are_most():
    hosts = [with_links(name, up) for name, up in zip("abcd", (0, 12, 12, 18))]
    assert warned_hosts([*hosts, with_links("e", 12, "A100")]) == {"odd-links": ["a", "b", "c"]}


def test_a_host_that_lost_a_network_card_warns():
    def with_ports(name, count):
        rdma = CheckResult("rdma", "pass", None, "", None, 0, {}, metrics={"active_ports": count})
        return trimmed(replace(node(name, [1]), checks=(rdma,)))

    assert warned_hosts([*map(with_ports, "abc", (8, 7, 8))]) == {"odd-ports": ["b"]}


def test_an_unusual_firmware_warns():
    versions = ("96.00.74", "96.00.74", "96.00.30", None)
    hosts = [with_devices(node(name, [1]), firmware=v) for name, v in zip("abcd", versions)]
    assert warned_hosts(hosts) == {"odd-firmware": ["c"]}


@pytest.mark.parametrize("versions", [(None, None), ("7.5", None)])
def test_a_host_whose_firmware_was_not_all_read_is_not_compared(versions):
    def with_firmware(name, versions):
        host = node(name, [1, 1])
        devices = (replace(d, firmware=v) for d, v in zip(host.devices, versions))
        return replace(host, devices=tuple(devices))

    read = [with_firmware(name, ("7.5", "7.7")) for name in "ab"]
    assert warned_hosts([*read, with_firmware("c", versions)]) == {}


@pytest.mark.parametrize(
    ("days", "max_age", "stale"),
    [
        ((2500, 2500), None, ["a", "b"]),
        ((6, 6), None, []),
        ((0, 2), None, ["b"]),
        ((0, 2), 3 * DAY, []),
        ((0, 0.1), 3600, ["b"]),
        ((-30, 0), None, ["a"]),  # one host's clock is ahead
    ],
)
def test_a_report_is_old_by_the_clock_or_beside_the_others(days, max_age, stale):
    hosts = [replace(node(n, [1]), started=time_stamp(d * DAY)) for n, d in zip("ab", days)]
    assert warned_hosts(hosts, max_age=max_age).get("stale", []) == stale
    assert merge(hosts, True, max_age).exit_code == (4 if stale else 0)


def test_a_fix_does_not_ask_for_an_option_that_the_hosts_may_have_had():
    [odd] = merge([node("a", [1, 1]), node("b", [1]), node("c", [1, 1])]).diagnoses
    assert odd.first.fix.endswith("To make such hosts fail, pass the usual number in --expect.")


def test_a_slow_device_is_named_with_the_usual_rate():
    hosts = [node("a", [2900, 2300]), node("b", [2900, 2900])]
    [(owner, check)] = problems_of(merge(hosts).hosts[0])
    assert (owner, check.name) == ("cuda:1", "slow")
    assert check.summary == "memory-sweep: 2300 GB/s, while the median of 4 H100 is 2900"


@pytest.mark.parametrize(
    ("name", "expected"), [("links", {"links"}), ("ecc", {"ecc", "odd-links"})]
)
def test_links_that_their_own_host_has_warned_about_are_not_reported_twice(name, expected):
    fewer = with_links("a", 12)
    [links] = fewer.devices[0].checks
    warning = replace(links, name=name, status="warn", cause="degraded")
    fewer = with_devices(fewer, checks=(warning,) if name == "links" else (links, warning))
    assert set(warned_hosts([fewer, with_links("b", 18)])) == expected


def test_a_host_that_gave_no_report_is_not_also_odd_or_stale():
    silent = missing([node("a.example.org", [1])], ["a", "b"])
    silent = [replace(each, versions={"driver": "1"}) for each in silent]
    assert warned_hosts([node("a", [1]), *silent]) == {"fleet": ["b"]}


def test_a_report_with_no_valid_date_warns():
    assert warned_hosts([replace(node("a", [1]), started="yesterday")]) == {"stale": ["a"]}


def test_reports_with_one_name_are_numbered():
    assert [each.host for each in merge([node("a", [1])] * 2).hosts] == ["a", "a (report 2)"]


def test_a_finding_about_the_host_is_added_to_the_host():
    [(owner, _)] = problems_of(merge([node("a", [1]), *[node("b", [1, 1])] * 2]).hosts[0])
    assert owner == "host"


def test_a_model_without_firmware_does_not_hide_that_of_another():
    def host(name, version):
        first, second = node(name, [1, 1]).devices
        devices = (replace(first, firmware=version), replace(second, name="a CPU"))
        return replace(node(name, []), devices=devices)

    assert warned_hosts([host("a", "1"), host("b", "2"), host("c", "2")]) == {"odd-firmware": ["a"]}


@pytest.mark.parametrize(("age", "max_age"), [(-DAY, None), (DAY, None), (60, 60)])
def test_a_report_exactly_at_a_limit_is_not_stale(monkeypatch, age, max_age):
    monkeypatch.setattr(outliers, "time", SimpleNamespace(time=lambda: 10 * DAY))
    hosts = [replace(node(n, [1]), started=stamp_of(10 * DAY - a)) for n, a in zip("ab", (0, age))]
    assert warned_hosts(hosts, max_age=max_age) == {}


@pytest.mark.parametrize(
    ("results", "verdicts"),
    [
        (["a", "a", "a"], "healthy healthy healthy"),
        (["a", "a", "b"], "healthy healthy faulty"),
        (["a", "b"], "error error"),
        (["a", "a", "a", "b", "b"], "healthy healthy healthy error error"),
        (["a", "a", "bb"], "healthy healthy error"),
        (["aaaaaaaa", "b"], "error error"),
        (["a", "a", "?"], "healthy healthy faulty"),
        (["a", "?", "?"], "healthy healthy healthy"),
        (["a", "a", "X"], "healthy healthy healthy"),
    ],
)
def test_a_device_whose_workload_alone_contradicts_most_hosts_is_faulty(results, verdicts):
    """Each letter is the result of one device. A capital has other software, and `?` varies."""

    def host(index, letters):
        fingerprint = Fingerprint(str(letters.isupper()), letters[0].replace("?", VARYING_RESULT))
        check = CheckResult("workload", "pass", None, "", None, 0, {}, fingerprint=fingerprint)
        return trimmed(with_devices(node(f"h{index}", [1] * len(letters)), checks=(check,)))

    fleet = merge([host(*each) for each in enumerate(results)])
    assert [each.verdict for each in sorted(fleet.hosts, key=lambda h: h.host)] == verdicts.split()


def test_the_workload_is_not_compared_across_toolkits():
    def host(name, result, toolkit):
        check = CheckResult(
            "workload", "pass", None, "", None, 0, {}, fingerprint=Fingerprint("", result)
        )
        return replace(with_devices(node(name, [1]), checks=(check,)), versions={"ascend": toolkit})

    assert warned_hosts([*map(host, "abc", "xxy", ("8.1", "8.1", "8.5"))]) == {"odd-driver": ["c"]}
