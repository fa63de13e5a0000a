"""Replacing a report."""

import os
import stat

import pytest

from preflight.host import report_file


@pytest.mark.skipif(os.geteuid() != 0, reason="only root may give a file away")
def test_the_new_file_has_the_old_ones_owner_group_and_mode(tmp_path):
    path = tmp_path / "report"
    path.write_text("old")
    os.chown(path, 1234, 5678)
    path.chmod(0o640)
    report_file.write(str(path), "new")
    status = path.stat()
    assert (status.st_uid, status.st_gid, stat.S_IMODE(status.st_mode)) == (1234, 5678, 0o640)
    assert path.read_text() == "new"
