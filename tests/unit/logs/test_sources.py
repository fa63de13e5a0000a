"""Logs as people have them: in folders and archives, compressed, and beside other files."""

import gzip
import io
import json
import struct
import tarfile
import zipfile

import numpy as np
import pytest
from xopen import xopen

import preflight
from preflight.core.errors import UsageError
from preflight.logs import sources
from preflight.logs.api import explain_all

OOM = b"RuntimeError: CUDA error: out of memory\n"
WEIGHTS = np.random.default_rng(1).normal(size=300_000).astype("f4").tobytes()
JOB = {
    "rank0.log": b"step 1\n",
    "rank1.log.gz": gzip.compress(OOM),
    "train.py": b"ERRORS = [\n  uncorrectable ECC error encountered\n]",
    "a.out": WEIGHTS,
}


def zipped(files):
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return data.getvalue()


def tarred(files):
    with tarfile.open(fileobj=(data := io.BytesIO()), mode="w") as archive:
        for name, content in files.items():
            (member := tarfile.TarInfo(name)).size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return data.getvalue()


def save(path, files):
    if not path.suffix:
        path.mkdir()
        for name, content in files.items():
            (path / name).write_bytes(content)
        return
    with xopen(path, "wb", threads=0) as file:
        file.write(zipped(files) if path.suffix == ".zip" else tarred(files))


def read(path):
    notes = []
    return explain_all(sources.of_path(str(path), notes.append)).findings, notes


@pytest.mark.parametrize("name", ["job", "job.zip", "job.tar", "job.tar.gz", "job.tar.zst"])
def test_only_the_logs_of_a_folder_or_an_archive_are_read(tmp_path, name):
    save(path := tmp_path / name, JOB)
    [finding], [note] = read(path)
    assert (finding.cause, finding.rank, finding.ranks.silent) == ("out-of-memory", 1, (0,))
    assert finding.evidence.file == f"{path}/rank1.log.gz"
    assert "train.py" in note
    assert list(tmp_path.iterdir()) == [path]


def test_subfolders_that_are_not_searched_are_named(tmp_path):
    save(tmp_path / "job", {"rank0.log": OOM})
    save(tmp_path / "job/.cache", {"rank1.log": OOM})
    save(tmp_path / "elsewhere", {"rank2.log": OOM})
    (tmp_path / "job/output").symlink_to(tmp_path / "elsewhere")
    _, [note] = read(tmp_path / "job")
    assert note.endswith(": .cache and output")


def test_the_steps_in_githubs_zip_do_not_count_twice():
    [finding] = preflight.explain(zipped({"0_test.txt": OOM, "test/4_Run.txt": OOM})).findings
    assert (finding.evidence.file, finding.evidence.count) == ("0_test.txt", 1)


def test_a_tar_that_is_cut_short_gives_what_is_there(tmp_path):
    (path := tmp_path / "cut.tar").write_bytes(tarred({"job.log": OOM + b"more\n" * 9999})[:30_000])
    [finding], [note] = read(path)
    assert (finding.cause, "truncated" in note) == ("out-of-memory", True)


def test_a_zip_that_is_cut_short_is_called_so():
    with pytest.raises(UsageError, match="a zip that is truncated"):
        preflight.explain(zipped({"job.log": OOM})[:-30])


def test_the_content_counts_and_not_the_name(tmp_path):
    (path := tmp_path / "job.log.gz").write_bytes(bytes(3 << 20) + OOM)
    assert read(path)[0][0].cause == "out-of-memory"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-32", "gbk"])
def test_a_log_in_any_encoding_keeps_its_cause(encoding):
    line = "\u663e\u5b58\u4e0d\u8db3 " + OOM.decode().strip()
    [finding] = preflight.explain(f"{line}\n".encode(encoding)).findings
    assert finding.evidence.text.endswith(line if "8" in encoding else OOM.decode().strip())


@pytest.mark.parametrize(
    "log",
    [
        bytes(9000) + b"step 1 of 9\n" + bytes(9000),
        b"Epoch 1/9\n" + b"\b" * 90 + b"\r 3/99 [=>...] - loss: 1.2\b\b\b" * 99,
    ],
    ids=["zeros", "keras"],
)
def test_a_log_with_control_codes_is_not_called_binary(log):
    assert preflight.explain(log).ending.kind != "exception"


@pytest.mark.parametrize(
    "name",
    [
        "typescript",
        "screenlog.0",
        "a.jsonl",
        "job.ER",
        "train.log.gpu07",
        "p.h.u.log.INFO.2026-1.7",
    ],
)
def test_other_names_of_logs(name):
    assert preflight.explain(zipped({name: OOM})).cause == "out-of-memory"


def test_an_archive_keeps_the_logs_of_its_own_folders(monkeypatch):
    assert preflight.explain(tarred({".cache/run/job.log": OOM})).cause
    assert preflight.explain(zipped({"1_train.txt": b"ok", "train/rank0.log": OOM})).cause
    monkeypatch.setattr(sources, "MAX_UNPACKED_BYTES", 50_000)
    with pytest.warns(UserWarning, match="model.pt"):
        assert preflight.explain(zipped({"model.pt": WEIGHTS, "job.log": OOM})).cause


HEADER = json.dumps({f"layers.{n}.w": {"dtype": "F32", "shape": [4]} for n in range(2000)}).encode()


@pytest.mark.parametrize(
    "model",
    [
        struct.pack("<Q", len(HEADER)) + HEADER + WEIGHTS,
        b"GGUF\3\0\0\0" + b"\5\0\0\0\0\0\0\0token" * 90_000,
        zipped({"m/data.pkl": b"\x80\2.", "m/version": b"3\n", "m/data/0": WEIGHTS}),
        np.ones(99_999, "f4").tobytes(),
    ],
    ids=["safetensors", "gguf", "torch", "ones"],
)
def test_a_model_is_refused(model):
    with pytest.raises(UsageError, match=r"binary file|no log in it"):
        preflight.explain(model)


@pytest.mark.parametrize("name", ["job", "job.zip", "job.tar"])
def test_too_many_files_are_refused(tmp_path, monkeypatch, name):
    monkeypatch.setattr(sources, "MAX_FILES", 3)
    save(path := tmp_path / name, JOB)
    with pytest.raises(UsageError, match="more than 3 files"):
        read(path)


@pytest.mark.parametrize("pack", [zipped, tarred])
@pytest.mark.parametrize("compress", [bytes, gzip.compress])
def test_an_archive_that_unpacks_to_too_much_is_refused(monkeypatch, pack, compress):
    monkeypatch.setattr(sources, "MAX_UNPACKED_BYTES", 50_000)
    with pytest.raises(UsageError, match="which is the limit"):
        preflight.explain(pack({"job.log": compress(b"step\n" * 20_000)}))
