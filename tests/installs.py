"""The installers and interpreters that scripts/install_tools.sh provides."""

import os
import subprocess

from tests.fakes.build import VENDOR
from tests.support import need

TOOLS = VENDOR / "installers/bin"
WITH_TOOLS = {**os.environ, "PATH": f"{TOOLS}:{os.environ['PATH']}"}


def run(*command, **more):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **more)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def conda_python(environment):
    need(python := VENDOR / environment / "bin/python")
    return python
