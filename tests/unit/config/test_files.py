"""Which files are read, which of them wins, and what is refused."""

import os
import shlex
import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st

from preflight.cli import typer_app
from preflight.cli.commands import COMMANDS
from preflight.commands.config import listing
from preflight.commands.fleet.configuration import Configuration
from preflight.config import files, toml_text, variables
from preflight.core.errors import UsageError
from preflight.core.options import ROWS
from preflight.formats import config_toml
from preflight.runner.plan import make_options
from tests.fakes.pool import FakePool, problems
from tests.samples import hostile_text

GIB = 1 << 30
WAIVER = '[[override]]\ncheck = "ecc"\nstatus = "ignore"\nreason = "ticket {}"\n'
SCRIPT = '[[script]]\nname = "site-{}"\ncommand = ["true"]\n'
as_root = pytest.mark.skipif(os.geteuid(), reason="needs root")


def test_each_source_is_stronger_than_the_one_before(write):
    given = {}
    assert make_options(given).wait == 0
    for seconds, kind in enumerate(("site", "user", "project", "named"), 1):
        path = write(kind, f"wait = {seconds}")
        given = {"config": path} if kind == "named" else given
        assert make_options(given).wait == seconds
    assert make_options({**given, "setting": "wait = 5"}).wait == 5
    assert make_options({**given, "setting": "wait = 5", "wait": 0}).wait == 0
    assert make_options({"no_project_config": True}).wait == 2
    assert make_options({"no_config": True}).wait == 0


def test_limits_are_replaced_while_overrides_and_scripts_accumulate(write):
    for number, kind in enumerate(("site", "user"), 1):
        limit = f"[limits]\ngemm.min_share_of_peers = 0.{number}\n"
        write(kind, limit + WAIVER.format(number) + SCRIPT.format(number))
    policy = make_options({}).policy
    assert policy.limits == {"gemm.min_share_of_peers": 0.2}
    assert [each.reason for each in policy.overrides] == ["ticket 1", "ticket 2"]
    assert list(policy.scripts) == ["site-1", "site-2"]
    assert make_options({"setting": 'limits.gemm.min_share_of_peers = "80%"'}).policy.limits == {}


def test_false_resets_an_option_and_a_path_is_relative_to_its_file(write):
    site = write("site", 'history = "runs.db"\nstrict = true')
    assert make_options({}).history == str(site.with_name("runs.db"))
    write("user", "history = false")
    options = make_options({"strict": False})
    assert (options.history, options.strict) == (None, False)


@pytest.mark.parametrize(
    ("content", "given", "name", "expected"),
    [
        ('memory = "1GiB"', {}, "memory", None),
        ('memory = "1GiB"', {"level": "standard"}, "memory", (GIB, False)),
        ('duration = "1h"', {}, "level", "quick"),
        ('framework = "torch"\npython = "/bin/sh"', {"level": "passive"}, "python", None),
        ('level = "quick"', {"only": "gemm"}, "level", "standard"),
        ('skip = ["ecc", "xid"]', {"only": "ecc"}, "skip", {"xid"}),
        ('skip = ["free", "rdma"]', {"min_free": "9%"}, "skip", {"rdma"}),
        ('only = "init"', {"path": "/", "framework": "jax"}, "only", {"init", "paths", "jax"}),
    ],
)
def test_a_files_option_gives_way_to_the_run_that_was_asked_for(
    write, content, given, name, expected
):
    write("site", content)
    assert getattr(make_options(given), name) == expected


@pytest.mark.parametrize(
    "content",
    [
        "strict = false",
        'skip = "ecc"',
        'python = "./evil"',
        'history = "/etc/x"',
        "limits = {}",
        "override = []",
        "script = []",
    ],
)
def test_a_checkout_may_set_only_what_its_job_needs(write, content):
    path = write("project", content)
    with pytest.raises(UsageError, match=f"^{path}: {content.split()[0]}: a project's file is not"):
        make_options({})


