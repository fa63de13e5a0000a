"""What `cluster` refuses before it opens a port. The runs themselves are integration tests."""

import json

import pytest

from tests.fakes.build import HERE

ALONE = ("cluster", "-d", "cpu", "--nnodes", 1)


def test_with_no_torch_it_says_so_in_one_line(machine):
    run = machine.run(*ALONE)
    [line] = run.err.splitlines()
    assert (run.code, run.out, run.report["verdict"]) == (4, "", "environment")
    assert "cluster needs PyTorch" in line
    assert "--python" in line
    assert line.endswith(" -m pip install torch")


def test_with_no_torch_a_program_still_gets_its_json(machine):
    run = machine.command(*ALONE, "--format", "json")
    [diagnosis] = json.loads(run.out)["diagnoses"]
    assert (run.code, diagnosis["cause"]) == (4, "library-missing")


@pytest.mark.parametrize("rank", [0, 1])
def test_with_an_old_torch_every_host_names_the_oldest_that_works(machine, rank):
    place = ("--nnodes", 2, "--node-rank", rank, "--rendezvous", "127.0.0.1", "--join-timeout=1s")
    env = {"PYTHONPATH": str(HERE / "frameworks"), "TORCH_FAULT": "old"}
    run = machine.command("cluster", "-d", "cpu", *place, env=env)
    [line] = run.err.splitlines()
    assert (run.code, run.out) == (4, "")
    assert "cluster needs PyTorch 2.3 or newer: torch 2.2.2 is too old" in line


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("cluster",), "start it with srun"),
        ((*ALONE, "--level", "passive"), "use `fleet`"),
        ((*ALONE, "--skip", "all-reduce"), "use `fleet`"),
        ((*ALONE, "--only", "workdir"), "name init too"),
        (("fleet", "--nodes", "a,b", "--min-bandwidth", "100"), "applies only to --all-reduce"),
        (("fleet", "--nodes", "a,b", "--all-reduce", "--rendezvous", "a b"), "HOST:PORT"),
    ],
)
def test_bad_usage_gets_one_line(machine, arguments, words):
    run = machine.command(*arguments)
    [line] = run.err.splitlines()
    assert (run.code, words in line) == (2, True), line
