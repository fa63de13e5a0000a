"""A framework that is missing, or is the wrong build, gets a command that can be copied."""

import os
import shlex
import sys
from dataclasses import replace
from types import SimpleNamespace

import pytest

from preflight.checks.support import framework_failure
from preflight.core.report import error_report
from preflight.formats import table
from preflight.frameworks.script import Failure
from preflight.runner import plan

PYTHON = "/home/someone/environments/a long name for training jobs/bin/python"
WRONG_BUILD = "WrongDeviceError: it was built without CUDA"


def missing(module):
    return f"ModuleNotFoundError: No module named '{module}'"


def diagnose(name, backend, version, message, python=PYTHON):
    failure, options = Failure("attach", message, "", False), plan.make_options({})
    options = replace(options, python=python)
    return framework_failure.diagnose(name, backend, name, failure, {"version": version}, options)


def copied(finding):
    """Return the words that a shell reads from the lines of the table."""
    report = replace(error_report("a", "run", "internal", ""), checks=(finding.result("torch"),))
    lines = table.render(report).partition("run:\n")[2].partition("\n\n")[0]
    return shlex.split(lines.replace("\\\n", "").splitlines()[0])


@pytest.mark.parametrize(
    ("name", "backend", "version", "message", "packages"),
    [
        ("torch", "cuda", "2.13.0+cpu", WRONG_BUILD, "--force-reinstall torch==2.13.0"),
        ("torch", "cuda", "2.14.0a0+git12", WRONG_BUILD, "--force-reinstall torch"),
        ("jax", "cuda", "0.8.0", WRONG_BUILD, "jax[cuda12]"),
        ("torch", "ascend", "2.8.0+cpu", missing("torch_npu"), "torch-npu==2.8.0.*"),
        ("torch", "ascend", None, missing("torch"), "torch torch-npu"),
        ("torch", "cuda", None, missing("torch"), "torch"),
        ("cupy", "cuda", None, missing("cupy"), "cupy-cuda12x[ctk]"),
    ],
)
def test_the_table_has_the_command(name, backend, version, message, packages):
    words = copied(diagnose(name, backend, version, message))
    assert words == [PYTHON, "-m", "pip", "install", *packages.split()]


@pytest.mark.parametrize(("machine", "package"), [("x86_64", "torch==2.9.1"), ("aarch64", "torch")])
def test_an_older_release_is_kept_only_where_it_has_cuda(monkeypatch, machine, package):
    monkeypatch.setattr(os, "uname", lambda: SimpleNamespace(machine=machine))
    assert diagnose("torch", "cuda", "2.9.1+cpu", WRONG_BUILD).fix.split()[-1] == package


def test_no_package_is_guessed_from_the_name_of_another_module():
    assert "pip" not in diagnose("torch", "ascend", "2.8.0", missing("yaml")).fix


def test_the_option_python_is_advised_only_if_it_was_not_given():
    assert "--python" not in diagnose("jax", "cpu", None, missing("jax")).fix
    without = diagnose("jax", "cpu", None, missing("jax"), python=None)
    assert ("--python" in without.fix, copied(without)[0]) == (True, sys.executable)
