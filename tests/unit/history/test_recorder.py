"""What the history adds to a run, through the whole supervisor and a real file."""

import contextlib
import random
import sqlite3
import threading

import pytest

from preflight import formats
from preflight.backends.base.sensors import Labels
from preflight.backends.base.types import Identity
from preflight.commands.history.clear import clear
from preflight.commands.history.summary import summarise
from preflight.core.errors import DeviceError, HistoryError, Unavailable, UsageError
from preflight.core.finding import failed, passed, warned
from preflight.core.report import stamp_of
from preflight.history import recorder, store
from preflight.runner import session
from tests.fakes.pool import checks_of, problems

WRONG = failed("wrong-result", "1 of 47 values wrong")
BUSY = failed("device-occupied", "in use", in_use=True)


def test_a_fault_stays_until_its_check_passes_at_that_depth(run):
    assert run({(1, "matmul"): WRONG}, level="standard").exit_code == 5
    for script, options in (
        ({}, {}),
        ({(1, "free-memory"): BUSY}, {"level": "standard", "on_busy": "skip"}),
        ({}, {"level": "passive"}),
        ({}, {"level": "standard", "skip": "matmul"}),
        ({"matmul": Unavailable("no library", "library-missing")}, {"level": "standard"}),
    ):
        report = run(script, **options)
        assert (report.exit_code, report.devices[1].verdict) == (5, "faulty"), options
        assert problems(report.devices[1])["history"] == ("fail", "wrong-result")
        assert not [change for change in report.changes if change.startswith("cuda:1")]
    assert "cuda:1: faulty (wrong-result) -> healthy" in run(level="standard").changes
    assert run().ok


def test_a_fault_that_a_reading_showed_ends_with_that_reading(run):
    assert run({(0, "ecc"): failed("memory-fault", "")}, level="passive").exit_code == 5
    assert run({"ecc": Unavailable("")}, level="passive").exit_code == 5
    assert run(level="passive").ok


def test_clearing_ends_a_fault(run, path):
    run({(1, "init"): WRONG})
    with pytest.raises(UsageError, match="no such device"):
        clear(str(path), ["cuda:1", "cuda:5"])
    assert run(level="passive").exit_code == 5
    assert clear(str(path), ["cuda:1"]) == ["cuda:1"]
    assert run(level="passive").ok


def test_a_fault_follows_the_card_and_not_its_index_or_slot(run):
    run({(1, "init"): WRONG})
    swapped = {(i, "identify"): Identity("H100", key=f"{run.pool.name}/{1 - i}") for i in (0, 1)}
    assert [d.verdict for d in run(swapped, level="passive").devices] == ["faulty", "healthy"]
    assert run({"labels": Labels(serial="456")}, level="passive").ok


def test_pick_passes_over_a_card_with_a_fault_in_its_past(run, path):
    run({(0, "matmul"): WRONG}, level="standard")
    assert run.pool.pick(1, history=path).report.picked == ("cuda:1",)
    assert run.pool.reserve(1, history=path).report.picked == ("cuda:1",)
    run.pool.reservation.close()


def test_a_card_that_has_disappeared_fails_until_it_is_cleared(run, path):
    run(cuda=3)
    assert run(cuda=3, device="cuda:0").ok
    assert "history-devices" not in problems(run({"start": DeviceError("init", "driver-mismatch")}))
    for _ in range(2):
        assert problems(report := run()) == {"history-devices": ("fail", "no-device")}
    assert "cuda:2 (H100, serial 123)" in checks_of(report)["history-devices"].summary
    assert "Missing: cuda:2." in history_table(path)
    clear(str(path), ["cuda:2"])
    assert run().ok


def test_fewer_cards_under_a_visibility_variable_are_not_missing(run, monkeypatch):
    run(cuda=3)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0,1")
    assert run().ok


@pytest.mark.parametrize(
    ("check", "metric", "values", "warns"),
    [
        ("ecc", "corrected_errors_total", (500, 500, 503, 503, 0), [2]),
        ("pcie", "replays_total", (60, 100, 900), [2]),
        ("memory-sweep", "gb_per_s", (3000, 2000, 3000, 2900, 2400, 2000, 2000, 3000), [5, 6]),
    ],
)
def test_a_grown_counter_and_a_fallen_rate_warn(run, check, metric, values, warns):
    scripts = ({check: passed("").with_metrics(**{metric: value})} for value in values)
    reports = [run(script, cuda=1, level="standard") for script in scripts]
    assert [index for index, each in enumerate(reports) if problems(each.devices[0])] == warns
    assert all(reports)


