"""Forks and their policies."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Protocol

from orchestrator.plan.failure import Failure
from orchestrator.plan.nodes import Node, Step
from orchestrator.plan.scope import Expr, Scope
from orchestrator.plan.source import Branch
from orchestrator.values import Json


class ForkPolicy(NamedTuple):
    limit: int = 0  # branches under way at once, across the fleet; 0 is no limit
    compete: bool = False  # the first branch to end decides
    # cancel: stop the others and fail. finish: let the others end, then fail. go_on: leave it to `Fork.gather`.
    on_failure: Literal["cancel", "finish", "go_on"] = "cancel"


class Fanout(NamedTuple):
    policy: ForkPolicy = ForkPolicy()
    branches: Sequence[Branch] | None = None  # None runs `Fork.branches`
    memo: Json = None  # handed to `Fork.gather`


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
    released_by: frozenset[str] | None = None  # these steps release the join, while other branches go on
    # With this, they do not release it themselves. It is asked whenever one has ended, until it answers True or
    # raises, or every branch has ended.
    is_released: Expr[bool] | None = None

    def children(self) -> Iterable[Node]:
        return self.branches
