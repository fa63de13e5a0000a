"""The Helm chart: its objects on a real API server, and its scripts on the simulated drivers."""

import json
import re
import subprocess

import pytest

from tests.fakes.build import ROOT, VENDOR
from tests.fakes.machine import GIB
from tests.installs import run
from tests.kubernetes import (
    CHART,
    NODE,
    OK,
    PROBLEM,
    TOOLS,
    UNKNOWN,
    ApiServer,
    Pod,
    containers,
    faulty_devices,
    parse,
    render,
)
from tests.support import CONTEXT, need, until

pytestmark = pytest.mark.integration

VARIANTS = (
    {},
    {"vendor": "ascend", "intervalSeconds": 1_000_000},
    {"nvidia": {"privileged": True, "runtimeClassName": ""}, "cordonedLevel": "standard"},
    {"metrics": {"enabled": False}, "condition": {"enabled": False}},
    {"priorityClassName": "high", "podAnnotations": {"a": "b"}, "config": "# a: b\nexpect = 8\n"},
)


def test_the_linters_accept_it():
    need(TOOLS / "helm", "shellcheck")
    run(TOOLS / "helm", "lint", "--strict", "--set=image=preflight", CHART)
    run("shellcheck", *CHART.glob("files/*.sh"))
    run(VENDOR / "validators/bin/kubernetes-validate", "--strict", "-", input=render())


@pytest.mark.parametrize(
    ("setting", "word"),
    [("image=", "set image"), ("levle=quick", "levle"), ("intervalSeconds=5m", "intervalSeconds")],
)
def test_a_bad_value_is_refused(setting, word):
    need(TOOLS / "helm")
    line = [TOOLS / "helm", "template", CHART, "--set=image=preflight", f"--set={setting}"]
    done = subprocess.run(line, capture_output=True, text=True)
    assert (done.returncode, word in done.stderr) == (1, True), done


def test_by_default_no_container_has_a_privilege_or_takes_a_device():
    found = containers(parse(render())["DaemonSet"])
    for each in found.values():
        assert each["securityContext"]["capabilities"] == {"drop": ["ALL"]}
        assert set(each["resources"]) == {"requests"}
    with_token = [name for name, each in found.items() if "secrets" in str(each["volumeMounts"])]
    assert with_token == ["condition"]


def test_the_pod_monitor_selects_the_pods_port():
    objects = parse(render(metrics={"podMonitor": {"enabled": True}}))
    monitor, daemons = objects["PodMonitor"]["spec"], objects["DaemonSet"]
    assert monitor["selector"] == daemons["spec"]["selector"]
    [port] = containers(daemons)["metrics"]["ports"]
    assert monitor["podMetricsEndpoints"][0]["port"] == port["name"]


def test_an_api_server_accepts_each_variant_and_the_other_examples(netns):
    server = ApiServer(netns)
    for values in VARIANTS:
        server.install(**values)
    server.helm("uninstall", "preflight")
    kinds = "daemonsets,configmaps,serviceaccounts,clusterroles,validatingadmissionpolicies"
    assert "preflight" not in server.kubectl("get", kinds, "--output=name")
    for path in ROOT.glob("examples/kubernetes-*.yaml"):
        server.kubectl("create", "--validate=strict", "--filename", path)
    job = (ROOT / "examples/kubernetes-job.yaml").read_text()
    (netns.folder / "job.yaml").write_text(re.sub(r".*# history\n", "", job))
    plain = server.kubectl("create", "-n=kube-public", "-f=job.yaml", "--output=yaml")
    assert "history" not in plain


def test_the_pod_can_set_a_condition_only_on_its_own_node(netns):
    server = ApiServer(netns)
    server.install()
    server.create("Node", "other")
    token = server.token_of_pod()
    condition = {"status": {"conditions": [{"type": "Tested", "status": "True"}]}}

    def patch(path, user=token, change=condition):
        headers = ("-H", f"Authorization: Bearer {user}")
        headers += ("-H", "Content-Type: application/strategic-merge-patch+json")
        request = ("-XPATCH", "-d", json.dumps(change), "--cacert", server.certificate, *headers)
        url = f"https://127.0.0.1:6443/api/v1/nodes/{path}"
        return json.loads(netns.run("curl", "-s", *request, url).stdout).get("message", "done")

    # The server needs a moment to load a new role and a new policy.
    until(lambda: "only the status of its own node" in patch("other/status"))
    assert patch(f"{NODE}/status") == "done"
    assert patch("other/status", server.token) == "done"
    assert "forbidden" in patch(NODE, change={"spec": {"unschedulable": True}})


