"""`preflight compare`, with real commands on simulated devices."""

import os
import signal
import zipfile

import pytest

from tests.fakes.machine import GIB
from tests.support import until

thorough = pytest.mark.thorough
BRIEF = ("--only", "init,free-memory")
ON_1 = '[ "$CUDA_VISIBLE_DEVICES" = 1 ]'
NUMBER = "${PREFLIGHT_RUN_DIR##*.}"


def compare(machine, script, *arguments, count=4, **more):
    if "cuda.count" not in machine.settings:
        machine.nvidia(count)
    env = {"CUDA_VISIBLE_DEVICES": ",".join(map(str, range(count)))}
    return machine.run("compare", *BRIEF, *arguments, "--", "sh", "-c", script, env=env, **more)


@pytest.mark.parametrize(
    ("script", "arguments", "cause", "words"),
    [
        (f"! {ON_1}", (), "job-fails", "8 of 8 runs failed"),
        (
            f"! {ON_1} || [ $((1{NUMBER} * 3 % 5)) -lt 2 ]",
            (),
            "job-fails",
            "runs failed. On 3 peers",
        ),
        pytest.param(
            f"! {ON_1} || sleep 600",
            ("--command-timeout", "3s"),
            "hang",
            "did not end within 3 s",
            marks=thorough,
        ),
        (
            f"date +%N; {ON_1} && echo loss 0.51 || echo loss 0.5",
            ("--match", r"loss \S+"),
            "wrong-result",
            "Match 1 is 'loss 0.51', not 'loss 0.5'",
        ),
        pytest.param(
            f'cd "$PREFLIGHT_RUN_DIR"; date +%N >log; {ON_1}; echo $? >model.bin',
            ("--output", "*.bin"),
            "wrong-result",
            "These files differ: model.bin",
            marks=thorough,
        ),
    ],
    ids=["always fails", "fails 60%", "hangs", "another loss", "another file"],
)
def test_the_device_that_the_outcome_follows_is_named(machine, script, arguments, cause, words):
    machine.preload = False
    run = compare(machine, script, *arguments)
    assert (run.code, run.failures) == (5, {("cuda:1", "compare", cause)}), run
    assert words in run.words
    assert machine.get("cuda:1", "uuid") in run.words
    assert "Replay: preflight compare" in run.words.replace("CUDA_VISIBLE_DEVICES=0,1,2,3 ", "")
    assert (machine.litter(), machine.survivors()) == ([], [])


def test_a_pass_says_how_many_runs_and_what_was_compared(machine):
    run = compare(machine, "echo loss 1", "--match", "loss .", "--repeat", "2")
    assert run.code == 0
    assert "all 8 runs on 4 devices passed and agree; compared: exit codes and matched" in run.words


@pytest.mark.parametrize(
    ("script", "arguments", "count", "cause", "words"),
    [
        (
            "echo 'CUDA error: no kernel image is available for execution on the device'; exit 1",
            (),
            3,
            "command-failed",
            "Its output shows arch-unsupported",
        ),
        (
            "echo loss $$",
            ("--match", "loss .*"),
            3,
            "not-deterministic",
            "use_deterministic_algorithms",
        ),
        (
            f"{ON_1}; echo loss $?",
            ("--match", "loss .*"),
            2,
            "inconclusive",
            "three to locate a different result",
        ),
        ("false", (), 1, "inconclusive", "too few devices"),
        ("echo other", ("--match", "loss"), 2, "inconclusive", "--match found nothing"),
        ("true", ("--output", "*"), 2, "inconclusive", "--output * found nothing"),
        (
            'touch "$PREFLIGHT_RUN_DIR/a"',
            ("--output=a", "--output=b"),
            2,
            "inconclusive",
            "--output b found nothing",
        ),
        ("true", ("--torch",), 2, "inconclusive", "--torch found nothing"),
        ("echo 1", ("--match", "1", "--repeat", "1"), 1, "inconclusive", "Raise --repeat"),
        (f"[ {NUMBER} != 001 ] || ! {ON_1}", (), 3, "inconclusive", "pass --serial"),
        pytest.param(
            f"{ON_1} && sleep 600; sleep 1.1",
            ("--command-timeout=3s", "--repeat=1"),
            2,
            "inconclusive",
            "Raise --command-timeout",
            marks=thorough,
        ),
    ],
    ids=lambda value: str(value)[:20],
)
def test_without_proof_it_says_what_to_do(machine, script, arguments, count, cause, words):
    run = compare(machine, script, *arguments, count=count)
    assert (run.code, run.failures) == (1, {("host", "compare", cause)}), run
    assert words in run.words
    assert "ERROR: no device is blamed" in run.words


