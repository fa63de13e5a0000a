import os
import shutil
import sys

import pytest

from tests.fakes.build import ROOT
from tests.installs import TOOLS, WITH_TOOLS, run
from tests.support import need


@pytest.fixture(scope="session")
def repository(tmp_path_factory):
    """The working tree as a fresh git repository."""
    folder = tmp_path_factory.mktemp("repository")
    for name in run("git", "ls-files", "-co", "--exclude-standard", cwd=ROOT).splitlines():
        if os.path.lexists(ROOT / name):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name, follow_symlinks=False)
    git = ("git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@example.invalid")
    for step in (["init"], ["add", "-A"], ["commit", "-m", "test"]):
        run(*git, *step)
    return folder


@pytest.fixture(scope="session")
def wheel(repository, tmp_path_factory):
    """Built from the sdist, so that both are tested."""
    dist = tmp_path_factory.mktemp("dist")
    run(sys.executable, "-m", "build", "--outdir", dist, repository)
    need(TOOLS / "auditwheel")
    run(
        "auditwheel",
        "repair",
        "--wheel-dir",
        dist / "repaired",
        *dist.glob("*.whl"),
        env=WITH_TOOLS,
    )
    [repaired] = dist.glob("repaired/*-py3-none-manylinux*.whl")
    return repaired
