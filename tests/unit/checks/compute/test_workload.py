"""How the hashes of the check `workload` are judged."""

import pytest

from preflight.backends.base.types import Identity
from preflight.checks.compute import workload
from preflight.frameworks.script import Failure
from preflight.runner import plan
from tests.fakes.pool import FakePool, checks_of

REFUSED = "RuntimeError: index_add does not have a deterministic implementation"


@pytest.fixture
def report(monkeypatch):
    def finding(hashes, failure=None):
        """`hashes` has that of the second operator, in each repeat."""
        runs = [[["mm", 1], ["gelu", each], ["sum", each]] for each in hashes]
        answers = {"import": "2.13", "software": [], **({"float32": runs} if runs else {})}
        monkeypatch.setattr(workload, "run_probe", lambda *_: (answers, failure))
        return workload.run("workload", "cuda", Identity("H100"), plan.make_options({}))

    def report(*devices, failure=None):
        script = {(n, "workload"): finding(each, failure) for n, each in enumerate(devices)}
        return FakePool(script, cuda=len(devices)).run(level="standard", framework="torch")

    return report


@pytest.mark.parametrize(
    ("devices", "statuses"),
    [
        (["aaa"], "pass"),
        (["aba"], "error"),
        (["abc"], "skip"),
        (["abc", "def"], "skip skip"),
        (["aaa", "aba"], "pass fail"),
        (["aaa", "abc"], "pass fail"),
        (["aaa", "bbb"], "error error"),
        (["aaa", "bbb", "aaa"], "pass fail pass"),
    ],
)
def test_a_difference_blames_a_device_only_if_its_peers_agree(report, devices, statuses):
    checks = [checks_of(device)["workload"] for device in report(*devices).devices]
    assert [check.status for check in checks] == statuses.split()
    assert all("operator 2 of" in check.summary for check in checks if check.status != "pass")
    assert all(check.cause == "wrong-result" for check in checks if check.status == "fail")


@pytest.mark.parametrize(
    ("hashes", "step", "message", "status", "words"),
    [
        ("", "float32", REFUSED, "skip", "cannot be made deterministic"),
        ("", "float32", "NotImplementedError: aten::gather", "warn", "aten::gather"),
        ("aaa", "bfloat16", "RuntimeError: no BFloat16", "pass", "bfloat16 was skipped"),
    ],
)
def test_a_torch_that_cannot_run_it_blames_no_device(report, hashes, step, message, status, words):
    found = report(hashes, failure=Failure(step, message, "", False))
    assert (found.ok, checks_of(found.devices[0])["workload"].status) == (True, status)
    assert words in " ".join(str(found).split())
