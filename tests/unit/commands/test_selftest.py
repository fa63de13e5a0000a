"""How the self-test scores a fault."""

from preflight.commands import selftest
from preflight.core.finding import failed, passed
from preflight.core.selftest import FAULTS
from preflight.runner import plan
from tests.fakes.pool import FakePool


def test_a_fault_is_caught_only_with_its_cause_and_its_place():
    fault, found = FAULTS["buffer_bit"], failed("memory-fault", "")
    assert selftest.judge(fault, found.with_metrics(located=True)) == "caught"
    assert selftest.judge(fault, found.with_metrics(located=False)) == "missed"
    assert selftest.judge(fault, failed("hang", "").with_metrics(located=True)) == "missed"
    assert selftest.judge(fault, passed("")) == "missed"


def test_a_fault_that_there_was_no_time_for_is_not_a_miss(monkeypatch):
    def run_out():
        pool.context.interrupted = True
        return failed("timeout", "")

    pool = FakePool({"buffer_bit": failed("memory-fault", "").with_metrics(located=True)})
    pool.script["memory_test_bit"] = run_out
    monkeypatch.setattr(selftest, "WorkerPool", lambda *_: pool)
    result = selftest.run(plan.make_options(selftest.FIXED_OPTIONS), None, pool.context)
    assert [trial.result for trial in result.trials] == ["caught"] + ["unfinished"] * 10
    assert result.exit_code == 1
