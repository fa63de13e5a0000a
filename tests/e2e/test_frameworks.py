"""`--framework`: planted faults through a stand-in torch, and the real CPU builds."""

import os
import sys

import pytest

from tests.fakes.build import HERE, VENDOR
from tests.support import need, until

pytestmark = pytest.mark.thorough

REAL = VENDOR / "frameworks"


def with_torch(machine, vendor="cuda", fault="", env=None, **more):
    env = {"PYTHONPATH": str(HERE / "frameworks"), "TORCH_FAULT": fault, **(env or {})}
    return machine.run("-d", vendor, "--framework", "torch", "--only", "torch", env=env, **more)


@pytest.mark.parametrize(
    ("vendor", "variable"),
    [("cuda", "CUDA_VISIBLE_DEVICES"), ("ascend", "ASCEND_RT_VISIBLE_DEVICES")],
)
def test_each_device_is_the_frameworks_only_one(machine, vendor, variable):
    run = with_torch(machine.add(vendor, 4), vendor, env={variable: "1,3"})
    assert (run.code, [device["probed"] for device in run.report["devices"]]) == (0, [True] * 2)
    assert sorted((machine.folder / "torch-saw").read_text().split()) == ["1", "3"]


@pytest.mark.parametrize(
    ("fault", "code", "cause", "words"),
    [
        ("cpu build", 4, "framework-failed", "built without CUDA"),
        ("cpu build", 4, "framework-failed", "torch==2.13.0"),
        ("old driver", 4, "driver-mismatch", "too old"),
        ("no kernels", 4, "arch-unsupported", "no kernel image"),
        ("full", 3, "out-of-memory", "failed at `allocate`"),
        ("illegal", 4, "framework-failed", "illegal memory access"),
        ("crash", 4, "crash", "SIGSEGV"),
        ("wide", 1, "wrong-result", "its normal generator"),
        ("fusion", 1, "wrong-result", "5 of 5 runs fused, and 0 unfused"),
    ],
)
def test_a_frameworks_failure_is_diagnosed(machine, fault, code, cause, words):
    run = with_torch(machine.nvidia(), fault=fault)
    assert (run.code, run.failures) == (code, {("cuda:0", "torch", cause)})
    assert words in run.words


def test_a_device_that_alone_miscomputes_is_faulty(machine):
    run = with_torch(machine.nvidia(2), fault="fusion on 1")
    assert run.verdicts == {"cuda:0": "healthy", "cuda:1": "faulty"}


def test_a_missing_compiler_only_warns(machine):
    run = with_torch(machine.nvidia(), fault="no compiler")
    assert (run.code, run.warnings) == (0, {("cuda:0", "torch", "framework-failed")})


def test_a_framework_that_hangs_is_ended(machine):
    run = with_torch(machine.nvidia(), fault="hang", short_deadlines=True)
    assert (run.code, run.failures) == (1, {("cuda:0", "torch", "timeout")})
    until(lambda: not machine.survivors())


def with_wrapper(machine, body, fault="", **more):
    python = machine.folder / "python"
    python.write_text(body)
    python.chmod(0o755)
    env = {"PYTHONPATH": str(HERE / "frameworks"), "TORCH_FAULT": fault}
    arguments = ("--framework", "torch", "--only", "torch", "--python", python)
    return machine.nvidia().run(*arguments, env=env, **more)


@pytest.mark.parametrize(("fault", "code"), [("", 0), ("hang", 1)])
def test_the_interpreter_may_be_a_child_of_a_wrapper(machine, fault, code):
    body = f'#!/bin/sh\n{sys.executable} "$@"\nexit $?\n'
    assert with_wrapper(machine, body, fault, short_deadlines=True).code == code
    until(lambda: not machine.survivors())


@pytest.mark.parametrize(
    ("body", "cause", "words"),
    [
        ("#!/absent/sh\n", "library-missing", "cannot be run"),
        ("#!/bin/sh\nexit 0\n", "crash", "failed at `start`"),
    ],
)
def test_an_interpreter_that_does_not_run_the_probe(machine, body, cause, words):
    run = with_wrapper(machine, body)
    assert run.failures == {("cuda:0", "torch", cause)}
    assert words in run.words


@pytest.mark.parametrize(
    ("device", "cause"), [("cuda", "library-missing"), ("cpu", "check-unavailable")]
)
def test_a_framework_that_was_named_has_to_run(machine, device, cause):
    run = machine.nvidia().run("-d", device, "--framework", "cupy", "--only", "init,cupy")
    assert (run.code, run.failures) == (4, {(f"{device}:0", "cupy", cause)})


def real(machine, name, device, python=REAL):
    need(REAL)
    arguments = ("-d", device, "--framework", name, "--python", python, "--only", name)
    return machine.run(*arguments, env={"PATH": os.environ["PATH"]})


@pytest.mark.integration
@pytest.mark.parametrize("name", ["torch", "jax"])
def test_the_real_cpu_builds_pass(machine, name):
    run = real(machine, name, "cpu")
    assert (run.code, run.check(name, "cpu:0")["status"]) == (0, "pass"), run


@pytest.mark.integration
@pytest.mark.parametrize(
    ("name", "cause", "words"),
    [
        ("jax", "framework-failed", "fallen back to the CPU"),
        ("torch", "framework-failed", "built without CUDA"),
        ("cupy", "driver-mismatch", "cudaErrorInsufficientDriver"),
    ],
)
def test_a_real_framework_that_cannot_reach_the_gpu(bare, name, cause, words):
    python = bare.folder / "python"  # for which there is no driver
    python.write_text(f'#!/bin/sh\nunset LD_LIBRARY_PATH\nexec {REAL}/bin/python "$@"\n')
    python.chmod(0o755)
    run = real(bare.nvidia(), name, "cuda", python)
    assert (run.code, run.failures) == (4, {("cuda:0", name, cause)}), run
    assert words in run.words
