"""The verdict rule, over random findings and options, through the whole supervisor."""

import io
import json
import re
from dataclasses import replace

from hypothesis import assume, example, given, settings
from hypothesis import strategies as st

from preflight import formats
from preflight.checks import CHECKS
from preflight.commands.fleet.merge import merge
from preflight.commands.fleet.report_text import reports_in
from preflight.core.causes import CAUSES, EXIT_CODES
from preflight.core.errors import Unavailable, UsageError
from preflight.core.finding import Finding, failed, skipped, warned
from tests.fakes.pool import FakePool, stall

NAMES = [name for name, check in CHECKS.items() if check.scope in ("host", "driver", "device")]
READINGS = [name for name in NAMES if not CHECKS[name].on_host]
DEVICES = st.integers(0, 1)
FAILURES = st.sampled_from([failed(cause, "found") for cause in CAUSES])
NO_RESULT = st.sampled_from(
    [skipped("no"), Unavailable("no"), Unavailable("no", "library-missing")]
)
SHARED = warned("device-occupied", "shared", in_use=True)
ANSWERS = FAILURES | NO_RESULT | st.sampled_from([warned("degraded", "slow"), SHARED, stall()])
# Naming a load would start the deep level, which lasts ten minutes.
SOME = st.lists(
    st.sampled_from([name for name in NAMES if not CHECKS[name].is_load]), min_size=1, max_size=3
)
OPTIONS = st.fixed_dictionaries(
    {},
    optional={
        "level": st.sampled_from(["passive", "standard"]),
        "on_busy": st.just("skip"),
        "strict": st.just(True),
        "only": SOME,
        "skip": SOME,
    },
)


def place(device, name):
    return name if CHECKS[name].on_host else (device, name)


PLACES = st.builds(place, DEVICES, st.sampled_from([*NAMES, *["free-memory"] * 8]))


@st.composite
def scripts(draw):
    """Some devices answer nothing at all, as without their monitoring library."""
    silent = {(d, name): draw(NO_RESULT) for d in draw(st.sets(DEVICES)) for name in READINGS}
    in_use = {(device, "in_use"): draw(st.sampled_from([False, True, None])) for device in (0, 1)}
    return {**silent, **in_use, **draw(st.dictionaries(PLACES, ANSWERS, max_size=3))}


def run(script, options):
    pool = FakePool(dict(script), cuda=2)
    try:
        return pool, pool.run(**options)
    except UsageError:
        return assume(False)


def gave_a_result(pool, device):
    """Judged by what the worker was asked and answered, and not by the report."""
    answers = (
        pool.script.get((device, n), Finding("pass", ""))
        for n in pool.called(device)
        if n in CHECKS
    )
    has_copied = any(name == "copy" and device in devices for devices, name in pool.calls)
    return has_copied or any(isinstance(answer, Finding) and answer.ran for answer in answers)


def healthy_in_each_format(report):
    """Return how many devices each format calls healthy or passed."""

    def shown(name):
        return formats.load(name).render(report, formats.PLAIN)

    def passed(words):
        return int((re.findall(r"(\d+)(?: of \d+)? devices? passed", words) or [0])[-1])

    fleet = merge(list(reports_in(io.StringIO(shown("json")))))
    return {
        "json": sum(d["verdict"] == "healthy" for d in json.loads(shown("json"))["devices"]),
        "rows": len(re.findall(r"(?m)^cuda:\d .* healthy$", shown("table"))),
        "markdown": shown("markdown").count("| healthy |"),
        "prometheus": len(re.findall(r"(?m)^preflight_device_exit_code.* 0$", shown("prometheus"))),
        "performance data": int(re.search(r"healthy=(\d+)", shown("nagios"))[1]),
        "fleet": sum(d["verdict"] == "healthy" for d in fleet.to_dict()["hosts"][0]["devices"]),
        "html": formats.load("html", "fleet").render(fleet).count("H100: healthy"),
        **{name: passed(shown(name)) for name in formats.FORMATS["report"] if name != "json"},
    }


@given(scripts(), OPTIONS)
@example({}, {"only": "workdir"})
@example({"free-memory": SHARED}, {"on_busy": "skip"})
def test_no_output_calls_a_device_healthy_without_a_result_from_it(script, options):
    pool, report = run(script, options)
    healthy = [index for index, device in enumerate(report.devices) if device.verdict == "healthy"]
    assert [index for index in healthy if not gave_a_result(pool, index)] == []
    counts = healthy_in_each_format(report)
    assert {name: count for name, count in counts.items() if count > len(healthy)} == {}
    assert counts["rows"] == counts["json"] == len(healthy)
    if report.ok and not healthy:
        fleet = merge([report])
        texts = [
            formats.load(name).render(report)
            for name in formats.FORMATS["report"]
            if name != "json"
        ]
        texts += [formats.load(name, "fleet").render(fleet) for name in ("table", "html")]
        assert [t for t in texts if "not checked" not in t.lower() or "HEALTHY" in t] == []
        assert report.to_dict()["checked"] is False
        assert fleet.to_dict()["hosts"][0]["verdict"] != "healthy"


@settings(max_examples=100)
@given(scripts(), OPTIONS, PLACES, FAILURES)
def test_adding_a_failure_never_improves_a_verdict(script, options, where, failure):
    """The failure takes the place of a pass, and sees the device idle as the pass did."""
    failure = replace(failure, in_use=False if "free-memory" in where else None)
    script.pop(where, None)
    (_, before), (pool, after) = run(script, options), run({**script, where: failure}, options)
    for old, new in zip(before.devices, after.devices):
        assert new.verdict != "healthy" or old.verdict == "healthy"
    # A failure may stop the checks after it, and what they would have found is then not known.
    was_run = {(d.id, c.name) for d in before.devices for c in d.checks if c.status != "skip"}
    is_run = {(d.id, c.name) for d in after.devices for c in d.checks if c.status != "skip"}
    if was_run <= is_run:
        assert after.exit_code >= before.exit_code
        for old, new in zip(before.devices, after.devices):
            assert EXIT_CODES[new.verdict] >= EXIT_CODES[old.verdict]
    is_left_alone = options.get("on_busy") and not all(d.checked for d in after.devices)
    assert before.ok or not after.ok or is_left_alone
    if (where if isinstance(where, tuple) else (None, where)) in pool.calls:
        assert not after.ok or is_left_alone