def test_a_changed_driver_is_news_once(run):
    reports = [run({"labels": Labels(driver=version)}) for version in ("550.1", "570.2", "570.2")]
    assert [each.changes for each in reports] == [
        (),
        ("host: the cuda driver has changed from 550.1 to 570.2",),
        (),
    ]
    assert problems(reports[1]) == {"history-driver": ("warn", "changed")}


def test_jobs_that_come_and_go_are_no_news(run):
    hot = {"thermal": warned("degraded", "hot")}
    scripts = [{}, {"free-memory": BUSY}, {}, hot, hot, {}]
    changes = [run(script, cuda=1, on_busy="skip").changes for script in scripts]
    assert [index for index, each in enumerate(changes) if each] == [3, 5]


def test_prometheus_has_the_time_of_the_last_real_probe(run):
    probed = run(cuda=1).started
    report = run({"free-memory": BUSY}, cuda=1, on_busy="skip")
    assert report.devices[0].last_probed == probed
    assert "last_probed_timestamp_seconds{" in formats.load("prometheus").render(report)


def history_table(path):
    summary = summarise(str(path), None)
    return " ".join(formats.load("table", "history").render(summary).split())


def test_a_card_that_fails_one_run_in_twenty_is_named(run, path):
    for index in range(60):
        run({(2, "fused-reduce"): WRONG} if index % 20 == 7 else {}, cuda=4)
    devices = summarise(str(path), 3600).devices
    assert [(d.runs, d.failures, d.flapping) for d in devices[1:3]] == [
        (60, {}, False),
        (60, {"wrong-result": 3}, True),
    ]
    assert devices[2].last_change.change == "faulty (wrong-result) -> healthy"
    assert history_table(path).endswith("Flapping: cuda:2.")


def test_only_the_latest_runs_are_kept_and_a_fault_outlasts_them(run, path, monkeypatch):
    monkeypatch.setattr(store, "KEPT_RUNS", 5)
    run({(0, "init"): WRONG})
    assert [run(level="passive").exit_code for _ in range(9)] == [5] * 9
    summary = summarise(str(path), None)
    assert [summary.runs, summary.devices[0].runs] == [5, 5]


def sql(statement):
    def change(path):
        with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as database:
            database.execute(statement)

    return change


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda path: path.write_text("a diary"), "not a database"),
        (lambda path: path.write_text("\n"), "not a database"),
        (lambda path: path.write_bytes(path.read_bytes()[:9000]), "malformed"),
        (sql("PRAGMA user_version = 3"), "a newer preflight"),
        (sql("PRAGMA application_id = 7"), "another program"),
        (sql("UPDATE state SET json = '[1]'"), "damaged"),
        (sql("DROP TABLE results"), "no such table"),
    ],
)
def test_a_file_that_cannot_be_used_is_named_and_left_alone(run, path, damage, words):
    run()
    damage(path)
    before, report = path.read_bytes(), run()
    assert (report.exit_code, problems(report)) == (0, {"history-file": ("warn", "bad-history")})
    assert f"{path}: " in checks_of(report)["history-file"].summary
    with pytest.raises(HistoryError, match=words):
        summarise(str(path), None)
    assert path.read_bytes() == before


@pytest.mark.parametrize(("sampled", "points"), [(100, [40, 50, 60]), (2, [45, 60])])
def test_plots_have_each_of_a_few_runs_and_each_day_of_many(
    run, path, monkeypatch, sampled, points
):
    monkeypatch.setattr(store, "SAMPLED_RUNS", sampled)
    for hour, celsius in ((1, 40), (13, 50), (40, 60)):
        monkeypatch.setattr(session, "time_stamp", lambda _, hour=hour: stamp_of(3600 * hour))
        run({"thermal": passed("").with_metrics(celsius=celsius)}, cuda=1)
    [device] = summarise(str(path), None).devices
    assert list(filter(None, device.series["temperature"])) == points
    assert list(filter(None, device.timeline)) == ["healthy"] * 3


