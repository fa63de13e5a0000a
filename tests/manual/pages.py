"""Reads the code blocks of a page, runs them in order, and compares their output."""

import os
import re
import shlex
from typing import NamedTuple

from tests.fakes.build import ROOT

_BLOCK = re.compile(
    r"(?m)^(?:<!-- (?P<notes>.*) -->\n)?"
    r'```(?P<language>\w+)(?: title="(?P<title>.+)")?\n(?P<text>(?s:.*?))^```\n'
    r"(?:\n```text\n(?P<output>(?s:.*?))^```\n)?"
)
# With this variable, a test writes the real output into the page.
REWRITE = "REWRITE_MANUAL"


class Step(NamedTuple):
    language: str
    title: str
    text: str
    notes: dict
    output: str  # None if the page shows none
    output_span: tuple


def steps(page):
    return [
        Step(
            *found.group("language", "title", "text"),
            dict(note.split(": ") for note in (found["notes"] or "").split("; ") if note),
            found["output"],
            found.span("output"),
        )
        for found in _BLOCK.finditer((ROOT / page).read_text())
    ]


def blocks(page, language="sh"):
    return [step.text for step in steps(page) if step.language == language]


def _words(output):
    """Return the words without their numbers, which vary. Names such as cuda:1 and n2 stay."""
    return re.sub(r"(?<![a-z\d])(?<![a-z]:)\d[\d.,]*|\\\n", " ", output).split()


def assert_shown(shown, real):
    """The real output may have more words, such as a warning about the host of the test."""
    remaining = iter(_words(real))
    assert shown, f"set {REWRITE}=1"
    for word in _words(shown):
        assert word in remaining, f"{word!r} is missing from:\n{real}\nSet {REWRITE}=1 to update."


def _run(step, site):
    text = step.text.replace(*step.notes.get("replace", "=").split("="))
    if step.language == "python":
        text = f"python -c {shlex.quote(text)}"
    code, output = site.run(f"exec 2>&1\n{text}")
    assert code == int(step.notes.get("exit", 0)), f"{text}exit {code}\n{output}"
    assert "Traceback" not in output, output
    assert step.notes.get("output") != "none" or not output, output
    # A slow run also prints its progress.
    lines = re.sub(r"(?m)^preflight: \d+ s;.*\n", "", output).strip("\n").splitlines()
    shown = slice(*(int(end) if end else None for end in step.notes.get("lines", ":").split(":")))
    return "\n".join(lines[shown]) + "\n"


def follow(page, site):
    """Do what the page says. `site` has `run`, `write`, and a method for each `setup` note."""
    outputs = []
    for step in steps(page):
        for name in step.notes.get("setup", "").replace(",", " ").split():
            getattr(site, name)()
        if "tested by" in step.notes:
            assert page in (ROOT / step.notes["tested by"]).read_text()
        elif step.title and step.title.startswith("examples/"):
            assert step.text in (ROOT / step.title).read_text()
        elif step.title:
            site.write(step.title, step.text)
        else:
            assert step.language in ("sh", "python"), step
            real = _run(step, site)
            if step.output is not None:
                outputs.append((step, real))
    assert outputs
    if os.environ.get(REWRITE):
        content = (ROOT / page).read_text()
        for step, real in reversed(outputs):
            start, end = step.output_span
            content = content[:start] + real + content[end:]
        (ROOT / page).write_text(content)
        return
    for step, real in outputs:
        assert_shown(step.output, real)
