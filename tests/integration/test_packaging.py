"""Installs into fresh environments outside the checkout. Run with `-m packaging`."""

import glob
import os
import shutil
import subprocess
import sys

import pytest

from tests.fakes import machine as machine_module
from tests.fakes.build import ROOT
from tests.support import CORE

pytestmark = pytest.mark.packaging


def run(*command, **more):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **more)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def interpreter(version):
    places = (
        f"~/.pyenv/versions/{version}.*/bin/python",
        f"{ROOT}/.vendor/python{version}/bin/python",
    )
    found = [path for place in places for path in glob.glob(os.path.expanduser(place))]
    return (
        next(iter(found), None)
        or shutil.which(f"python{version}")
        or pytest.skip(f"needs Python {version}")
    )


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree as a fresh git repository."""
    folder = tmp_path_factory.mktemp("repository")
    for name in run("git", "ls-files", "-co", "--exclude-standard", cwd=ROOT).splitlines():
        if os.path.lexists(ROOT / name):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name, follow_symlinks=False)
    git = ("git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@example.invalid")
    for step in (["init"], ["add", "-A"], ["commit", "-m", "test"]):
        run(*git, *step)
    return folder


@pytest.fixture(scope="module")
def wheel(repository, tmp_path_factory):
    """Built from the sdist, so that both are tested."""
    dist = tmp_path_factory.mktemp("dist")
    run(sys.executable, "-m", "build", "--outdir", dist, repository)
    return next(dist.glob("*.whl"))


def install(python, requirement, folder, monkeypatch, **env):
    run(python, "-m", "venv", folder)
    run(folder / "bin/pip", "install", "--no-cache-dir", requirement, env={**os.environ, **env})
    monkeypatch.setattr(machine_module, "COMMAND", str(folder / "bin/preflight"))


@pytest.mark.parametrize("source", ["wheel", "git"])
@pytest.mark.parametrize("version", ["3.9", "3.13"])
def test_a_fresh_install_works(request, bare, monkeypatch, version, source):
    fixture = request.getfixturevalue
    requirement = fixture("wheel") if source == "wheel" else f"git+file://{fixture('repository')}"
    install(interpreter(version), requirement, bare.folder / "venv", monkeypatch)
    cpu = bare.run("--device", "cpu")
    assert (cpu.code, {cpu.check(name, "cpu:0")["status"] for name in CORE}) == (0, {"pass"})
    nothing = bare.run("--device", "all")
    assert nothing.code == 4
    assert all(
        words in nothing.words for words in ("libcuda.so.1", "libascendcl.so", "--device cpu")
    )
    assert bare.command("--nonsense").err.count("\n") == 1
    assert bare.nvidia().ascend().run("--strict").verdicts == {
        "cuda:0": "healthy",
        "ascend:0": "healthy",
    }
    (bare.cwd / "log").write_text("No CUDA GPUs are available")
    for line in (  # each needs a file or a dependency of its own
        "list",
        "--level standard --memory 8M --skip fused-reduce --report json=r --format junit",
        "fleet r --format html",
        "explain log",
        "pick 1 --only init",
        "selftest -d cpu",
        "-d opencl --only init",
    ):
        done = bare.set("cuda", sms=4).opencl().command(*line.split())
        assert done.code == 0, done


def test_without_a_compiler_only_the_cpu_is_missing(repository, machine, monkeypatch):
    requirement = f"git+file://{repository}"
    install(sys.executable, requirement, machine.folder / "venv", monkeypatch, CC="/no/compiler")
    cpu = machine.run("--device", "cpu")
    assert (cpu.code, cpu.failures) == (4, {("host", "discover-cpu", "library-missing")})
    assert "C compiler" in cpu.words
    assert machine.nvidia().run("--device", "cuda").code == 0
