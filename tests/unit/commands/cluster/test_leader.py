"""What rank 0 reports when hosts are absent or skipped, on a simulated clock."""

from collections import deque
from dataclasses import replace
from types import SimpleNamespace

import pytest

from preflight import formats
from preflight.commands.cluster import options, roster, settings
from preflight.commands.cluster.leader import Leader
from preflight.commands.cluster.messages import Answer, Checked, Connected, Order, Ready
from preflight.commands.fleet.merge import merge
from preflight.process import run_context, stopwatch
from preflight.runner import plan
from tests.samples import sample

PASSED = Checked(sample(None), "cuda", "H100", 2)
_BUSY = tuple(replace(device, verdict="busy", checked=False) for device in sample(None).devices)
SKIPPED = Checked(replace(sample(None), devices=_BUSY))


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    def sleep(seconds):
        time.now += seconds

    time = SimpleNamespace(now=0.0, monotonic=lambda: time.now, sleep=sleep)
    for module in (roster, run_context, stopwatch):
        monkeypatch.setattr(module, "time", time)


class Mailbox:
    """The hosts that send a message stay responsive, and pass each all-reduce."""

    def __init__(self, messages):
        self.for_leader, self.relay = deque(messages), SimpleNamespace(failure=None)
        self._present, self._reads = {rank for rank, _ in messages if rank}, []

    @property
    def heard(self):
        if self._reads and not self._reads[-1]:  # the roster has just emptied it
            return self._reads.pop()
        if not self._reads:
            self._reads.append(set(self._present))
        return self._reads[-1]

    def to_member(self, rank, message):
        if isinstance(message, Order):
            self.for_leader += [(rank, Answer(message.round, (0.1,))), (rank, Ready())]


def lead(messages, timeout=None, nodes="a,b,c", **given):
    place = settings.resolve(options.parse({"nodes": nodes, "node_rank": 0, **given}), {})
    context = run_context.RunContext(timeout)
    return merge(Leader(plan.make_options({}), place, Mailbox(messages), context).run())


def causes(fleet):
    return {host: each.first.cause for each in fleet.diagnoses for host in each.hosts}


def excluded(fleet):
    return formats.load("exclude", "fleet").render(fleet).strip()


@pytest.mark.parametrize("timeout", [20, 60, 61, None])
def test_an_absent_host_is_named_before_the_timeout_ends_the_run(timeout):
    fleet = lead([(0, PASSED), (1, PASSED)], timeout, join_timeout="60s")
    assert causes(fleet) == {"c": "unreachable"}
    assert excluded(fleet) == "c"
    assert [each.result for each in fleet.all_reduces()] == ["exact"]


@pytest.mark.parametrize(
    ("waited", "cause", "blamed"), [(5, "unreachable", "c"), (50, "inconclusive", "")]
)
def test_an_absent_host_is_not_blamed_if_rank_0_was_late(waited, cause, blamed):
    fleet = lead([(0, PASSED), (1, Connected(waited)), (1, PASSED)], join_timeout="60s")
    assert causes(fleet) == {"c": cause}
    assert excluded(fleet) == blamed
    assert fleet.exit_code == 1


@pytest.mark.parametrize("nodes", ["a", "a,b,c"])
def test_a_minimum_bandwidth_is_not_met_if_all_hosts_are_skipped(nodes):
    messages = [(rank, SKIPPED) for rank in range(len(nodes.split(",")))]
    assert lead(messages, nodes=nodes).exit_code == 0
    fleet = lead(messages, nodes=nodes, min_bandwidth="100")
    assert causes(fleet) == dict.fromkeys(nodes.split(","), "inconclusive")
    assert fleet.exit_code == 1


def test_a_single_host_that_does_not_finish_its_checks_has_a_finding():
    assert causes(lead([], timeout=5, nodes="a")) == {"a": "interrupted"}
