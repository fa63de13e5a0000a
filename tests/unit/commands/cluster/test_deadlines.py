"""The deadlines of a run follow those of its library."""

from collections import deque
from types import SimpleNamespace

import pytest

from preflight.checks.interconnect import all_reduce
from preflight.commands.cluster import leader, member, settings
from preflight.commands.cluster.messages import Answer, Checked, Ready
from preflight.commands.cluster.options import parse
from preflight.core.finding import passed
from preflight.core.report import error_report
from preflight.frameworks.collectives import LIBRARIES
from preflight.process.run_context import RunContext
from preflight.runner import plan
from tests.fakes.pool import FakePool

HCCL_GIVES_UP = 140
TWO_HOSTS = {"nodes": "a,b", "node_rank": "0"}


class Hosts:
    """A mailbox whose hosts answer each order at once."""

    def __init__(self, backend):
        checked = Checked(error_report("a", "run", "internal", ""), backend, "chip", 1)
        self.for_leader, self.heard = deque([(0, checked), (1, checked)]), {1}
        self.relay, self.orders = SimpleNamespace(failure=None), []

    def to_member(self, rank, order):
        self.orders.append(order)
        self.for_leader += [(rank, Answer(order.round, (0.1,))), (rank, Ready())]


@pytest.mark.parametrize(
    ("backend", "typed", "seconds"),
    [("cuda", None, 120), ("ascend", None, 160), ("ascend", "20s", 20)],
)
def test_a_round_has_its_librarys_deadline(backend, typed, seconds):
    place, hosts = (
        settings.resolve(parse({**TWO_HOSTS, "round_timeout": typed}), {}),
        Hosts(backend),
    )
    leader.Leader(plan.make_options({}), place, hosts, RunContext()).run()
    assert {order.seconds for order in hosts.orders} == {seconds}


def test_on_one_host_and_under_fleet_hccl_gives_up_first():
    team = SimpleNamespace(library=LIBRARIES["ascend"], all_reduce=lambda place, seconds: seconds)
    group = SimpleNamespace(ids=["ascend:0"])
    assert all_reduce.on_this_host(group, team, plan.make_options({})) > HCCL_GIVES_UP
    assert settings.longest_round(parse({})) > HCCL_GIVES_UP


def test_ranks_that_were_ended_start_again_before_the_first_round(monkeypatch):
    events = []

    def all_reduce_here(self, results, devices):
        self._team = SimpleNamespace(start=lambda: events.append("start"))
        return passed("")

    monkeypatch.setattr(member.Member, "_all_reduce_here", all_reduce_here)
    mailbox = SimpleNamespace(to_leader=lambda message: events.append(type(message)))
    options = plan.make_options({"device": "cuda"})
    with FakePool() as pool:
        member.Member(pool, options, settings.resolve(parse(TWO_HOSTS), {}), mailbox).check()
    assert events == ["start", Checked]