@thorough
def test_runs_that_collide_blame_no_device_and_pass_with_serial(machine):
    script = f"mkdir {machine.folder}/port && sleep 0.3 && rmdir {machine.folder}/port"
    assert compare(machine, script, "--serial", "--repeat", "1").code == 0
    waits = (
        f"cd {machine.folder}; touch in.$$; until [ $(ls in.* | wc -l) -ge 4 ]; do sleep 0.05; done"
    )
    run = compare(machine, f"{waits}; [ {NUMBER} != 001 ] || mkdir port", "--repeat", "1")
    assert run.failures == {("host", "compare", "inconclusive")}


@thorough
@pytest.mark.parametrize("when", ["before", "meanwhile", "unknown"])
def test_a_device_that_another_process_may_use_is_not_blamed(machine, holder, when):
    machine.nvidia(4, nvml=when != "unknown" and "nvml")
    arrives = f'echo cuda.1.holders={holder} {GIB} >>"$STANDIN_DIR/settings"'
    if when == "before":
        machine.set("cuda:1", holders=[holder, GIB])
    run = compare(machine, f"! {ON_1} || {{ {arrives if when == 'meanwhile' else ':'}; false; }}")
    assert (run.code, run.failures) == (1, {("host", "compare", "inconclusive")}), run
    assert "cuda:1 is not blamed, since another process may have used it" in run.words


@pytest.mark.parametrize("ending", ["true", pytest.param("false", marks=thorough)])
def test_an_error_that_the_job_causes_in_a_device_is_found(machine, ending):
    breaks = 'echo cuda.1.uncorrected=1 >>"$STANDIN_DIR/settings"'
    run = compare(machine, f"! {ON_1} || {{ {breaks}; {ending}; }}", "--only", "ecc")
    assert (run.code, ("cuda:1", "ecc", "memory-fault") in run.failures) == (5, True)


@thorough
def test_only_devices_of_one_model_are_compared(machine):
    machine.nvidia(4).set("cuda:1", name="NVIDIA L4")
    run = compare(machine, f"{ON_1}; echo $?", "--match", ".")
    assert (run.code, "compared only with itself: cuda:1" in run.words) == (0, True)
    assert compare(machine, f"! {ON_1}").code == 1


@thorough
def test_the_command_is_not_run_unless_every_device_passes(machine):
    run = compare(machine.nvidia(4).set("cuda:2", wrong="pf_add"), "touch ran")
    assert (run.code, run.verdicts["cuda:2"], machine.litter()) == (5, "faulty", [])
    assert "the command was not run" in run.words


@thorough
@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two cores")
def test_on_the_cpu_it_names_the_core(machine):
    good, bad = sorted(os.sched_getaffinity(0))[:2]
    script = f"! grep -qx 'Cpus_allowed_list:.{bad}' /proc/self/status"
    run = compare(machine, script, "-d", "cpu", through=("taskset", "-c", f"{good},{bad}"))
    assert (run.code, run.check("compare", "cpu:0")["subject"]) == (5, f"core {bad}"), run


@thorough
def test_each_runs_output_can_be_kept_and_bundled(machine):
    script = 'echo out; echo err >&2; echo file >"$PREFLIGHT_RUN_DIR/a"'
    compare(machine, script, "--keep", "kept", "--bundle", "b.zip", count=2)
    kept = [
        (machine.cwd / f"kept/cuda-1.003{name}").read_text()
        for name in (".stdout", ".stderr", "/a")
    ]
    assert kept == ["out\n", "err\n", "file\n"]
    assert b"all 6 runs" in zipfile.ZipFile(machine.cwd / "b.zip").read("report.json")
    assert "give a new or an empty folder" in compare(machine, script, "--keep", "kept").err