@pytest.mark.parametrize(
    ("site", "project", "of_40_and_80"),
    [
        ('min_free = "20GiB"', 'min_free = "1GiB"', (20, 20)),
        ('min_free = "20GiB"', 'min_free = "30GiB"', (30, 30)),
        ('min_free = "30GiB"', 'min_free = "50%"', (30, 40)),
        ('min_free = "20GiB"', "min_free = false", (20, 20)),
        ("limits.free-memory.min_share = 0.75", 'min_free = "1%"', (30, 60)),
        ("", 'min_free = "10%"', (4, 8)),
    ],
)
def test_a_checkout_cannot_lower_the_sites_minimum(write, site, project, of_40_and_80):
    write("site", site)
    write("project", project)
    minimum = make_options({}).min_free
    assert (minimum.of(40 * GIB) / GIB, minimum.of(80 * GIB) / GIB) == of_40_and_80


def test_a_checkout_cannot_get_under_a_limit_of_a_stronger_file(write):
    write("project", "min_disk = 0")
    assert make_options({"setting": 'limits.disk.min_free = "5GiB"'}).min_disk.of(0) == 5 * GIB


def test_inside_a_job_only_the_projects_count_applies(write, monkeypatch):
    write("site", 'expect = 8\ndevice = "cuda:4-7"')
    write("project", "expect = 2")
    monkeypatch.setenv("PREFLIGHT_RESERVATION", "0123456789abcdef")
    assert (make_options({}).expect, "device" in make_options({}).given) == (2, False)


def test_a_checkout_cannot_lower_a_count(write):
    write("site", "expect = 8\nmin_ports = 2")
    write("project", "expect = 1\nmin_ports = 4")
    assert (make_options({}).expect, make_options({}).min_ports) == (8, 4)


@pytest.mark.parametrize(
    "content",
    [
        b"[broken",
        b"\xff\xfe",
        b'dependencies = ["preflight"',
        b"x" * (5 << 20),
        b"[tool]\nother = 1 # preflight",
    ],
    ids=len,
)
def test_a_pyproject_that_is_not_about_us_is_no_error(write, content):
    write("project", content)
    assert make_options({}).policy.options == {}


def test_a_pyproject_that_is_a_pipe_or_is_gone_is_not_read(write, tmp_path):
    os.mkfifo("pyproject.toml")
    assert make_options({}).policy.unread_file is None
    os.unlink("pyproject.toml")
    tmp_path.rmdir()
    write("site", "wait = 3")
    assert make_options({}).wait == 3


@as_root
@pytest.mark.parametrize("kind", ["site", "user"])
@pytest.mark.parametrize(
    ("owner", "group", "mode", "words"),
    [(1, 0, 0o644, "does not own"), (0, 0, 0o646, "can write"), (0, 1, 0o664, "can write")],
)
def test_root_refuses_a_file_that_others_control(write, kind, owner, group, mode, words):
    path = write(kind, "wait = 3")
    os.chown(path, owner, group)
    path.chmod(mode)
    with pytest.raises(UsageError, match=f"^{path}: .*{words}"):
        make_options({})
    chosen = path.rename(path.with_name("chosen.toml"))
    assert make_options({"config": chosen}).wait == 3


