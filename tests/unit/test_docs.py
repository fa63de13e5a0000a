"""The manual keeps up with the product."""

import re

from preflight.checks import CHECKS
from preflight.cli import typer_app
from preflight.cli.commands import COMMANDS
from scripts import causes_page
from tests.fakes.build import ROOT
from tests.recordings import store

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def test_the_causes_page_is_current():
    assert causes_page.PAGE.read_text() == causes_page.page(), "run scripts/causes_page.py"


def test_every_check_has_a_row():
    rows = [line for line in (ROOT / "docs/checks.md").read_text().splitlines() if line[:1] == "|"]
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


def test_links_lead_somewhere():
    for page in PAGES:
        for target in re.findall(r"\]\((?!https:)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), (page.name, target)
