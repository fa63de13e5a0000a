"""Inside a training job: `--device local`, and the job's own processes."""

import json
import os
import shutil
import site
import subprocess

import pytest

from tests.fakes.build import ROOT, VENDOR
from tests.fakes.machine import GIB
from tests.support import CONTEXT, need

BRIEF = ("--only", "init,free-memory")


@pytest.mark.parametrize(
    ("env", "expected"),
    [
        ({}, "cuda:0"),
        ({"LOCAL_RANK": "2", "SLURM_LOCALID": "0"}, "cuda:2"),
        ({"OMPI_COMM_WORLD_LOCAL_RANK": "1", "SLURM_LOCALID": "0", "LOCAL_RANK": "-1"}, "cuda:1"),
        ({"SLURM_LOCALID": "2", "CUDA_VISIBLE_DEVICES": "1"}, "cuda:0"),
        ({"MPI_LOCALRANKID": "3"}, 4),
        ({"LOCAL_RANK": "one"}, 2),
    ],
)
def test_local_is_the_ranks_own_device(machine, env, expected):
    run = machine.nvidia(3).run("-d", "local", *BRIEF, env=env)
    assert (run.code or " ".join(run.verdicts)) == expected
    assert sum(call.name == CONTEXT["cuda"] for call in machine.calls()) == (run.code == 0)


def test_the_callers_own_memory_does_not_count(machine, vendor):
    script = f"""
import os, preflight
with open(os.environ["STANDIN_DIR"] + "/settings", "a") as settings:
    print("{vendor}.holders=%d {25 * GIB}" % os.getpid(), file=settings)
print(preflight.check(only="init,free-memory", strict=True, on_busy="skip").devices[0])
"""
    run = machine.add(vendor, total=32 * GIB).python(script)
    assert "verdict='healthy', probed=True" in run.out
    assert "this job holds 25 GiB" in run.out


@pytest.mark.parametrize(
    ("theirs", "code"),
    [({"LOCAL_RANK": "3"}, 0), ({"LOCAL_RANK": "3", "MASTER_PORT": "2"}, 3), ({}, 3)],
)
def test_only_a_rank_of_the_same_launch_is_no_stranger(machine, theirs, code):
    with subprocess.Popen(["sleep", "600"], env={"MASTER_PORT": "1", **theirs}) as sibling:
        machine.nvidia(holders=[sibling.pid, 70 * GIB])
        run = machine.run(*BRIEF, "--strict", env={"LOCAL_RANK": "0", "MASTER_PORT": "1"})
        sibling.kill()
    assert (run.code, "Stop pid" in run.words) == (code, bool(code))


def test_in_a_container_it_does_not_guess_whose_memory_it_is(machine):
    script = """
import os, preflight
node = open("/dev/nvidia0")
os.makedirs(folder := f"{os.environ['STANDIN_DIR']}/root/proc/{os.getpid()}/fd")
os.symlink("/dev/nvidia0", f"{folder}/{node.fileno()}")
print(*str(preflight.check(only="free-memory")).split())
"""
    run = machine.nvidia(holders=[2**22 + 1, 70 * GIB]).in_container().python(script)
    assert "BUSY" in run.out
    assert "may belong to this job" in run.out


RANK = f"""
import json, os, sys
sys.path += json.loads(os.environ["OUR_PATH"])
import preflight
import torch.distributed as dist

rank = int(os.environ["LOCAL_RANK"])
dist.init_process_group("gloo")
if rank == 3:  # it is early, and has filled its own card and put a context on the first
    with open(os.environ["STANDIN_DIR"] + "/settings", "a") as settings:
        print(f"cuda.3.holders={{os.getpid()}} {70 * GIB}", file=settings)
        print(f"cuda.0.holders={{os.getpid()}} {50 * GIB}", file=settings)
dist.barrier()
report = preflight.check(device="local", strict=True, skip="fused-reduce")
with open(f"rank{{rank}}.json", "w") as file:
    json.dump(report.to_dict(), file)
dist.barrier()
"""


@pytest.mark.integration
def test_under_a_real_torchrun_each_rank_checks_only_its_own_device(machine):
    need(python := VENDOR / "frameworks/bin/python", "unshare", "ip")
    (machine.cwd / "train.py").write_text(RANK)
    launch = (
        f"{python} -m torch.distributed.run --nproc-per-node 4 --master-addr 127.0.0.1 train.py"
    )
    env = {"OUR_PATH": json.dumps([str(ROOT), *site.getsitepackages()]), "GLOO_SOCKET_IFNAME": "lo"}
    done = subprocess.run(
        ["unshare", "--net", "sh", "-c", f"{shutil.which('ip')} link set lo up && exec {launch}"],
        env=machine.nvidia(4).environment(**env),
        cwd=machine.cwd,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stderr
    for rank in range(4):
        report = json.loads((machine.cwd / f"rank{rank}.json").read_text())
        assert [(d["id"], d["verdict"]) for d in report["devices"]] == [(f"cuda:{rank}", "healthy")]
    contexts = sorted(call.card for call in machine.calls() if call.name == CONTEXT["cuda"])
    assert contexts == [f"cuda:{rank}" for rank in range(4)]


def test_a_parent_process_is_no_stranger(machine):
    assert machine.nvidia(holders=[os.getpid(), 70 * GIB]).run(*BRIEF, "--strict").code == 0
