"""A fleet's formats, with text from outside at its worst."""

import io
import json
import re
from dataclasses import replace
from html.parser import HTMLParser

from ClusterShell.NodeSet import NodeSet
from hypothesis import given, settings
from hypothesis import strategies as st

from preflight import formats
from preflight.commands.fleet.merge import merge
from preflight.commands.fleet.report_text import reports_in
from preflight.formats.summary import fold_names
from tests.samples import hostile_reports, node, sample


@given(st.sets(st.from_regex(r"(gpu|r[12]n)[0-9]{0,3}(-ib)?", fullmatch=True), min_size=1))
def test_clustershell_unfolds_what_we_fold(names):
    assert set(NodeSet(fold_names(names).replace(" ", ","))) == names


@given(st.data(), st.sampled_from([None, -1, 10**400, "x", [], [1], {}, {"a": 1}]))
def test_a_report_with_any_field_changed_is_merged_or_refused(data, value):
    document = owner = node("n", [1.0]).to_dict()
    while True:
        key = data.draw(
            st.sampled_from(list(owner) if isinstance(owner, dict) else range(len(owner)))
        )
        if not (
            isinstance(owner[key], (dict, list)) and owner[key] and data.draw(st.integers(0, 5))
        ):
            break
        owner = owner[key]
    owner[key] = value
    try:
        hosts = list(reports_in(io.StringIO(json.dumps(document))))
    except ValueError:
        return
    assert all(rendered(name, merge(hosts)) for name in formats.FORMATS["fleet"])


def rendered(name, fleet):
    return formats.load(name, "fleet").render(fleet, formats.PLAIN)


class Markup(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.seen = set()
        self.feed(page)

    def handle_starttag(self, tag, attributes):
        self.seen.update({tag, *(f"{name}=" for name, _ in attributes)})


def fleet_of(report):
    return merge(list(reports_in(io.StringIO(json.dumps(report.to_dict())))))


@settings(max_examples=20)
@given(hostile_reports())
def test_outside_text_stays_text(report):
    fleet = fleet_of(report)
    assert Markup(rendered("html", fleet)).seen <= Markup(rendered("html", fleet_of(sample()))).seen
    assert json.loads(rendered("json", fleet))["hosts"][0]["host"] == report.host
    for name in formats.FORMATS["fleet"]:
        for line in rendered(name, fleet).split("\n"):
            assert line.isprintable()
            assert not re.search(r"^\s*::|##(vso)?\[", line)
            assert name != "table" or len(line) <= 80


def words_of(fleet, verbose=False):
    table = formats.load("table", "fleet").render(fleet, formats.Style(verbose=verbose))
    return " ".join(table.split())


def test_every_device_with_the_same_finding_is_named():
    one = sample(summary="it is broken", host="n1")
    devices = tuple(replace(one.devices[1], id=f"cuda:{index}") for index in range(8))
    fleet = merge([replace(one, devices=devices), replace(one, host="n2")])
    for verbose in (False, True):
        assert "n1 cuda:0-7: it is broken n2 cuda:1: it is broken" in words_of(fleet, verbose)
    assert "n1 cuda:0-7, n2 cuda:1" in rendered("html", fleet)
    diagnosis = fleet.to_dict()["diagnoses"][0]
    assert diagnosis["devices"] == {"n1": [device.id for device in devices], "n2": ["cuda:1"]}


def test_every_slow_device_is_named_though_their_rates_differ():
    usual = [node(name, [2900] * 4) for name in "abc"]
    fleet = merge([*usual, node("d", [1000, 1100, 2900, 1300])])
    assert "d cuda:0-1,3, for example cuda:0: memory-sweep: 1000 GB/s" in words_of(fleet)
    assert "d cuda:3: memory-sweep: 1300 GB/s" in words_of(fleet, verbose=True)


def test_only_hosts_that_are_to_blame_are_excluded():
    causes = {"n10": "wrong-result", "n2": "network-fault", "n3": "inconclusive", "n4": None}
    reports = [sample(cause, host=host) for host, cause in causes.items()]
    assert formats.load("exclude", "fleet").render(merge(reports)) == "n2,n10\n"


@given(st.lists(hostile_reports(), min_size=1, max_size=3))
def test_the_excluded_hosts_are_only_ever_names(reports):
    assert re.fullmatch(
        r"(\w[\w.-]*,?)*\n", formats.load("exclude", "fleet").render(merge(reports)), re.A
    )
