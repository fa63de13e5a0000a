"""What the hosts say to each other. It travels as JSON, and is checked against these types."""

from typing import Annotated, Literal, Optional, Union, get_args

import msgspec

from preflight.core.report import AllReduce, CheckResult, Report
from preflight.core.vendors import MAX_DEVICES

# The likeliest root cause is first. If one host's ranks crash, the others get follow-on errors.
Problem = Literal["wrong", "crashed", "unfinished", "failed", "cancelled"]
PROBLEMS = get_args(Problem)


class _Message(msgspec.Struct, tag=True, frozen=True):
    pass


class Hello(_Message, frozen=True):
    """A host has joined, and is running its own checks."""

    name: str
    hosts: int
    version: str


class Connected(_Message, frozen=True):
    """A host has reached rank 0, after it had tried for this long."""

    seconds: float


class Checked(_Message, frozen=True):
    """The result of a host's own checks. With no ranks, it takes no further part."""

    report: Report
    backend: str = ""
    model: str = ""
    ranks: Annotated[int, msgspec.Meta(ge=0, le=MAX_DEVICES)] = 0
    domain: str = ""  # the NVLink domain, if that joins several hosts
    starved: str = ""  # why its ranks cannot reach their full speed


class Answer(_Message, frozen=True):
    """How a round went on one host."""

    round: int
    seconds: tuple[float, ...] = ()
    problem: Optional[Problem] = None
    summary: str = ""


class Ready(_Message, frozen=True):
    """A host can take the next order. After a failure, its ranks have to start again first."""


class Goodbye(_Message, frozen=True):
    """A host is leaving: after the end, or because it was stopped."""


class Order(_Message, frozen=True):
    """Take part in an all-reduce."""

    round: int
    group: int
    first_rank: int
    size: int
    seed: int
    seconds: float


class Cancel(_Message, frozen=True):
    """Stop waiting in this round, since another host has failed in it."""

    round: int


class End(_Message, frozen=True):
    """The run's exit code, and what was found about this host."""

    code: int
    check: Optional[CheckResult]
    all_reduces: tuple[AllReduce, ...]


ToLeader = Union[Hello, Connected, Checked, Answer, Ready, Goodbye]
ToMember = Union[Order, Cancel, End]
