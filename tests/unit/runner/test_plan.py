"""Which checks a run includes, and that each of them gets a result."""

import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from preflight.core import options
from preflight.core.errors import UsageError
from preflight.runner import plan


@given(
    st.sampled_from(["device", "level", "expect", "min_free", "wait", "timeout", "only", "seed"]),
    st.text() | st.text("0123456789 .,:-%gGiBmscuda") | st.floats() | st.integers(),
)
def test_any_value_parses_or_gets_one_line(name, value):
    try:
        outcome = plan.make_options({name: value})
    except UsageError as error:
        outcome = str(error)
    assert isinstance(outcome, options.Options) or (
        outcome.startswith("--") and outcome.isprintable()
    )


def names(backend=None, **given):
    return {check.name for check in plan.planned(plan.make_options(given), backend)}


def test_levels_back_ends_and_names_choose_the_checks():
    assert {"init", "ecc", "workdir"} <= names() - {"matmul", "inforom", "torch"}
    assert names() & {"matmul", "inforom", "torch"} == set()
    assert names(level="standard") >= {"matmul", "inforom"}
    assert names(level="passive") & {"init", "ecc"} == {"ecc"}
    assert names("cpu") & {"init", "ecc"} == {"init"}
    assert names(skip="ecc") == names() - {"ecc"}
    assert names(framework="pytorch") == names() | {"torch"}


def test_only_raises_the_level_just_as_far_as_a_probe_needs():
    assert plan.make_options({"only": "matmul"}).level == "standard"
    assert plan.make_options({"only": "inforom"}).level == "quick"
    assert names(only="inforom", level="passive") == {"inforom"}


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"timeout": 0}, "above zero"),
        ({"only": []}, "name a check"),
        ({"skip": "maloc"}, "did you mean malloc"),
        ({"only": "malloc", "level": "passive"}, "cannot run"),
        ({"only": "matmul", "level": "quick"}, "--level standard"),
        ({"framework": "jax", "level": "passive"}, "--framework"),
        ({"python": sys.executable}, "name a framework"),
        ({"memory": "4G"}, "--level standard"),
        ({"memory": "1023K", "level": "standard"}, "at least 1MiB"),
        ({"duration": 60}, "--level deep"),
        ({"level": "deep", "timeout": 600}, "more than --duration"),
        ({"level": "deep", "only": "peer-copy"}, "no probe left"),
        ({"skip": "init,malloc,rng-uniform,rng-normal,reduce"}, "no probe is left"),
        ({"device": "cpu", "skip": "init,malloc,rng,fused-reduce"}, "no probe is left"),
        ({"device": "cpu", "level": "passive", "skip": "free-memory"}, "no check of these devices"),
    ],
)
def test_options_that_cannot_work_are_refused(given, words):
    with pytest.raises(UsageError, match=words):
        plan.make_options(given)


@pytest.mark.parametrize(
    "given",
    [
        {"memory": "1MiB", "level": "standard"},
        {"memory": "1%", "level": "standard"},
        {"level": "deep", "duration": 5, "timeout": 6},
        {"python": sys.executable, "framework": "jax"},
        {"only": "workdir"},
    ],
)
def test_options_at_the_edge_are_accepted(given):
    assert plan.planned(plan.make_options(given))


def test_a_planned_check_with_no_result_is_an_error():
    findings = plan.complete({}, plan.make_options({"only": "ecc"}), "cuda")
    assert (findings["ecc"].status, findings["ecc"].cause) == ("error", "internal")
    assert findings["init"].status == "skip"
    assert {"matmul", "torch", "workdir"} & set(findings) == set()


def test_a_halted_device_skips_the_rest():
    findings = plan.complete({}, plan.make_options({"only": "ecc"}), "cuda", "it is lost")
    assert (findings["ecc"].status, findings["ecc"].summary) == ("skip", "it is lost")


@pytest.mark.parametrize(
    ("heading", "names"),
    [
        ("rng", {"rng-uniform", "rng-normal"}),
        ("free", {"free-memory"}),
        ("reduce", {"fused-reduce", "tensor-cores"}),
    ],
)
def test_a_heading_of_the_table_stands_for_its_checks(heading, names):
    def planned(**given):
        return {check.name for check in plan.planned(plan.make_options(given))}

    assert planned(only=heading) == names
    assert planned() - planned(skip=heading) == names


def test_a_heading_raises_the_level_only_for_probes():
    assert plan.make_options({"only": "depth"}).level == "standard"
    names = [check.name for check in plan.planned(plan.make_options({"only": "state"}))]
    assert "ecc" in names
    assert "inforom" not in names
