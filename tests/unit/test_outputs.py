"""The files that a command writes."""

import os

import pytest

from preflight.cli.outputs import Outputs
from preflight.core.errors import UsageError


@pytest.fixture
def dead_mount(monkeypatch):
    """A folder under which every system call would block. Here such a call fails the test."""

    def guarded(call):
        def wrapper(path, *arguments, **more):
            if str(path).startswith("/dead"):
                pytest.fail(f"{call.__name__} would block on {path}")
            return call(path, *arguments, **more)

        return wrapper

    for name in ("stat", "lstat", "readlink", "open", "access"):
        monkeypatch.setattr(os, name, guarded(getattr(os, name)))
    return "/dead"


def test_the_history_is_protected_without_a_look_at_its_path(dead_mount, tmp_path):
    outputs = Outputs("report", "table", [f"json={tmp_path}/out.json"])
    outputs.protect(f"{dead_mount}/history.db", "the history")
    with pytest.raises(UsageError, match="is the history"):
        outputs.protect(f"{tmp_path}/./out.json", "the history")
