"""`cluster` on the real gloo, across network namespaces, with bad links and bad hosts."""

import json
import subprocess

import pytest

from tests.cluster import PYTHON, Hosts
from tests.support import until

pytestmark = pytest.mark.integration

SOON = ("--round-timeout", "20s")  # only for a round that never ends


def plant(hosts, name, fault):
    if fault in ("throttle", "lower_mtu"):
        getattr(hosts, fault)(name)
    else:
        hosts.faults[name] = fault


def test_healthy_hosts_pass_under_a_real_torchrun(netns):
    def torchrun(name):
        place = ("--nnodes", 6, "--node-rank", int(name[1:]) - 1, "--master-addr", "h1")
        return [PYTHON, "-m", "torch.distributed.run", *place, "--no-python"]

    run = Hosts(netns).run("--strict", launcher=torchrun)
    assert (set(run.codes.values()), run.named) == ({0}, {}), run
    together, *pairs = run.fleet["all_reduces"]
    assert (together["ranks"], together["result"]) == (6, "exact")
    assert [each["pair"] for each in pairs[:3]] == [["h1", "h2"], ["h3", "h4"], ["h5", "h6"]]
    assert [name for name, said in run.out.items() if said] == ["h1"]


@pytest.mark.parametrize(
    ("faults", "code", "named", "words"),
    [
        ({"h3": "throttle"}, 0, {"h3": "degraded"}, "while other pairs reach"),
        ({"h1": "lower_mtu"}, 4, {"h1": "network-fault"}, "A wrong MTU can cause this"),
        ({"h4": "killed"}, 1, {"h4": "unreachable"}, "stopped answering during round 1"),
        ({"h6": "wrong"}, 5, {"h6": "wrong-result"}, "1 of 2097152 sums were wrong"),
        (
            {"h2": "crash", "h5": "throttle"},
            4,
            {"h2": "network-fault", "h5": "degraded"},
            "killed by SIGSEGV",
        ),
    ],
)
def test_each_bad_host_is_named_alone(netns, faults, code, named, words):
    hosts = Hosts(netns)
    for name, fault in faults.items():
        plant(hosts, name, fault)
    run = hosts.run(*(SOON if "lower_mtu" in faults.values() else ()))
    assert run.named == named, run
    assert {run.codes[name] for name in run.codes if faults.get(name) != "killed"} == {code}, run
    assert words in run.words, run


def test_a_host_that_never_starts_is_named_for_srun(netns):
    run = Hosts(netns).run("--join-timeout", "30s", "--format", "exclude", absent=["h5"])
    assert (set(run.codes.values()), run.named) == ({1}, {"h5": "unreachable"}), run
    assert run.out["h1"] == "h5\n"
    assert run.fleet["all_reduces"][0]["hosts"] == 5


@pytest.mark.parametrize(
    ("fault", "words"), [(None, "did not answer"), ("killed", "is unreachable")]
)
def test_the_others_say_so_when_rank_0_is_missing(netns, fault, words):
    hosts = Hosts(netns, 2)
    hosts.faults["h1"] = fault
    run = hosts.run("--join-timeout", "60s" if fault else "3s", absent=[] if fault else ["h1"])
    assert (run.codes["h2"], run.out["h2"]) == (1, "")
    [line] = run.err["h2"].splitlines()
    assert line.startswith(f"preflight: h2: rank 0 (h1) at h1:29600 {words}")


@pytest.mark.parametrize("interface", ["lo", "mistyped0"])
def test_a_wrong_interface_on_every_host_blames_none(netns, interface):
    hosts = Hosts(netns, 3)
    netns.env["GLOO_SOCKET_IFNAME"] = interface
    run = hosts.run(*SOON, "--report", "exclude=bad")
    assert (set(run.codes.values()), set(run.named.values())) == ({4}, {"network-setup"}), run
    assert "GLOO_SOCKET_IFNAME to an interface" in run.words
    assert (netns.folder / "bad").read_text() == "\n"


def test_a_port_that_is_taken_is_named(netns):
    hosts = Hosts(netns, 2)
    netns.serve(*hosts.on("h1"), PYTHON, "-m", "http.server", 29600)
    until(lambda: netns.run(*hosts.on("h1"), "ss", "-Hltn").stdout)
    run = hosts.run("--format", "json", absent=["h2"])
    assert (run.codes, run.named) == ({"h1": 4}, {"h1": "network-setup"}), run
    assert "cannot listen on port 29600" in run.err["h1"]
    assert json.loads(run.out["h1"]) == run.fleet
    run = hosts.run("--join-timeout", "3s", absent=["h1"])
    assert "another program seems to be listening there" in run.err["h2"], run


def test_an_absent_host_is_named_though_the_timeout_is_shorter_than_the_join_timeout(netns):
    run = Hosts(netns, 3).run("--timeout", "90s", absent=["h3"])
    assert (set(run.codes.values()), run.named) == ({1}, {"h3": "unreachable"}), run
    assert [each["result"] for each in run.fleet["all_reduces"]] == ["exact"]


def test_a_timeout_names_rank_0_if_it_never_answered(netns):
    run = Hosts(netns, 2).run("--timeout", "30s", absent=["h1"])
    assert "rank 0 (h1) at h1:29600 did not answer before --timeout expired" in run.err["h2"], run


def test_a_late_rank_0_excludes_no_host_that_stopped_waiting(netns):
    """h2 gives up before rank 0 starts. h3 waits longer, and so shows that rank 0 was late."""
    hosts = Hosts(netns, 3)
    patient = (*hosts.preflight("h3"), "--nodes", "h[1-3]")
    netns.start(*hosts.on("h3"), *patient, stderr=subprocess.DEVNULL)
    assert hosts.run("--join-timeout", "15s", absent=["h1", "h3"]).codes == {"h2": 1}
    run = hosts.run("--join-timeout", "15s", "--format", "exclude", absent=["h2", "h3"])
    assert (run.named, run.out["h1"]) == ({"h2": "inconclusive"}, "\n"), run


@pytest.mark.parametrize(("count", "cause"), [(2, "inconclusive"), (3, "network-setup")])
def test_no_host_is_excluded_when_rank_0_is_cut_off(netns, count, cause):
    hosts = Hosts(netns, count)
    hosts.shell("ip link set h1 down")
    run = hosts.run("--join-timeout", "3s", "--format", "exclude")
    assert (set(run.named.values()), run.out["h1"]) == ({cause}, "\n"), run


def test_too_few_open_files_are_named_before_the_first_round(netns):
    limit = ["prlimit", "--nofile=65:65"]
    run = Hosts(netns, 2).run("--nodes", "h[1-2]", launcher=lambda name: limit)
    assert (set(run.codes.values()), run.fleet["all_reduces"]) == ({4}, []), run
    assert "needs 68 open files" in run.words
