"""The Slurm recipe, `fleet --slurm` and `cluster`, on a real Slurm."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.cluster import Hosts, faulty_python
from tests.fakes.machine import COMMAND, GIB
from tests.netns import script
from tests.slurm import Cluster, slurm_on
from tests.support import until

pytestmark = pytest.mark.integration


def only_n2_is_drained(cluster):
    states = until(lambda: (now := cluster.states())["n2"][0] == "drained" and now)
    assert states["n2"][1].startswith("preflight: cuda:1 wrong-result in init")
    assert [states[name][1] for name in ("n1", "n3")] == ["none", "none"]


@pytest.mark.engine
def test_the_prolog_drains_a_miscomputing_node_and_not_a_busy_one(netns, libraries):
    cluster = Cluster(netns, libraries, "Prolog={}\n")
    assert cluster.job("n2") == 0  # a job with no GPU
    assert cluster.nodes["n2"].calls() == []
    codes = {name: cluster.job(name, "--gres=gpu:2") for name in cluster.nodes}
    assert [name for name, code in codes.items() if code] == ["n2"]
    only_n2_is_drained(cluster)
    assert cluster.nodes["n3"].calls()


def test_the_health_check_drains_but_never_over_another_reason(netns, libraries):
    cluster = Cluster(netns, libraries, "HealthCheckProgram={}\nHealthCheckInterval=600\n")
    only_n2_is_drained(cluster)

    def check_again(*settings):
        cluster.configure(*settings)
        return cluster.check("n2")

    cluster.run("scontrol", "update", "nodename=n2", "state=drain", "reason=a new fan")
    assert check_again() == "a new fan"
    check_again("MOST_DRAINS=0")
    cluster.run("scontrol", "update", "nodename=n2", "state=resume")
    assert check_again() == "none"
    assert check_again("MOST_DRAINS=1").startswith("preflight: ")


EVERY_HOOK = "Prolog={0}\nEpilog={0}\nHealthCheckProgram={0}\nHealthCheckInterval=10\n"


def test_the_whole_life_of_a_node(netns, libraries):
    cluster = Cluster(netns, libraries, EVERY_HOOK, ["OPTIONS='--resume --skip=reduce'"])
    n1, n2 = cluster.nodes["n1"], cluster.nodes["n2"]

    def is_logged(words):
        before = cluster.log().count(words)
        return until(lambda: cluster.log().count(words) > before, 200)

    def reason_becomes(node, start):
        return until(lambda: cluster.states()[node][1].startswith(start), 200)

    reason_becomes("n2", "preflight: cuda:1 wrong-result")
    n2.set("cuda:1", hidden=70 * GIB)  # a job has started on the card
    is_logged("n2, health check: failure: cuda:1 wrong-result in history")
    n2.set("cuda:1", hidden=0, wrong="")
    is_logged("n2, health check: not resumed: cuda:1: wrong-result")
    assert cluster.states()["n2"][0] == "drained"
    cleared = netns.run(COMMAND, "history", "history/n2.db", "--clear", "cuda:1")
    assert cleared.returncode == 0, cleared
    # After a resume, Slurm starts no job until the node has answered it again.
    until(lambda: cluster.states()["n2"] == ("idle", "none"), 200)
    assert cluster.job("n2", "--gres=gpu:2") == 0

    n1.set("cuda", on={"cuInit": "error 803"})
    reason_becomes("n1", "preflight: host driver-mismatch")
    n1.set("cuda", on={"cuInit": ""})
    reason_becomes("n1", "none")

    n1.set("cuda", on={"cuInit": "error 803"})
    reason_becomes("n1", "preflight: ")
    cluster.run("scontrol", "update", "nodename=n1", "state=drain", "reason=a new fan")
    n1.set("cuda", on={"cuInit": ""})
    assert cluster.check("n1") == "a new fan"
    assert cluster.states()["n3"][1] == "none"  # its cards have been in use all the time


def test_a_job_without_a_gpu_and_a_typing_error_drain_nothing(netns, libraries):
    cluster = Cluster(netns, libraries, "Prolog={0}\nEpilog={0}\n")
    cluster.nodes["n1"].set("cuda", on={"cuInit": "error 803"})
    assert cluster.job("n1") == 0
    until(lambda: cluster.states()["n1"] == ("idle", "none"))
    assert cluster.log() == ""
    assert cluster.job("n3", "--gres=gpu:1") == 0
    until(lambda: "n3, epilog of job 2: left on cuda:0" in cluster.log())
    for mistake, words in (("OPTIONS=--resum", "--resum"), ("OPTIONS='", "yntax error")):
        cluster.configure(mistake)
        assert cluster.job("n2", "--gres=gpu:2") == 0
        until(lambda: cluster.states()["n2"] == ("idle", "none"))
        assert words in cluster.log()


def test_a_fault_of_every_node_drains_no_more_than_the_limit(netns, libraries):
    cluster = Cluster(netns, libraries, settings=["MOST_DRAINS=1"])
    for machine in cluster.nodes.values():
        machine.set("cuda", on={"cuInit": "error 803"})
    with ThreadPoolExecutor() as pool:
        list(pool.map(cluster.check, cluster.nodes))
    assert sorted(state for state, _ in cluster.states().values()) == ["drained", "idle", "idle"]


def test_a_fleet_names_allocated_and_drained_nodes(netns, libraries):
    cluster = Cluster(netns, libraries)
    cluster.run("scontrol", "update", "nodename=n2", "state=drain", "reason=a new fan")
    netns.serve("srun", "-w", "n3", "sleep", "600")
    until(lambda: cluster.states()["n3"][0] == "mixed")
    line = (COMMAND, "fleet", "--slurm", "--command", cluster.program, "--report", "json=out")
    done = cluster.run(*line)
    assert done.returncode == 3, done
    assert "n2: Slurm says that it is drained: a new fan" in done.stdout
    assert "n3: Slurm says that it is partly allocated" in done.stdout
    assert "unreachable" not in done.stdout
    done = cluster.run(*line, "--nodes", "n1,n3", "--on-busy", "skip", "--strict")
    assert done.returncode == 0, done
    assert "n3: Not checked: Slurm says that it is partly allocated" in done.stdout
    hosts = json.loads((netns.folder / "out").read_text())["hosts"]
    assert {h["host"]: (h["verdict"], h["checked"]) for h in hosts} == {
        "n1": ("healthy", True),
        "n3": ("busy", False),
    }


def test_a_fleet_through_srun(netns, libraries):
    cluster = Cluster(netns, libraries)

    def verdicts(*before, more=()):
        line = (COMMAND, "fleet", "--slurm", "--command", cluster.program, "--format", "json")
        done = cluster.run(*before, *line, "--expect", "2", *more)
        return done.returncode, {h["host"]: h["verdict"] for h in json.loads(done.stdout)["hosts"]}

    assert verdicts() == (5, {"n1": "healthy", "n2": "faulty", "n3": "busy"})
    in_a_job = ("salloc", "-Q", "-N2", "-w", "n[1-2]", "--gres=gpu:2")
    assert verdicts(*in_a_job) == (5, {"n1": "healthy", "n2": "faulty"})
    cluster.run("scontrol", "update", "nodename=n2", "state=drain", "reason=away")
    assert verdicts(more=("--nodes", "n[1-2]")) == (1, {"n1": "healthy", "n2": "error"})


def test_srun_names_a_host_with_wrong_sums_and_then_stays_off_it(netns):
    slurm_on(hosts := Hosts(netns))
    python = faulty_python(netns.folder)
    fault = f'[ "$SLURMD_NODENAME" = h4 ] && export TORCH_FAULT=wrong; exec {python} "$@"'
    line = (COMMAND, "cluster", "-d", "cpu", "--python", script(netns.folder / "job", fault))
    done = netns.run("srun", "-N6", "--kill-on-bad-exit", *line, "--format", "exclude")
    assert (done.returncode, done.stdout) == (5, "h4\n"), done
    rest = netns.run("srun", "-N5", "--exclude", done.stdout.strip(), "hostname")
    assert set(rest.stdout.split()) == set(hosts.names) - {"h4"}

    twice = netns.run("srun", "-N2", "--ntasks-per-node=2", *line)
    assert twice.returncode == 2
    assert "once on each host, as with srun --ntasks-per-node 1" in twice.stderr


def test_a_fleet_all_reduces_without_its_drained_first_node(netns):
    slurm_on(Hosts(netns, 3))
    netns.run("scontrol", "update", "nodename=h1", "state=drain", "reason=away")
    options = ("-d", "cpu", "--python", faulty_python(netns.folder), "--format", "json")
    done = netns.run(COMMAND, "fleet", "--slurm", "--all-reduce", *options)
    fleet = json.loads(done.stdout)
    verdicts = {host["host"]: host["verdict"] for host in fleet["hosts"]}
    assert verdicts == {"h1": "error", "h2": "healthy", "h3": "healthy"}, done
    assert [(each["pair"], each["result"]) for each in fleet["all_reduces"]] == [
        (["h2", "h3"], "exact")
    ]