@thorough
def test_only_a_pass_of_the_same_command_clears_its_fault(machine):
    history, broken = ("--history", machine.folder / "history.db"), machine.folder / "broken"
    script = f"echo secret; ! {ON_1} || ! test -e {broken}"
    broken.touch()
    assert compare(machine, script, *history).report["changes"] == [
        "cuda:1: healthy -> faulty (job-fails)"
    ]
    assert b"secret" not in history[1].read_bytes()
    broken.unlink()
    gate = machine.run(*history)
    assert gate.failures == {("cuda:1", "history", "job-fails")}
    assert "run the same command again with `preflight compare --history`" in gate.words
    assert compare(machine, "true", *history).code == 5
    assert compare(machine, "false", *history).report["changes"] == []
    assert compare(machine, script, *history, "--repeat", "1").code == 5
    assert compare(machine, script, *history, cwd=machine.folder).code == 5
    cleared = compare(machine, script, *history)
    assert (cleared.code, cleared.report["changes"]) == (
        0,
        ["cuda:1: faulty (job-fails) -> healthy"],
    )


@pytest.mark.parametrize("number", [signal.SIGINT, pytest.param(signal.SIGTERM, marks=thorough)])
def test_ctrl_c_leaves_no_process_reservation_or_file(machine, number):
    script = f'touch "$PREFLIGHT_RUN_DIR/a"; (setsid sleep 600 &); touch {machine.folder}/up.$$; sleep 600'
    arguments = ("compare", *BRIEF, "--torch", "--", "sh", "-c", script)
    with machine.nvidia(3).start(*arguments) as process:
        until(lambda: len(list(machine.folder.glob("up.*"))) == 3)
        assert machine.command("run", *BRIEF, "--count", "1", "--", "true").code == 73
        process.send_signal(number)
        out, _ = process.communicate()
    assert (process.returncode, "compare: interrupted" in out) == (-number, True)
    assert (machine.litter(), machine.survivors()) == ([], [])
    assert machine.command("run", *BRIEF, "--", "true").code == 0


@thorough
def test_the_python_function(machine):
    call = f"preflight.compare(['sh', '-c', {f'! {ON_1}'!r}], only='init', repeat=1)"
    program = f"import preflight; print([each.verdict for each in {call}.devices])"
    run = machine.nvidia(2).python(program, CUDA_VISIBLE_DEVICES="0,1")
    assert run.out == "['healthy', 'faulty']\n", run


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("true",), "put the command after --"),
        (("--", "absent"), "there is no such program"),
        (("--match", "(", "--", "true"), "RE2 does not accept it"),
        (("--output", "/etc/*", "--", "true"), "PREFLIGHT_RUN_DIR"),
        (("--repeat", "0", "--", "true"), "from 1 to"),
        (("-d", "opencl", "--", "true"), None),
    ],
)
def test_bad_usage_gets_one_line(machine, arguments, words):
    run = machine.command("compare", *arguments)
    assert (run.code, run.err.count("\n")) == (2, 1)
    assert (words or "--device") in run.err


@thorough
def test_run_remembers_how_jobs_ended_and_chooses_an_unlucky_device_last(machine):
    history = ("--history", machine.folder / "history.db")
    job = ("sh", "-c", 'echo "$CUDA_VISIBLE_DEVICES"; [ "$CUDA_VISIBLE_DEVICES" != 0 ]', "secret")

    def run(*choice):
        flags = ("-q", "--strict", *BRIEF, *history, *choice)
        return machine.command("run", *flags, "--", *job, env={"CUDA_VISIBLE_DEVICES": "0,1"})

    machine.nvidia(2)
    assert run("--count", "1").out == "0\n"
    for _ in range(7):
        assert (run("-d", "cuda:0").code, run("-d", "cuda:1").code) == (1, 0)
    assert run("--count", "1").out == "1\n"
    shown = machine.command("history", history[1]).words
    assert "cuda:0 8 of 8 (100%) cuda:1 0 of 8 (0%)" in shown
    assert (
        "cuda:0: One command (sh) failed 8 of 8 times on it, and 0 of 8 times on its peers" in shown
    )
    assert machine.run(*history, "--strict").code == 0
    assert b"secret" not in history[1].read_bytes()
    machine.command("history", history[1], "--clear", "cuda:0")
    assert run("--count", "1").out == "0\n"
