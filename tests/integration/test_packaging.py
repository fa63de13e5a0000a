"""Installs into fresh environments outside the checkout. Run with `-m packaging`."""

import json
import os
import re
import shutil
import subprocess
import sys
import zipapp

import pytest

from tests.fakes import machine as machine_module
from tests.fakes.build import ROOT
from tests.installs import TOOLS, WITH_TOOLS, conda_python, run
from tests.manual.pages import blocks
from tests.support import CORE

pytestmark = pytest.mark.packaging

HEALTHY = "HEALTHY: 1 device passed"
AUTO = ("--device", "auto")


def install(python, requirement, folder, monkeypatch, **env):
    run(python, "-m", "venv", folder)
    run(folder / "bin/pip", "install", "--no-cache-dir", requirement, env={**os.environ, **env})
    monkeypatch.setattr(machine_module, "COMMAND", str(folder / "bin/preflight"))


@pytest.mark.parametrize("source", ["wheel", "git"])
@pytest.mark.parametrize("version", ["3.9", "3.15"])
def test_a_fresh_install_works(request, bare, monkeypatch, version, source):
    fixture = request.getfixturevalue
    requirement = fixture("wheel") if source == "wheel" else f"git+file://{fixture('repository')}"
    install(conda_python(f"python{version}"), requirement, bare.folder / "venv", monkeypatch)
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
        "completion bash",
        "cluster --help",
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


@pytest.mark.parametrize("extra", ["cupy12", "cupy13"])
def test_the_cupy_extras_need_no_toolkit(wheel, tmp_path, extra):
    venv = tmp_path / "venv"
    run(TOOLS / "uv", "venv", "--python", sys.executable, venv)
    run(TOOLS / "uv", "pip", "install", "--python", venv, f"{wheel}[{extra}]")
    load = "import cupy; cupy.cuda.nvrtc.getVersion(); cupy.cuda.curand"
    mapped = run(venv / "bin/python", "-c", f"{load}; print(open('/proc/self/maps').read())")
    ours = re.findall(rf"{re.escape(str(venv))}/\S+/lib(nvrtc|curand)\.so", mapped)
    assert set(ours) == {"nvrtc", "curand"}


def test_the_oldest_build_tools_make_a_working_wheel(repository, machine, monkeypatch):
    venv, python = machine.folder / "venv", conda_python("python3.9")
    source = shutil.copytree(repository, machine.folder / "source", symlinks=True)
    tools = json.loads(re.search(r"requires = (.*)", (source / "pyproject.toml").read_text())[1])
    install = (TOOLS / "uv", "pip", "install", "--python", venv)
    run(TOOLS / "uv", "venv", "--python", python, venv)
    run(*install, "--resolution=lowest-direct", "--only-binary=:all:", *tools)
    run(*install, "--no-build-isolation", source)
    monkeypatch.setattr(machine_module, "COMMAND", str(venv / "bin/preflight"))
    assert machine.run("--device", "cpu").code == 0


def test_the_readmes_first_command_works_in_a_clone(repository, tmp_path):
    run("git", "clone", repository, tmp_path)
    [command] = (line for line in blocks("README.md")[0].splitlines() if "--device auto" in line)
    assert blocks("README.zh-CN.md")[0].strip() == command
    assert HEALTHY in run("sh", "-ec", command, cwd=tmp_path)


@pytest.mark.parametrize("source", ["wheel", "git"])
@pytest.mark.parametrize("tool", ["uvx --from", "pipx run --spec"])
def test_it_runs_with_nothing_installed(repository, wheel, tmp_path, tool, source):
    homes = {name: str(tmp_path / name) for name in ("UV_CACHE_DIR", "UV_TOOL_DIR", "PIPX_HOME")}
    env = {**WITH_TOOLS, **homes, "UV_PYTHON": sys.executable}
    requirement = wheel if source == "wheel" else f"git+file://{repository}"
    assert HEALTHY in run(*tool.split(), requirement, "preflight", *AUTO, env=env, cwd=tmp_path)


def test_a_folder_of_wheels_needs_no_network(wheel, netns):
    wheels, venv = netns.folder / "wheels", netns.folder / "venv"
    run(sys.executable, "-m", "pip", "wheel", "--wheel-dir", wheels, wheel)
    run(sys.executable, "-m", "venv", venv)
    netns.run(venv / "bin/pip", "install", "--no-index", "--find-links", wheels, "device-preflight")
    assert HEALTHY in netns.run(venv / "bin/preflight", *AUTO).stdout


def test_one_file_needs_only_a_python(wheel, netns, machine, monkeypatch):
    file, venv = netns.folder / "preflight.pex", netns.folder / "venv"
    run(ROOT / "scripts/build_pex.sh", wheel, file, env=WITH_TOOLS)
    run(sys.executable, "-m", "venv", "--without-pip", venv)
    netns.env["PATH"] = machine.env["PATH"] = f"{venv}/bin:{netns.env['PATH']}"
    assert HEALTHY in netns.run(file, *AUTO).stdout
    monkeypatch.setattr(machine_module, "COMMAND", str(file))
    job = ("run", "--only", "init", "--", "printenv", "PYTHONPATH")
    done = machine.nvidia().command(*job, env={"PYTHONPATH": "/of/the/job"})
    assert (done.code, done.out) == (0, "/of/the/job\n"), done


def test_a_plain_zipapp_says_what_to_use(wheel, tmp_path):
    shutil.unpack_archive(wheel, tmp_path / "app", "zip")
    zipapp.create_archive(tmp_path / "app", main="preflight.cli.main:main")
    done = subprocess.run([sys.executable, "-S", tmp_path / "app.pyz"], capture_output=True)
    [line] = done.stderr.splitlines()
    assert (done.returncode, b"build it with pex" in line) == (2, True)


@pytest.mark.parametrize(
    ("arguments", "code", "verdict"),
    [("-d cpu --path 'a b;$(c)'", 0, "healthy"), ("-d cpu --expect 2", 4, "environment")],
)
def test_the_action_leaves_the_jobs_environment_alone(
    repository, wheel, tmp_path, arguments, code, verdict
):
    (tmp_path / "a b;$(c)").mkdir()
    run(sys.executable, "-m", "venv", "--without-pip", job := tmp_path / "job")
    before = sorted(job.rglob("*"))
    env = {
        **os.environ,
        "GATE_ARGUMENTS": arguments,
        "GATE_WHEEL": str(wheel) if code else "",
        "GATE_EXTRAS": "fleet",
        "GATE_PYTHON": str(job / "bin/python"),
        "GITHUB_ACTION_PATH": str(shutil.copytree(repository, tmp_path / "action", symlinks=True)),
        "GITHUB_OUTPUT": str(tmp_path / "outputs"),
        "RUNNER_TEMP": str(tmp_path),
        "PIP_TARGET": str(job),
    }
    line = re.search(r"run: (exec .*)", (ROOT / "action.yml").read_text())[1]
    done = subprocess.run(["bash", "-ec", line], env=env, cwd=tmp_path, capture_output=True)
    outputs = dict(each.split("=", 1) for each in (tmp_path / "outputs").read_text().splitlines())
    assert (done.returncode, outputs["verdict"]) == (code, verdict), done
    with open(outputs["report"]) as report:
        assert json.load(report)["exit_code"] == code
    assert (b"::error" in done.stdout) == bool(code)
    assert sorted(job.rglob("*")) == before
