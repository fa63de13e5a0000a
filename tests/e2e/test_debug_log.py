"""`--debug` and `--log-file`: the trace alone has to explain a failure."""

import re

from tests.support import CONTEXT

INIT = ("--only", "init,ecc")


def test_the_trace_has_the_library_each_call_and_the_failure(machine, vendor):
    machine.add(vendor, on={CONTEXT[vendor]: "error 999"})
    env = {"API_TOKEN": "secret", "CUDA_VISIBLE_DEVICES": "0"}
    run = machine.command("-d", vendor, *INIT, "--debug", "--log-file", "trace", env=env)
    trace = (machine.cwd / "trace").read_text()
    assert sorted(trace.splitlines()) == sorted(run.err.splitlines())
    assert re.search(r"trying /\S+/lib(cuda|ascendcl).so\S*, from LD_LIBRARY_PATH", trace)
    assert re.search(r"DeviceGetCount\(&1\) = 0|GetDeviceCount\(&1\) = 0", trace)
    for pattern in (r" starts, deadline 90 s", r"\(.*\) = 999", r" took [\d.]+ s"):
        assert re.search(CONTEXT[vendor] + pattern, trace)
    assert "init-failed" in trace
    assert "CUDA_VISIBLE_DEVICES" in trace
    assert "secret" not in trace
    for name in machine.called() - {"nvmlInitWithFlags"}:
        assert re.sub(r"_v\d$", "", name) in trace


def test_the_trace_names_a_crash_and_keeps_outside_text_as_text(machine):
    machine.nvidia(name="a\n::error::x ##[b]", on={"cuInit": "chatter", "cuMemAlloc_v2": "crash"})
    trace = machine.command(*INIT, env={"PREFLIGHT_DEBUG": "1"}).err
    assert re.search(r"the worker was lost.*cuMemAlloc_v2.*-11", trace)
    assert "chatter" in trace
    assert not re.search(r"(?m)^::|##\[", trace)


def test_a_log_file_that_cannot_be_opened_is_bad_usage(machine):
    run = machine.command("-d", "cpu", "--log-file", "absent/trace")
    assert run.code == 2
    assert (
        run.err == "preflight: --log-file: cannot write absent/trace: No such file or directory\n"
    )
