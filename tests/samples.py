"""Reports made without running anything."""

from dataclasses import replace

from hypothesis import strategies as st

from preflight import CheckResult, DeviceReport, Report
from preflight.core.causes import CAUSES
from preflight.core.report import time_stamp

NOW = time_stamp()
_TRAPS = [
    *(
        "\n::error::x",
        "::",
        ":::",
        "##[error]",
        "###[",
        "##vso[",
        "\x1b[31m",
        "\r",
        "\x00",
        "\u202e",
    ),
    *(
        "<script>",
        "]]>",
        "&",
        '"',
        "'",
        "`",
        "|",
        "\\",
        "%0A",
        "$(x)",
        "[a](b)",
        "www.a.b",
        "http://a.b",
        "*a*",
        "~~a~~",
        "\udc80",
        " ",
    ),
    "x" * 77,
]
hostile_text = st.lists(st.sampled_from(_TRAPS) | st.text(max_size=6), max_size=8).map("".join)


def sample(cause="wrong-result", name="H100", summary="1 of 47 values wrong", host="ci-07"):
    """Two devices, of which the second fails unless `cause` is None."""
    good = CheckResult("init", "pass", None, "ran", None, 0.1, {})
    verdict, checks = "healthy", (good,)
    if cause:
        verdict = CAUSES[cause].verdict
        status = "error" if verdict == "error" else "fail"
        checks += (CheckResult("malloc", status, cause, summary, CAUSES[cause].fix, 0.1, {}),)
    checks += (CheckResult("fused-reduce", "skip", None, summary, None, 0.0, {}),)
    devices = (
        DeviceReport("cuda:0", name, "GPU-0", "0000:1a:00.0", "healthy", True, (good,)),
        DeviceReport("cuda:1", name, "GPU-1", "0000:1b:00.0", verdict, True, checks),
    )
    workdir = CheckResult("workdir", "pass", None, summary, None, 0.0, {})
    return Report("0.1.0", verdict, host, NOW, 0.9, "quick", 1, (workdir,), devices)


def hostile_reports():
    causes = st.sampled_from([None, *CAUSES])
    return st.builds(sample, causes, hostile_text, hostile_text, hostile_text)


def node(host, rates, driver="570.86.15", model="H100"):
    """A healthy host at the standard level, with a device for each rate of its sweep."""
    sweeps = (
        CheckResult("memory-sweep", "pass", None, "", None, 0.3, {}, metrics={"gb_per_s": rate})
        for rate in rates
    )
    devices = tuple(
        DeviceReport(f"cuda:{index}", model, None, None, "healthy", True, (sweep,))
        for index, sweep in enumerate(sweeps)
    )
    return replace(
        sample(None, host=host), level="standard", devices=devices, versions={"driver": driver}
    )
