"""The built wheel, in the Pythons and with the versions of its dependencies that users have."""

import contextlib
import json
import os
import tempfile
from pathlib import Path
from typing import NamedTuple

import pytest

from tests.cluster import PYTHON, Hosts
from tests.fakes import machine as machine_module
from tests.fakes.build import VENDOR
from tests.fakes.machine import COMMAND, Machine
from tests.installs import TOOLS, conda_python, run
from tests.netns import Namespaces
from tests.support import need

pytestmark = pytest.mark.matrix

NOBODY = "65534"
DEBIAN = Path("/usr/bin/python3")


class Environment(NamedTuple):
    python: Path
    torch_from: Path  # the Python whose torch it uses
    lowest: bool = False  # the lowest version of each dependency, in place of the newest
    is_root: bool = True


def conda(name, **more):
    return Environment(VENDOR / name / "bin/python", VENDOR / name / "bin/python", **more)


ENVIRONMENTS = [
    pytest.param(
        Environment(VENDOR / "conda/bin/python", PYTHON), id="conda", marks=pytest.mark.engine
    ),
    pytest.param(Environment(DEBIAN, PYTHON), id="debian"),
    pytest.param(Environment(DEBIAN, PYTHON, is_root=False), id="debian-user-read-only-home"),
    pytest.param(conda("python3.9"), id="python3.9-torch2.3.1"),
    pytest.param(conda("python3.9", lowest=True), id="python3.9-lowest-dependencies"),
    pytest.param(conda("python3.10", lowest=True), id="python3.10-lowest-dependencies-torch2.3.0"),
    pytest.param(conda("python3.14"), id="python3.14"),
    pytest.param(conda("python3.15"), id="python3.15-newest-torch"),
]


@pytest.fixture
def netns():
    """Its folder is open to every user, which pytest's own temporary folders are not."""
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        with contextlib.closing(Namespaces(Path(folder))) as made:
            yield made


def site_packages(python):
    return Path(run(python, "-c", "import site; print(site.getsitepackages()[0])").strip())


def install(wheel, environment, venv):
    need(environment.python, environment.torch_from)
    run(TOOLS / "uv", "venv", "--python", environment.python, venv)
    pip = (TOOLS / "uv", "pip", "install", "--python", venv, "--only-binary=:all:")
    wanted = [f"{wheel}[fleet]", "pytest>=7"]
    if environment.lowest:
        # uv takes the lowest version only of the requirements that it is given directly.
        wanted += ["--resolution=lowest-direct", "--extra=fleet", "-r", "pyproject.toml"]
    run(*pip, "--no-binary=clustershell", *wanted, cwd=VENDOR.parent)
    # This folder comes after the environment's own packages, so it adds only torch.
    torch = site_packages(environment.torch_from)
    (site_packages(venv / "bin/python") / "torch.pth").write_text(f"{torch}\n")


def as_a_user(netns, home):
    """Return the words that run a command as a user who is not root, with a read-only home."""
    run("chown", "-R", f"{NOBODY}:{NOBODY}", home.parent)
    run("chown", NOBODY, netns.folder)
    mount = f'mount --bind -o ro {home} {home}; exec "$@"'
    user = ("setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups")
    return ("unshare", "--mount", "sh", "-ec", mount, "sh", *user, "env", f"HOME={home}")


def check_the_gate(machine, preflight, has_writable_home):
    real = preflight("--device", "auto", "--format", "json")
    assert real.code == 0, real
    assert [(each["id"], each["probed"]) for each in json.loads(real.out)["devices"]] == [
        ("cpu:0", True)
    ]
    machine.nvidia(2, sms=4).ascend(2)
    run("chown", "-R", "--reference", machine.folder, machine.folder)  # also the new device nodes
    simulated = preflight("--device", "all")
    if has_writable_home:
        assert "HEALTHY: 4 devices passed (exit 0" in simulated.words, simulated.out
    else:  # the driver and the frameworks keep their compiled kernels there
        assert "HEALTHY: 4 devices passed, 1 warning (exit 0" in simulated.words, simulated.out
        assert "warn host, disk: no-permission the kernel cache folder" in simulated.words
    mistyped = preflight("--levle", "quick")
    assert (mistyped.code, mistyped.err.count("\n")) == (2, 1), mistyped
    assert "--level" in preflight("--help").out


