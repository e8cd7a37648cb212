"""Forks and their policies."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Generic, Literal, NamedTuple, Protocol, TypeAlias, TypeVar

from msgspec import Struct

from orchestrator.plan.failure import Failure
from orchestrator.plan.nodes import Node, Step
from orchestrator.plan.scope import Expr, Scope
from orchestrator.plan.source import Branch
from orchestrator.values import Json

_MOST_FAILURES = re.compile(r"(?P<count>[0-9]{1,9})|(?P<percent>100|[0-9]{0,2}\.[0-9]{1,9}|[0-9]{1,2}) ?%")


class FailureLimit(NamedTuple):
    """How many of a fork's branches may fail before it is stopped."""

    number: int = 0
    percent: Decimal = Decimal(0)

    @classmethod
    def read(cls, written: Json) -> FailureLimit:
        """Raises ValueError, which says what it should be."""
        if not (found := _MOST_FAILURES.fullmatch(str(written).strip())):
            raise ValueError('should be a whole number, or a percentage such as "2%"')
        return cls(int(found["count"] or 0), Decimal(found["percent"] or 0))

    def among(self, width: int) -> int:
        return self.number or int(width * self.percent / 100)


class ForkPolicy(NamedTuple):
    limit: int = 0  # branches under way at once, across the fleet; 0 is no limit
    compete: bool = False  # the first branch to end decides
    # cancel: stop the others and fail. finish: let the others end, then fail. go_on: leave it to `Fork.gather`.
    on_failure: Literal["cancel", "finish", "go_on"] = "cancel"
    max_failures: FailureLimit | None = None  # "finish" until more than this have failed, and then "cancel"


class Member(Struct, gc=False):  # a wide fork has many, and they make no cycles
    """A branch that starts at a node of a plan, with an item that it reads as `Scope.arguments`."""

    node: Node
    number: str  # added to the names of its steps
    item: Json
    plan: str = ""  # the node's, if that is not the fork's


T = TypeVar("T")


@dataclass
class Lazily(Generic[T]):
    """Branches that are made as they are stored, so that a million are never in memory together."""

    count: int
    made: Iterator[T]

    def __len__(self) -> int:
        return self.count

    def __iter__(self) -> Iterator[T]:
        return self.made


Many: TypeAlias = list[T] | Lazily[T]


class Fanout(NamedTuple):
    policy: ForkPolicy = ForkPolicy()
    branches: Many[Branch] | None = None  # None runs `Fork.branches`
    memo: Json = None  # handed to `Fork.gather`
    members: Many[Member] | None = None  # in place of `branches`, for a fork that has `Fork.numbered`
    data: Json = None  # the first `Scope.data` of members, which get no copy of the lane's


class BranchEnd(NamedTuple):
    result: Json  # `Fork.result`, for a branch that succeeded
    failure: Failure | None
    started: int  # epoch milliseconds
    ended: int


class Joined(Protocol):
    """A fork whose join is due."""

    @property
    def memo(self) -> Json: ...

    @property
    def winner(self) -> int | None:
        """The branch that decided a race."""

    @property
    def had_optional_failure(self) -> bool:
        """Whether an optional step failed in some branch."""

    @property
    def opened(self) -> int:
        """Epoch milliseconds."""

    def failure(self) -> Failure | None:
        """One failure that stands for all the branches that ended with one, permissive steps included."""

    def results(self) -> Iterator[Json]:
        """The `result` of each of `ends`, which is quicker to get."""

    def ends(self) -> list[BranchEnd]:
        """Every branch in declared order; of a race, the winner alone."""


class Gathered(NamedTuple):
    output: Json
    with_errors: bool = False
    opener_output: Json = None  # replaces the `{}` that the opener recorded


@dataclass(kw_only=True, eq=False)
class Fork(Step):
    """Branches side by side. The step stays open until they are joined, so its name and output are the join's."""

    name: str
    branches: list[Node] = field(default_factory=list)
    fanout: Callable[[Scope, Json], Fanout]
    gather: Callable[[Scope, Joined], Gathered]
    result: Expr[Json] | None = None  # evaluated in each branch as it ends
    opener: Step | None = None  # names a second entry, for formats that write the fork and its join apart
    is_race: bool = False  # where that is known at load; only shown, since `fanout` decides
    released_by: frozenset[str] | None = None  # these steps release the join, while other branches go on
    # With this, they do not release it themselves. It is asked whenever one has ended, until it answers True or
    # raises, or every branch has ended.
    is_released: Expr[bool] | None = None
    # With this, `branches` are patterns for any number of members. Those in the set have a number in their names.
    numbered: frozenset[Node] | None = None
    # Of a race that is won: the ids under which somebody may wait for the results of its losers' tasks.
    lost_ids: Callable[[Scope, Joined], list[str]] | None = None
    is_aside: bool = False  # it runs callbacks, and the outcome of what came before it stands

    def children(self) -> Iterable[Node]:
        return self.branches
