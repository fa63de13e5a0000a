"""Never hang, and leave nothing behind."""

import json
import resource
import signal

import pytest

from tests.fakes.machine import GIB
from tests.support import ADD, BRIEF, CONTEXT, RELEASE, SYNC, suspend, until

pytestmark = pytest.mark.thorough


def others_pass(run, bad, verdict):
    expected = {name: verdict if name == bad else "healthy" for name in run.verdicts}
    return len(expected) == 8 and run.verdicts == expected


@pytest.mark.parametrize("fault", ["crash", "exit"])
def test_a_crash_names_its_call_and_spares_the_rest(machine, vendor, fault):
    machine.add(vendor, 8).set(f"{vendor}:5", on={SYNC[vendor]: fault})
    run = machine.run("-d", vendor, "--only", "init,malloc")
    assert (run.code, run.failures) == (4, {(f"{vendor}:5", "init", "crash")})
    assert f"in {SYNC[vendor]}" in run.words
    assert others_pass(run, f"{vendor}:5", "environment")


def test_one_device_that_miscomputes_is_named(machine, vendor):
    machine.add(vendor, 8).set(f"{vendor}:0", wrong=ADD[vendor])
    run = machine.run("-d", vendor, "--only", "init")
    assert run.code == 5
    assert others_pass(run, f"{vendor}:0", "faulty")
    assert machine.get(f"{vendor}:0", "pci") in run.words


def test_a_hang_is_confirmed_in_a_fresh_worker(machine, vendor):
    machine.add(vendor, 8).set(f"{vendor}:2", on={SYNC[vendor]: "hang"})
    run = machine.run("-d", vendor, "--only", "init", short_deadlines=True)
    assert (run.code, run.failures) == (5, {(f"{vendor}:2", "init", "hang")})
    assert others_pass(run, f"{vendor}:2", "faulty")
    assert len({c.pid for c in machine.calls(f"{vendor}:2") if c.name == SYNC[vendor]}) == 2
    assert f"{vendor}:2 {SYNC[vendor]}" in run.err  # the progress line
    assert machine.survivors() == []


def test_one_overrun_is_neither_a_hang_nor_a_pass(machine):
    run = machine.nvidia(on={"cuCtxSynchronize": "hang times 1"}).run(
        "-d", "cuda", short_deadlines=True
    )
    assert (run.code, run.failures) == (1, {("cuda:0", "init", "timeout")})


def test_a_shared_device_is_not_blamed_for_an_overrun(machine, holder):
    machine.nvidia(holders=[holder, GIB], on={"cuCtxSynchronize": "hang"})
    run = machine.run("-d", "cuda", short_deadlines=True)
    assert (run.code, run.failures) == (1, {("cuda:0", "init", "timeout")})


def test_a_worker_that_cannot_be_killed_is_a_hang_at_once(machine):
    machine.nvidia(on={"cuCtxSynchronize": "unkillable"})
    run = machine.run("-d", "cuda", short_deadlines=True)
    assert (run.code, run.failures) == (5, {("cuda:0", "init", "hang")})
    assert "cannot be killed" in run.words
    assert len([call for call in machine.calls() if call.name == "cuCtxSynchronize"]) == 1


def test_a_stuck_driver_does_not_stop_the_other_vendor(machine):
    machine.nvidia(on={"cuInit": "hang"}).ascend()
    run = machine.run(*BRIEF, short_deadlines=True)
    assert (run.code, run.failures) == (1, {("host", "discover-cuda", "timeout")})
    assert run.verdicts == {"ascend:0": "healthy"}


def test_a_crash_while_naming_one_device_spares_the_rest(machine):
    machine.nvidia(8).set("cuda:1", on={"cuDeviceGetName": "crash"})
    run = machine.run("-d", "cuda", "--only", "init")
    assert run.failures == {("cuda:1", "init", "crash")}
    assert others_pass(run, "cuda:1", "environment")


def test_a_failed_release_is_reported(machine, vendor):
    run = machine.add(vendor, on={RELEASE[vendor]: "crash"}).run("-d", vendor, "--only", "init")
    assert (run.code, run.failures) == (4, {(f"{vendor}:0", "release", "crash")})


