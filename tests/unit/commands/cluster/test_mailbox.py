"""What another host sends is bounded data, however it is cut up or damaged."""

import contextlib
import pickle

import pytest

from preflight.commands.cluster import mailbox, options, settings
from preflight.commands.cluster.messages import Hello
from preflight.commands.cluster.roster import Roster

PLACE = settings.resolve(options.parse({"nodes": "a,b", "node_rank": "0"}), {})
HELLO = '{"type": "Hello", "name": "b", "hosts": 2, "version": "9"}\n'


@pytest.fixture
def box():
    with contextlib.closing(mailbox.Mailbox(PLACE, "/no/relay/is/needed")) as made:
        yield made


def hear(box, text, size=1000):
    for start in range(0, len(text), size):
        box._receive({"peer": 1, "text": text[start : start + size]})


@pytest.mark.parametrize("size", [1, 7, 1000])
def test_pieces_are_joined_and_heartbeats_left_out(box, size):
    hear(box, f"\n{HELLO}\n\n", size)
    assert (list(box.for_leader), box.heard) == ([(1, Hello("b", 2, "9"))], {1})


@pytest.mark.parametrize(
    "line",
    [
        HELLO[:20],
        HELLO.replace("2", '"2"').strip(),
        '{"type": "End", "code": 0, "check": null, "all_reduces": []}',
        repr(pickle.dumps(Hello)),
        "[" * 100_000,
        HELLO.replace('"b"', f'"{"b" * 2 * mailbox.MAX_MESSAGE_BYTES}"').strip(),
    ],
    ids=["cut", "wrong type", "not its message", "pickle", "deep", "long"],
)
def test_a_host_that_sends_anything_else_is_named(box, line):
    roster = Roster(PLACE, box)
    hear(box, line)
    assert len(box._pieces[1]) <= mailbox.MAX_MESSAGE_BYTES + 1000
    hear(box, "\n")
    roster.wait(roster.hosts[1:], lambda host: False, 5, lambda: True)
    assert "damaged, or over the limit of 1 MiB" in roster.hosts[1].lost.summary


def test_a_flood_of_messages_is_not_kept(box):
    hear(box, HELLO * 1000)
    assert len(box.for_leader) == 32


def test_another_release_takes_no_part(box):
    roster = Roster(PLACE, box)
    hear(box, HELLO)
    roster.wait(roster.hosts[1:], lambda host: False, 5, lambda: True)
    assert "it runs release 9 for 2 hosts" in roster.hosts[1].lost.summary


def test_a_name_that_is_no_text_still_arrives(box):
    hear(box, mailbox.line_of(Hello("\u00e9\udcff", 2, "9")))
    assert list(box.for_leader) == [(1, Hello("\u00e9?", 2, "9"))]
