"""A Python that was built for an old glibc, as conda's and uv's are, lacks some names."""

import mmap
import os
import tempfile
import time

import pytest

from preflight.backends.cpu import backend
from preflight.frameworks import script
from preflight.host import kernel_log
from preflight.process import linux


@pytest.fixture(autouse=True)
def old_python(monkeypatch):
    for module, name in ((os, "memfd_create"), (time, "CLOCK_BOOTTIME"), (mmap, "MADV_HUGEPAGE")):
        monkeypatch.delattr(module, name, raising=False)


def test_a_memory_file_needs_no_folder(monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "absent"))
    with script.memory_file() as file:
        os.pwrite(file.fileno(), b"request", 0)
        assert (file.read(), os.get_inheritable(file.fileno())) == (b"request", False)


def test_without_the_call_in_libc_a_temporary_file_is_used(monkeypatch, tmp_path):
    monkeypatch.setattr(linux, "_libc", object())
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with script.memory_file() as file, open(f"/proc/self/fd/{file.fileno()}") as again:
        os.pwrite(file.fileno(), b"request", 0)
        assert (again.read(), list(tmp_path.iterdir())) == ("request", [])


def test_the_kernel_log_is_read_from_its_file(monkeypatch, tmp_path):
    (tmp_path / "kern.log").write_text("Jan 1 host kernel: [    1.000000] NVRM: loading\n")
    monkeypatch.setattr(kernel_log, "_RING", str(tmp_path / "absent"))
    monkeypatch.setattr(kernel_log, "_FILE", str(tmp_path / "kern.log"))
    assert [text for _, text in kernel_log.messages()] == ["NVRM: loading"]


def test_the_cpu_allocates_a_large_block():
    cpu = backend.create()
    cpu.start()
    device = cpu.device(0, cpu.identify(0))
    address = device.alloc(4 << 20)
    device.free(address)
    assert address % mmap.PAGESIZE == 0