def test_timeout_bounds_the_run_and_blames_nobody(machine):
    machine.nvidia(2).set("cuda:1", on={CONTEXT["cuda"]: "hang"})
    calls = [f"cuda:0 {RELEASE['cuda']}", f"cuda:1 {CONTEXT['cuda']}"]
    run = machine.run("-d", "cuda", "--only", "init", "--timeout", "4s", timeout_after=calls)
    assert (run.code, run.verdicts) == (1, {"cuda:0": "healthy", "cuda:1": "error"})
    assert "--timeout 4 s expired in cuDevicePrimaryCtxRetain" in run.words


def test_vendor_chatter_reaches_neither_stream(machine):
    machine.nvidia(on={"cuInit": "chatter", "cuCtxSynchronize": "chatter"})
    run = machine.run("-d", "cuda", "--only", "init", "--format", "json")
    assert json.loads(run.out) == run.report
    assert "chatter" not in run.err


def test_a_crash_leaves_no_core_file(machine):
    def allow_cores():
        hard = resource.getrlimit(resource.RLIMIT_CORE)[1]
        resource.setrlimit(resource.RLIMIT_CORE, (hard, hard))

    run = machine.nvidia(on={"cuInit": "crash"}).run("-d", "cuda", preexec_fn=allow_cores)
    assert "SIGSEGV in cuInit" in run.words
    assert list(machine.cwd.iterdir()) == []


def test_a_crash_is_seen_with_sigchld_ignored(machine):
    machine.nvidia(on={"cuCtxSynchronize": "crash"})
    run = machine.run(
        "-d", "cuda", preexec_fn=lambda: signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    )
    assert run.failures == {("cuda:0", "init", "crash")}


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_leaves_no_worker_and_no_green_report(machine, number):
    report = machine.cwd / "report.json"
    arguments = ("-d", "cuda", "--only", "init", "--report", f"json={report}")
    assert machine.nvidia().command(*arguments).code == 0
    (machine.folder / "calls").unlink()
    machine.set("cuda", on={"cuCtxSynchronize": "hang"})

    def hear_interrupts():
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    with machine.start(*arguments, preexec_fn=hear_interrupts) as process:
        until(lambda: "cuCtxSynchronize" in machine.called())
        process.send_signal(number)
        out, err = process.communicate()
    assert process.returncode == -number
    assert "Traceback" not in err
    assert ("interrupted in cuCtxSynchronize" in out) == (number != signal.SIGKILL)
    assert json.loads(report.read_text())["verdict"] == "error"
    until(lambda: not machine.survivors())
    assert list(machine.cwd.iterdir()) == [report]


def test_workers_import_nothing_from_the_working_directory(machine):
    """The caller has that directory on its own import path, as under pytest."""
    (machine.cwd / "numpy.py").write_text("raise SystemExit('shadowed')")
    script = "import os, sys, preflight; sys.path.insert(0, os.getcwd())\n"
    script += "preflight.check('cpu').raise_for_status()"
    run = machine.python(script)
    assert run.code == 0, run


@pytest.mark.parametrize("skipped", [(), ("--skip", "lost-devices")])
def test_a_monitoring_library_that_hangs_as_it_starts_is_waited_for_once(machine, vendor, skipped):
    start = {"cuda": "nvmlInitWithFlags", "ascend": "dcmi_init"}[vendor]
    run = machine.add(vendor, on={start: "hang"}).run(*BRIEF, *skipped, short_deadlines=True)
    assert (run.code, {cause for *_, cause in run.failures}) == (1, {"timeout"})
    assert [call.name for call in machine.calls()].count(start) == 1


def test_after_a_stuck_driver_its_monitoring_library_is_not_tried(machine):
    machine.nvidia(on={"cuInit": "hang"}).run("-d", "cuda", short_deadlines=True)
    assert [name for name in machine.called() if name.startswith("nvml")] == []


def test_a_job_that_is_suspended_as_it_releases_its_context_passes(machine):
    machine.nvidia(on={RELEASE["cuda"]: "wait"})
    with machine.start("-d", "cuda", "--only", "init", short_deadlines=True) as process:
        until(lambda: RELEASE["cuda"] in machine.called())
        suspend(machine.survivors(), 5)
        machine.resume()
        out, _ = process.communicate()
    assert process.returncode == 0, out
