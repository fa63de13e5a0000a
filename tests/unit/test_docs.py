"""The manual keeps up with the product."""

import re
import shlex

import pytest

from preflight.checks import CHECKS
from preflight.cli import help_text, typer_app
from preflight.cli.commands import COMMANDS, MAIN
from scripts import generated_pages
from tests.fakes.build import ROOT
from tests.recordings import amd_sysfs, store

PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/**/*.md"))]


def test_the_generated_pages_are_current():
    for path, content in generated_pages.pages().items():
        assert path.read_text() == content, "run scripts/generated_pages.py"


def test_every_check_has_a_row():
    rows = re.findall(r"(?m)^\|.*", (ROOT / "docs/reference/checks.md").read_text())
    assert set(CHECKS) <= {
        name for row in rows for name in re.findall("`(.+?)`", row.split("|")[1])
    }


def test_every_option_is_described():
    manual = "".join(page.read_text() for page in PAGES)
    for each in map(typer_app.build, COMMANDS):
        flags = [flag for option in each.params for flag in option.opts if flag[:2] == "--"]
        assert [flag for flag in flags if f"`{flag}" not in manual] == []


def test_the_readme_counts_the_recorded_machines():
    vendors = [store.load(name)["vendor"] for name in store.names()]
    readme = (ROOT / "README.md").read_text()
    assert f"readings of {vendors.count('cuda')} real machines" in readme
    assert f"figures of {vendors.count('ascend')} real models" in readme
    assert f"figures of {len(list(amd_sysfs.FOLDER.iterdir()))} real hosts" in readme


def test_the_readme_links_to_every_page():
    readme = (ROOT / "README.md").read_text()
    names = [str(page.relative_to(ROOT)) for page in PAGES]
    assert [name for name in names if f"]({name})" not in readme] == ["README.md"]


def test_links_lead_somewhere():
    for page in PAGES:
        for target in re.findall(r"\]\((?!https:)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), (page.name, target)


@pytest.mark.parametrize("name", COMMANDS)
def test_the_help_is_whole_and_ends_with_examples_that_parse(name):
    command = typer_app.build(name)
    shown = help_text.render(name, command)
    assert max(map(len, shown.splitlines())) <= 80
    assert "<" not in shown.replace("<OPTION>", "")
    assert all(each.help in " ".join(shown.split()) for each in command.params if each.help)
    assert shown.split("\n\n")[-1].startswith("Examples:\n")
    for line in help_text.EXAMPLES[name]:
        words = shlex.split(re.search(r"preflight([^)]*)", line)[1])
        assert name == MAIN or words.pop(0) == name
        command.make_context(name, words)
