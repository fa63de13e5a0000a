"""One row in the table of vendors is all that the frameworks need for a new back end."""

import contextlib

import pytest

from preflight.backends.base.types import Identity
from preflight.checks.compute import framework
from preflight.core.vendors import BACKENDS, Framework, Vendor
from preflight.frameworks import collectives, install
from preflight.frameworks.collectives import Placement, Ranks
from preflight.process.run_context import RunContext
from preflight.runner import plan
from tests.fakes.build import HERE

ROW = Vendor(
    frameworks={
        "torch": Framework("cuda", build="hip"),
        "jax": Framework("rocm", packages=("jax[rocm]",)),
    },
    collectives=BACKENDS["cuda"].collectives._replace(name="RCCL", nbytes=1 << 16),
)


@pytest.fixture(autouse=True)
def new_vendor(monkeypatch, tmp_path):
    monkeypatch.setitem(BACKENDS, "new", ROW)
    monkeypatch.setitem(collectives.LIBRARIES, "new", ROW.collectives)
    monkeypatch.setenv("PYTHONPATH", str(HERE / "frameworks"))
    monkeypatch.setenv("STANDIN_DIR", str(tmp_path))
    monkeypatch.setenv("TORCH_FAULT", "hip build")


def probe():
    return framework.run("torch", "new", Identity("GPU"), plan.make_options({}))


def test_the_probe_accepts_the_vendors_build():
    assert probe().status == "pass"


def test_the_probe_refuses_another_vendors_build(monkeypatch):
    monkeypatch.setenv("TORCH_FAULT", "")
    assert probe().summary == "torch 2.13.0 was built without HIP"


def test_a_rank_joins_through_the_vendors_library(tmp_path):
    with contextlib.closing(Ranks("new", {"first": 0}, None, RunContext())) as team:
        outcome = team.all_reduce(Placement("test", 0, 1, seed=7), 30)
    assert outcome.failure is None
    assert (tmp_path / "torch-joined").read_text().split()[0] == "nccl"


def test_the_fix_names_the_vendors_package():
    fix = install.for_wrong_build("jax", "new", None, "python")
    assert "JAX_PLATFORMS allows rocm" in fix
    assert fix.endswith("pip install 'jax[rocm]'")