def check_the_framework(preflight):
    done = preflight("-d", "cpu", "--framework", "torch", "--only", "torch", "--format", "json")
    assert done.code == 0, done
    [device] = json.loads(done.out)["devices"]
    [torch] = (each for each in device["checks"] if each["name"] == "torch")
    assert torch["status"] == "pass", torch["summary"]


def check_run(preflight):
    job = ("printenv", "CUDA_VISIBLE_DEVICES")
    done = preflight("run", "-d", "cuda", "--count", "1", "--only", "init", "--", *job)
    assert (done.code, done.out) == (0, "1\n"), done


def check_history(machine, preflight):
    cron = ("-d", "cuda", "--history", "history.db")
    faulty = preflight(*cron, "--only", "init")
    assert faulty.code == 5, faulty
    assert preflight(*cron, "--only", "ecc").code == 5  # the fault is remembered
    shown = preflight("history", "history.db", "--format", "json", "--report", "html=page.html")
    failures = [device["failures"] for device in json.loads(shown.out)["devices"]]
    assert failures == [{"wrong-result": 1}, {}], shown
    assert "wrong-result" in (machine.cwd / "page.html").read_text()
    return faulty.out


def check_explain(machine, preflight, log):
    (machine.cwd / "job.log").write_text(log, encoding="utf-16")
    run("gzip", "--keep", machine.cwd / "job.log")
    for name in ("job.log", "job.log.gz"):
        done = preflight("explain", name, "--format", "json")
        assert json.loads(done.out)["cause"] == "wrong-result", done


def check_pytest(machine, command):
    (machine.cwd / "test_job.py").write_text("def test_a(): pass\n")

    def pytest_on(device):
        return machine.execute(*command, "--preflight", "--preflight-device", device)

    healthy, faulty = pytest_on("cuda:1"), pytest_on("cuda:0")
    assert (healthy.code, "1 passed" in healthy.out) == (0, True), healthy
    assert (faulty.code, "1 passed" in faulty.out) == (75, False), faulty


@pytest.mark.parametrize("environment", ENVIRONMENTS)
def test_every_main_job_works(wheel, netns, libraries, monkeypatch, environment):
    install(wheel, environment, venv := netns.folder / "venv")
    monkeypatch.setattr(machine_module, "COMMAND", str(venv / "bin/preflight"))
    machine = Machine(netns.folder / "machine", libraries)
    machine.env["PATH"] = f"{environment.python.parent}:{os.defpath}"
    # conda's torch compiles against files in its own environment, which is not the new one.
    prefix = environment.torch_from.parents[1]
    machine.env.update(CPATH=f"{prefix}/include", LIBRARY_PATH=f"{prefix}/lib")
    through = () if environment.is_root else as_a_user(netns, machine.folder / "home")

    def preflight(*arguments):
        return machine.command(*arguments, through=through)

    check_the_framework(preflight)
    check_the_gate(machine, preflight, has_writable_home=environment.is_root)
    machine.set("cuda:0", wrong="pf_add")
    check_run(preflight)
    check_explain(machine, preflight, log=check_history(machine, preflight))
    check_pytest(machine, [*through, venv / "bin/pytest"])

    cluster = Hosts(netns, 2, command=[*through, venv / "bin/preflight"]).run()
    warnings = {} if environment.is_root else dict.fromkeys(("h1", "h2"), "no-permission")
    assert (cluster.codes, cluster.named) == ({"h1": 0, "h2": 0}, warnings), cluster
    assert [each["result"] for each in cluster.fleet["all_reduces"]][:1] == ["exact"]


def test_a_torch_that_is_too_old_for_cluster_is_named_on_every_host(netns):
    python = conda_python("torch2.1")
    done = Hosts(netns, 2, command=[COMMAND]).run("--python", python)
    assert done.codes == {"h1": 4, "h2": 4}, done
    assert all("2.3" in done.out[name] + done.err[name] for name in done.codes), done