def test_a_healthy_node_has_no_problem_and_gets_no_context(machine, netns, vendor):
    machine.add(vendor, 2).set(f"{vendor}:1", hidden=25 * GIB)
    machine.env["STANDIN_ROOM"] = "/dev/shm 64 64"  # as in a pod
    pod = Pod(machine, netns, vendor={"cuda": "nvidia"}.get(vendor, vendor))
    pod.serve_metrics()
    assert pod.condition() == (UNKNOWN, "preflight has not finished a run yet\n")
    pod.check()
    assert pod.condition() == (OK, "1 of 2 devices passed passive checks, 1 not checked\n")
    assert re.findall(r'preflight_problem.*cause="(.+?)"', pod.metrics()) == ["device-occupied"]
    assert CONTEXT[vendor] not in machine.called()
    history = machine.command("history", pod.root / "history/history.db", "--format=json")
    assert json.loads(history.out)["host"]["host"] == NODE


@pytest.mark.parametrize(("uncorrected", "code"), [(0, OK), (1, PROBLEM)])
def test_nothing_changes_while_a_run_is_going(machine, netns, uncorrected, code):
    pod = Pod(machine.nvidia(uncorrected=uncorrected), netns)
    pod.serve_metrics()
    pod.check()
    before, calls = (pod.condition(), pod.metrics()), len(machine.calls())
    assert before[0][0] == code
    machine.set("cuda", on={"cuInit": "wait"})
    pod.start_run()
    until(lambda: "cuInit" in [call.name for call in machine.calls()[calls:]])
    assert (pod.condition(), pod.metrics()) == before


def test_a_new_pod_that_cannot_run_does_not_clear_a_fault(machine, netns):
    Pod(machine.nvidia(uncorrected=1), netns).check()
    pod = Pod(machine, netns, extraArgs=["--expect=many"])
    pod.serve_metrics()
    assert "exit 2" in pod.check()
    assert (pod.condition()[0], faulty_devices(pod.metrics())) == (PROBLEM, ["cuda:0"])


def test_a_fault_that_the_retry_of_a_job_has_cleared_stays_in_the_metrics(machine, netns):
    pod = Pod(machine.nvidia(2), netns)
    pod.serve_metrics()
    pod.check()
    for kernel, code in (("pf_add", 5), ("", 0)):
        machine.set("cuda:1", wrong=kernel)
        assert pod.start_job("1").returncode == code
    pod.check()
    assert re.findall(r'unrepaired\{cause="wrong-result",device="(.+?)"', pod.metrics()) == [
        "cuda:1"
    ]
    machine.command("history", pod.root / "history/history.db", "--clear", "cuda:1")
    pod.check()
    assert "unrepaired" not in pod.metrics()


def test_a_run_without_its_history_does_not_clear_a_fault(machine, netns):
    pod = Pod(machine.nvidia(wrong="pf_add"), netns)
    assert pod.start_job("0").returncode == 5
    pod.check()
    (pod.root / "history/history.db").write_text("damaged")
    assert "exit 0" in pod.check()
    assert pod.condition()[0] == PROBLEM


def test_a_run_without_its_history_does_not_forget_a_missing_device(machine, netns):
    pod = Pod(machine.nvidia(2), netns)
    pod.check()
    machine.set("cuda", count=1)
    assert "exit 4" in pod.check()
    (pod.root / "history/history.db").write_text("damaged")
    restarted = Pod(machine, netns)
    assert "exit 0" in restarted.check()
    assert restarted.condition()[0] == PROBLEM


def test_a_mistake_in_the_values_blames_no_node_and_stays_text(machine, netns):
    text = "$(NODE_NAME) $$ '; \"*"
    pod = Pod(machine.nvidia(), netns, extraArgs=[f"--expect={text}"])
    pod.check()
    assert pod.condition() == (UNKNOWN, "preflight did not run; see the pod's log\n")
    assert "$(NODE_NAME) $$ " in pod.log
    pod.serve_metrics()
    assert pod.metrics() == "preflight_exit_code 2\n"


def test_the_configuration_applies(machine, netns):
    pod = Pod(machine.nvidia(), netns, config="expect = 2\n")
    assert "exit 4: host no-device" in pod.check()
    assert pod.condition()[0] == PROBLEM


@pytest.mark.parametrize(("uncorrected", "code"), [(0, UNKNOWN), (1, PROBLEM)])
def test_an_old_pass_expires_but_an_old_fault_does_not(machine, netns, uncorrected, code):
    pod = Pod(machine.nvidia(uncorrected=uncorrected), netns)
    pod.check()
    latest = pod.root / "results/latest"
    verdict, finished, summary = latest.read_text().split(maxsplit=2)
    latest.write_text(f"{verdict} {int(finished) - 3600} {summary}")
    assert pod.condition()[0] == code


def test_the_container_restarts_once_when_its_driver_stops_working(machine, netns):
    pod = Pod(machine.nvidia(), netns)
    pod.check()
    machine.set("cuda", on={"cuInit": "error 803"})
    pod.check()
    assert (pod.process.wait(60), pod.condition()[0]) == (0, PROBLEM)
    restarted = Pod(machine, netns)
    for _ in range(3):
        assert "exit 4" in restarted.check()
