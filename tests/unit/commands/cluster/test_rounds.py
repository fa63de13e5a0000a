"""Whole runs in simulation: the real pairing and blame, over a model of the network."""

import random

import pytest

from preflight.commands.cluster import blame, rounds
from preflight.commands.cluster.evidence import Evidence, Trial

FAULTS = ("failed", "wrong", "slow")
CAUSES = {"failed": "network-fault", "wrong": "wrong-result", "slow": "degraded"}


def simulate(
    count,
    faults,
    need=0,
    kinds=None,
    lost=(),
    fails=lambda group: False,
    seed=0,
    racks=(),
    starved=(),
):
    """Return {host: cause} of the hosts that did not pass, and the number of rounds.

    A group is as slow as its slowest host, and healthy rates differ by 10% either way. Hosts of
    one rack reach 586 GB/s over NVLink, and about 200 between racks, as published for the GB200.
    """
    noise, trials, number = random.Random(seed), [], 0
    kinds = kinds or dict.fromkeys(range(count), "8 H100")
    more = (dict(enumerate(racks)), dict.fromkeys(starved, "8 ranks share 1 CPU"))
    while groups := rounds.next_round(
        evidence := Evidence(kinds, trials, {*lost}, 0.7, need, *more)
    ):
        number, met = number + 1, [host for group in groups for host in group]
        assert len(met) == len(set(met))
        for group in groups:
            present = {faults.get(host) for host in group} | {fails(group) and "failed"}
            problem = next((fault for fault in ("failed", "wrong") if fault in present), None)
            full = 100 if any(kinds[host] == "8 A100" for host in group) else 400
            if racks:
                full = 586 if len({racks[host] for host in group}) == 1 else 200
            if set(starved) & set(group):
                full /= 4
            rate = full * noise.uniform(0.9, 1.1) / (2 if "slow" in present else 1)
            trials.append(Trial(number, group, None if problem else rate, problem, "why"))
    findings = blame.judge(evidence, "h{}".format, "NCCL_SOCKET_IFNAME")
    assert set(findings) == set(range(count)) - {*lost}
    return {host: each.cause for host, each in findings.items() if each.cause}, number


def causes_of(faults):
    return {host: CAUSES[fault] for host, fault in faults.items()}


@pytest.mark.parametrize("seed", range(20))
def test_of_1024_hosts_every_bad_one_is_found_in_four_rounds(seed):
    pick = random.Random(seed)
    faults = {host: pick.choice(FAULTS) for host in pick.sample(range(1024), 52)}
    named, number = simulate(1024, faults, seed=seed)
    assert named == causes_of(faults)
    assert number <= 4


@pytest.mark.parametrize("fault", FAULTS)
def test_a_whole_rack_of_bad_hosts_is_found_in_four_rounds(fault):
    faults = dict.fromkeys(range(500, 552), fault)
    assert simulate(1024, faults) == (causes_of(faults), 4)


@pytest.mark.parametrize(("count", "number"), [(2, 1), (4, 2), (5, 3), (4096, 2)])
def test_healthy_hosts_need_few_rounds(count, number):
    assert simulate(count, {}) == ({}, number)


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("count", range(3, 10))
def test_one_bad_host_is_named_alone_wherever_it_is(count, fault):
    for host in range(count):
        assert simulate(count, {host: fault})[0] == {host: CAUSES[fault]}


@pytest.mark.parametrize("seed", range(200))
def test_a_good_host_is_never_blamed_however_many_are_bad(seed):
    pick = random.Random(seed)
    count = pick.randint(2, 12)
    faults = {h: pick.choice(FAULTS) for h in pick.sample(range(count), pick.randint(1, count))}
    named, number = simulate(count, faults, seed=seed)
    assert {host for host in named if named[host] in CAUSES.values()} <= set(faults)
    assert {host for host in faults if faults[host] != "slow"} <= set(named)
    assert number <= rounds.MAX_ROUNDS


def test_with_two_hosts_the_faulty_one_is_unknown():
    assert simulate(2, {1: "failed"})[0] == {0: "inconclusive", 1: "inconclusive"}


def test_when_every_pair_fails_it_is_the_set_up():
    assert simulate(64, {}, fails=lambda group: True) == (
        dict.fromkeys(range(64), "network-setup"),
        4,
    )


def test_a_failure_that_no_pair_repeats_is_not_a_pass():
    named, _ = simulate(8, {}, fails=lambda group: len(group) > 2)
    assert named == dict.fromkeys(range(8), "inconclusive")


def test_one_broken_path_blames_neither_of_its_hosts():
    named, _ = simulate(8, {}, fails=lambda group: {2, 3} <= set(group))
    assert named == {2: "inconclusive", 3: "inconclusive"}


def test_a_slower_model_is_compared_with_its_peers():
    kinds = {host: "8 A100" if host % 3 == 0 else "8 H100" for host in range(24)}
    assert simulate(24, {}, kinds=kinds)[0] == {}
    assert simulate(24, {3: "slow"}, kinds=kinds)[0] == {3: "degraded"}


def test_a_stated_need_fails_the_slow_host_or_else_the_set_up():
    assert simulate(8, {5: "slow"}, need=300)[0] == {5: "network-fault"}
    assert simulate(8, {}, need=300)[0] == {}
    assert simulate(8, {}, need=900)[0] == dict.fromkeys(range(8), "network-setup")


def test_a_host_that_is_left_alone_does_not_pass():
    assert simulate(3, {}, lost=[1, 2]) == ({0: "inconclusive"}, 0)


def test_a_need_that_was_not_measured_is_not_met():
    evidence = Evidence({0: "8 H100"}, [], set(), 0.7, min_bandwidth=100)
    assert blame.judge(evidence, str, "")[0].status == "error"


@pytest.mark.parametrize("seed", range(20))
def test_noise_around_a_stated_need_blames_no_host(seed):
    named, _ = simulate(64, {}, need=400, seed=seed)
    assert set(named.values()) <= {"network-setup"}


def test_two_hosts_fail_a_need_that_they_miss():
    assert simulate(2, {}, need=900)[0] == {0: "network-setup", 1: "network-setup"}


@pytest.mark.parametrize("racks", ["aaaaaaab", "baaaaaaa", "aaabbb", "ababab", "abcd", "aaaaabbbc"])
def test_pairs_within_a_rack_are_compared_apart_from_pairs_across_racks(racks):
    assert simulate(len(racks), {}, racks=racks)[0] == {}
    for host in (host for host, rack in enumerate(racks) if racks.count(rack) > 2):
        assert simulate(len(racks), {host: "slow"}, racks=racks)[0] == {host: "degraded"}


def test_a_host_with_too_few_cpus_is_not_called_slow_and_hides_no_slow_host():
    assert simulate(8, {}, starved=[2])[0] == {2: "not-checked"}
    for host in (0, 3, 7):
        assert simulate(8, {host: "slow"}, starved=[2])[0] == {2: "not-checked", host: "degraded"}
    assert simulate(8, {2: "failed"}, starved=[2])[0] == {2: "network-fault"}


def test_a_need_that_starved_hosts_miss_blames_neither_them_nor_the_network():
    assert simulate(4, {}, need=300, starved=range(4))[0] == dict.fromkeys(range(4), "inconclusive")