def test_a_file_that_does_not_answer_is_no_pass(write, monkeypatch):
    path, answers = write("user", "strict = true"), threading.Event()
    monkeypatch.setattr(files, "READ_SECONDS", 0.5)
    monkeypatch.setattr(files, "_read", lambda *_: answers.wait())
    report = FakePool().run()
    answers.set()
    assert (report.verdict, problems(report)) == ("error", {"config": ("error", "timeout")})
    assert str(path) in str(report).replace("\n  ", "")


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("min_fre = 1", "unknown key 'min_fre'; did you mean min_free?"),
        ("min_free = 20", "min_free: cannot use 20; add a unit"),
        ("wait = {a = 1}", "wait: cannot use"),
        ("strict = 2", "strict: cannot use 2"),
        ('skip = "eccc"', "skip: cannot use 'eccc'; did you mean ecc?"),
        ('baseline = "absent.json"', "baseline: cannot use"),
        ('config = "other.toml"', "unknown key 'config'"),
        ("wait = ", "it is not valid TOML"),
        ("wait = " + "[" * 5000, "it is not valid TOML"),
        ("#" * 70000, "over the limit of 64 KiB"),
        ("wait = 1".encode("utf-16"), "it is not in UTF-8"),
        ("[limits]\ngemm.min_share_of_peer = 1", "did you mean gemm.min_share_of_peers?"),
        ("[limits]\ngemm.min_share_of_peers = 70", "gemm.min_share_of_peers: cannot use 70"),
        ("[limits]\ngemm.min_share_of_peers = nan", "cannot use nan"),
        ("[limits]\ndeadline.call = 0", "give a time above zero"),
        ("[limits]\nwait = 1", "move it above the first table"),
        ('[override]\ncheck = "ecc"', "in double brackets"),
        ('[[override]]\ncheck = "ecc"\nstatus = "ignore"', "override 1: reason:"),
        ('[[override]]\nstatus = "warn"', "override 1: Object missing required field `check`"),
        (
            '[[override]]\ncheck = "ec"\nstatus = "warn"',
            "check: cannot use 'ec'; did you mean ecc?",
        ),
        (WAIVER + 'host = "a"', "did you mean hosts?"),
        (WAIVER + 'until = "soon"', "override 1: until:"),
        (WAIVER + 'device = "cuda:0"', "an index can change"),
        (
            WAIVER.replace("ecc", "lost-devices") + 'device = "GPU-1"',
            "checks the host, not a device",
        ),
        (WAIVER + "device = []", "device: cannot use"),
        (WAIVER + 'hosts = ""', "hosts: cannot use"),
        (WAIVER + 'cause = "wrong-result"', "wrong data cannot be waived"),
        ('[[script]]\nname = "a"\ncommand = "ls /"', "no shell is used"),
        ('[[script]]\nname = "ecc"\ncommand = ["true"]', "preflight uses that name"),
        (SCRIPT.format(1) * 2, "script 2: name:"),
        (SCRIPT.format(1) + 'failure = "faulty"', "only a device can be faulty"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_bad_input_gets_one_line_with_the_file_and_the_key(write, content, words):
    path = write("user", content)
    with pytest.raises(UsageError) as caught:
        make_options({})
    assert str(caught.value).startswith(f"{path}: ")
    assert words in str(caught.value)
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize("kind", ["site", "project"])
def test_a_byte_order_mark_and_crlf_change_nothing(write, kind):
    content = write(kind, 'wait = 3\nmin-free = "2GiB"\n').read_bytes()
    clean = make_options({"seed": 1})
    write(kind, b"\xef\xbb\xbf" + content.replace(b"\n", b"\r\n"))
    assert make_options({"seed": 1}) == clean
    assert clean.wait == 3


def essentials(options):
    policy = options.policy
    entries = [toml_text.table_of(each) for each in (*policy.overrides, *policy.scripts.values())]
    values = {name: getattr(options, name) for name in ROWS if "config" not in name}
    return {**values, "setting": None}, policy.limits, [{**each, "file": ""} for each in entries]


def test_the_listing_is_a_file_that_says_the_same(write):
    limits = '[limits]\n"shm.min_free" = "1GiB"\n"deadline.call" = 0.25\n'
    site = write("site", f'skip = ["xid"]\n{limits}{WAIVER.format(1)}until = 2020-01-02\n')
    project = write("project", "expect = 2")
    write("user", SCRIPT.format(1))
    given = {"seed": "5", "strict": True}
    shown = config_toml.render(listing(given, {"seed": "--seed", "strict": "PREFLIGHT_STRICT"}))
    for line in (f'skip = ["xid"]  # from {site}', "strict = true  # from PREFLIGHT_STRICT"):
        assert line in shown.splitlines()
    before = essentials(make_options(given))
    for path in (site, project, write("user", "")):
        path.unlink()
    assert essentials(make_options({"config": write("named", shown)})) == before


def test_each_default_in_the_listing_can_be_uncommented(write):
    shown = config_toml.render(listing({}, {}))
    lines = [line[1:] if line.endswith("# default") else line for line in shown.splitlines()]
    options = make_options({"config": write("named", "\n".join(lines)), "seed": 1})
    assert essentials(options) == essentials(make_options({"seed": 1}))


def test_the_replay_command_needs_no_file_but_the_sites(write):
    write("site", f'history = "runs.db"\nwait = 9\nstrict = true\n{WAIVER.format(1)}')
    others = [
        write("user", f"[limits]\ndeadline.call = 30\n{WAIVER.format(2)}"),
        write("project", 'min_free = "3GiB"'),
        write("named", 'level = "standard"\nmemory = "1GiB"'),
    ]
    first = make_options({"config": others[-1], "wait": 0, "strict": False})
    for path in others:
        path.unlink()
    words = shlex.split(first.replay_command())[1:]
    parsed = typer_app.build("check").make_context("preflight", words).params
    again = make_options({name: parsed[name] for name in ROWS if parsed[name] not in ((), [])})
    values, *policy = essentials(first)
    assert essentials(again) == ({**values, "history": None}, *policy)


def test_a_replay_command_does_not_show_a_scripts_arguments(write):
    path = write("named", '[[script]]\nname = "a"\ncommand = ["login", "secret"]')
    replay = make_options({"config": path}).replay_command()
    assert f"--config {path}" in replay
    assert "secret" not in replay
    on_a_host = make_options({"setting": Configuration({"config": path}).settings()})
    assert list(on_a_host.policy.scripts) == ["a"]
    assert "secret" not in on_a_host.replay_command()


@given(hostile_text.filter(lambda words: words.strip() and "\udc80" not in words))
def test_any_reason_survives_being_passed_on(words):
    line = (
        f'override = [{{check = "ecc", status = "ignore", reason = {toml_text.value_of(words)}}}]'
    )
    assert line.isprintable()
    assert make_options({"setting": line}).policy.overrides[0].reason == words.strip()


@given(
    st.dictionaries(
        st.sampled_from(sorted(ROWS)),
        st.sampled_from(
            ["1", "-1", "1.5", "true", '""', '"x"', "[1]", "[[]]", "{}", "2020-01-01", "inf"]
        ),
        max_size=3,
    )
)
def test_no_value_gives_anything_but_options_or_a_usage_error(values):
    if "lock_dir" not in values:  # which would be created
        try:
            assert make_options({"setting": [f"{key} = {value}" for key, value in values.items()]})
        except UsageError as error:
            assert "\n" not in str(error)  # noqa: PT017


def test_every_variable_of_every_command_is_known():
    options = (option for name in COMMANDS for option in typer_app.build(name).params)
    names = {option.envvar.removeprefix("PREFLIGHT_") for option in options if option.envvar}
    assert names <= variables.KNOWN


@pytest.mark.parametrize(
    ("name", "meant"),
    [
        ("PREFLIGHT_MIN_FRE", "MIN_FREE"),
        ("PREFLIGHT_DEVICES", "DEVICE"),
        ("preflight_level", "LEVEL"),
        ("PREFLIGHT_SERVICE_HOST", None),
        ("PREFLIGHT_PORT", None),
    ],
)
def test_a_misspelt_variable_is_named_but_another_programs_is_not(monkeypatch, name, meant):
    monkeypatch.setenv(name, "1")
    expected = [f"did you mean PREFLIGHT_{meant}?"] if meant else []
    assert [line.partition("; ")[2] for line in variables.misspelt()] == expected
