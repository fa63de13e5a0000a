"""The manual's commands. tests/integration/test_guides.py has the guides that need servers."""

import os
import subprocess

import pytest

from tests.fakes.build import ROOT
from tests.fakes.machine import COMMAND
from tests.manual.pages import assert_shown, blocks, follow
from tests.manual.server_sites import SITES
from tests.manual.simulated_site import SimulatedSite
from tests.support import need

pytestmark = pytest.mark.thorough

GUIDES = sorted(str(page.relative_to(ROOT)) for page in ROOT.glob("docs/guides/*.md"))
PAGES = ["README.md", "README.zh-CN.md", "docs/first-steps.md", *GUIDES]


def run(machine, *command):
    path = f"{os.path.dirname(COMMAND)}:{os.defpath}"
    env = machine.environment(PATH=path)
    done = subprocess.run(command, env=env, cwd=machine.cwd, capture_output=True, text=True)
    assert done.returncode == 0, done
    return done.stdout


@pytest.mark.parametrize("page", [page for page in PAGES if page not in SITES])
def test_a_page_can_be_followed(page, tmp_path, libraries):
    with SimulatedSite(page, tmp_path, libraries) as site:
        follow(page, site)


@pytest.mark.parametrize("real", ["cuda:1 is healthy in 3 s", "cuda:0 is faulty in 3 s"])
def test_outdated_output_is_noticed(real):
    assert_shown("cuda:1 is faulty in 0.2 s", "a warning\ncuda:1 is faulty in 3 s")
    with pytest.raises(AssertionError, match="is missing"):
        assert_shown("cuda:1 is faulty in 0.2 s", real)


@pytest.mark.parametrize("block", blocks("docs/reference/python.md", "python")[:1])
def test_the_example_of_the_python_api_runs(machine, block):
    assert "HEALTHY" in machine.nvidia(2, sms=4).python(block).out


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("preflight expl", "explain"),
        ("preflight --min-f", "--min-free"),
        ("preflight run --level st", "standard"),
        ("preflight fleet --format ht", "html"),
        ("preflight history --cl", "--clear"),
    ],
)
@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
def test_a_shell_completes(machine, shell, line, offered):
    need(shell)
    load = f'eval "$(preflight completion {shell})"'
    words = f"COMP_WORDS=({line}); COMP_CWORD={line.count(' ')}"
    scripts = {
        "bash": f'{load}; {words}; _preflight; echo "${{COMPREPLY[@]}}"',
        # zsh's compgen leaves it to zsh to keep only the words that fit.
        "zsh": f"autoload -U compinit; compinit -u; {load}; {words}; "
        f"compgen -F _preflight | grep -e ^{line.split()[-1]}",
        "fish": f"preflight completion fish | source; complete -C '{line}'",
    }
    assert run(machine, shell, "-c", scripts[shell]).split() == [offered]
