"""One history for each host, and the list of what needs attention in all of them."""

import json
import sqlite3
import uuid

import pytest

from tests.fakes.machine import GIB

BRIEF = ("--only", "init,free-memory")


def record(machine, host, *more):
    return machine.command(*BRIEF, "--history", "all/{host}.db", "--host-name", host, *more)


@pytest.fixture
def hosts(machine):
    """On gpu10 a card is faulty, on gpu2 one has failed and passed, and gpu1 is only in use."""
    machine.nvidia(2)
    runs = [("gpu1", {}), ("gpu1", {"hidden": 70 * GIB}), ("gpu2", {"wrong": "pf_add"})]
    runs += [("gpu2", {}), ("gpu10", {"wrong": "pf_add"})]
    for host, settings in runs:
        name = uuid.uuid5(uuid.UUID(machine.get("cuda:0", "uuid")), host)
        machine.set("cuda:1", **{"wrong": "", "hidden": 0, "uuid": name, **settings})
        record(machine, host)
    return machine.cwd / "all"


def test_a_folder_lists_only_what_needs_attention(machine, hosts):
    (hosts / "notes.txt").write_text("not a history")
    reports = ("--report", "json=out.json", "--report", "html=out.html")
    run = machine.command("history", hosts, hosts / "gpu2.db", *reports)
    assert run.code == 0, run
    assert "In 3 files, 2 of 6 devices and 0 hosts need attention." in run.words
    assert "No repair was seen: wrong-result in init" in run.words
    found = json.loads((machine.cwd / "out.json").read_text())
    assert [(d["host"], d["id"], d["state"], d["failures"]) for d in found["devices"]] == [
        ("gpu10", "cuda:1", "faulty (wrong-result)", {"wrong-result": 1}),
        ("gpu2", "cuda:1", "healthy", {"wrong-result": 1}),
    ]
    assert found["devices"][1]["file"] == str(hosts / "gpu2.db")
    assert (found["runs"], found["devices"][1]["runs"]) == (5, 2)
    assert "gpu10 cuda:1" in (machine.cwd / "out.html").read_text()


def test_a_faulty_card_that_was_moved_to_another_host_is_named(machine, hosts):
    faulty = machine.get("cuda:1", "uuid")
    record(machine.set("cuda:1", wrong="", uuid=uuid.uuid4()), "gpu10")
    assert "is now in" not in machine.command("history", hosts).words
    record(machine.set("cuda:1", uuid=faulty), "gpu1")
    assert "This card is now in gpu1," in machine.command("history", hosts).words


@pytest.mark.thorough
def test_a_damaged_file_and_a_silent_host_are_named(machine, hosts):
    (hosts / "gpu3.db").write_text("damaged" * 100)
    with sqlite3.connect(hosts / "gpu1.db") as database:
        database.execute("UPDATE runs SET time = time - 3 * 86400")
    database.close()
    for period in ((), ("--since", "1d")):
        run = machine.command("history", "all", *period)
        assert run.code == 1, run
        assert "all/gpu3.db: file is not a database" in run.words
        assert "gpu1 host is healthy preflight has not run on it since" in run.words
        assert "gpu10 cuda:1 is faulty" in run.words
    assert machine.command("history", "all", "--clear", "cuda:1").code == 2
    assert machine.command("history", machine.folder / "tmp").code == 2
    line = ("history", "all/{host}.db", "--host-name", "gpu10", "--clear", "cuda:1")
    assert "cleared cuda:1" in machine.command(*line).err


def test_the_hosts_name_in_the_paths_of_a_run(machine):
    machine.nvidia().env["SLURMD_NODENAME"] = "n/7"
    line = ("--history", "{host}.db", "--report", "json=r/{host}.json", "--bundle", "{host}.zip")
    assert machine.command(*BRIEF, *line).code == 0
    assert machine.command("pick", "1", *BRIEF, *line[:4], "--host-name", "other").code == 0
    made = {str(path.relative_to(machine.cwd)) for path in machine.cwd.rglob("*.*")}
    assert made == {"n_7.db", "r/n_7.json", "n_7.zip", "other.db", "r/other.json"}
    assert machine.command(*BRIEF, *line[:2], "--report", "json={host}.db").code == 2