def test_a_run_that_does_not_look_announces_no_recovery(run, path):
    broken = {"init": DeviceError("a context", "init-failed")}
    reports = [run(broken, cuda=1, level=level) for level in ("quick", "passive") * 2]
    assert [len(each.changes) for each in reports] == [1, 0, 0, 0]
    [device] = summarise(str(path), None).devices
    assert (device.state, device.flapping) == ("environment (init-failed)", False)
    assert run(cuda=1).changes == ("cuda:0: environment (init-failed) -> healthy",)


def test_what_a_job_saw_first_is_still_news_for_cron(run, path):
    run()
    run.pool.script[0, "init"] = WRONG
    run.pool.pick(1, history=path)
    [change] = run({(0, "init"): WRONG}).changes
    assert change.startswith("cuda:0: healthy -> faulty (wrong-result), at ")
    assert run({(0, "init"): WRONG}).changes == ()


def test_a_card_that_cannot_say_who_it_is_passes_its_fault_to_no_other(run, path, monkeypatch):
    run()
    lost = DeviceError("identify", "device-lost")
    with monkeypatch.context() as narrowed:
        narrowed.setenv("CUDA_VISIBLE_DEVICES", "1")
        run({(0, "identify"): Identity("H100", key=f"{run.pool.name}/1")}, cuda=1)
        assert [d.id for d in summarise(str(path), None).devices] == ["cuda:0", "cuda:1"]
        run({"identify": lost}, cuda=1)
        narrowed.setenv("CUDA_VISIBLE_DEVICES", "GPU-1")
        run({"identify": lost}, cuda=1)
    assert [d.verdict for d in run(level="passive").devices] == ["healthy", "faulty"]


def test_no_damage_loses_the_report_or_loses_a_fault_without_a_warning(run, path):
    run({(0, "init"): WRONG})
    whole, pick = path.read_bytes(), random.Random(1)
    used = [offset for offset, byte in enumerate(whole) if byte]
    for offset in pick.sample(used, 150):
        path.write_bytes(whole[:offset] + bytes([pick.randrange(256)]) + whole[offset + 1 :])
        report = run(only="ecc")
        assert report.verdict == "faulty" or "history-file" in problems(report), offset
        with contextlib.suppress(HistoryError):
            summarise(str(path), None)


def test_a_file_that_cannot_be_written_still_gives_its_faults(run, path):
    run({(0, "init"): WRONG})
    sql("DELETE FROM devices")(path)
    sql("CREATE TRIGGER t BEFORE INSERT ON devices BEGIN SELECT RAISE(IGNORE); END")(path)
    report = run(level="passive")
    assert (report.verdict, list(problems(report))) == ("faulty", ["history-file"])


def join_the_threads():
    for thread in threading.enumerate():
        if thread.name == "preflight":
            thread.join()


@pytest.mark.parametrize("ending", ["the run is out of time", "the deadline"])
def test_a_file_that_does_not_answer_cannot_block_the_run(run, path, monkeypatch, ending):
    run()
    answers, load = threading.Event(), store.load

    def blocked(database):
        run.pool.context.interrupted = ending == "the run is out of time"
        answers.wait()
        return load(database)

    monkeypatch.setattr(recorder, "GRACE", 0)
    monkeypatch.setattr(store, "load", blocked)
    report = run(setting=f"limits.deadline.history = {0.001 if ending == 'the deadline' else 3600}")
    assert "did not respond" in checks_of(report)["history-file"].summary
    answers.set()
    join_the_threads()
    assert summarise(str(path), None).runs == 1  # as the report has said


def test_a_job_does_not_wait_for_a_stalled_file_at_every_step(run, path, monkeypatch):
    run()
    answers, attempts = threading.Event(), []

    def blocked(*_, **__):
        attempts.append(1)
        answers.wait()
        raise ValueError("too late")

    monkeypatch.setattr(recorder, "GRACE", 0)
    monkeypatch.setattr(store, "opened", blocked)
    assert run.pool.reserve(1, history=path, setting="limits.deadline.history = 0.001").report.ok
    run.pool.reservation.close()
    answers.set()
    join_the_threads()
    assert len(attempts) == 3  # the first look, the write, and a last read
