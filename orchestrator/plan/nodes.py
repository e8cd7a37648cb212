"""The nodes of a plan, but for forks. A dialect gives them behaviour through functions of a Scope."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from types import MappingProxyType
from typing import Any, NamedTuple, TypeAlias

from msgspec import Struct

from orchestrator.plan.failure import Ending, Failure
from orchestrator.plan.rules import Rules
from orchestrator.plan.scope import Expr, Scope
from orchestrator.plan.source import Launch, Replacement
from orchestrator.spelling import Slip
from orchestrator.values import Json

# As a step's name: the name of the generated branch that it runs in.
BRANCH_NAME = "\0"

Routing: TypeAlias = tuple[tuple[str, str | int], ...]  # options of Celery's, such as a queue, that win over a task's
Work: TypeAlias = "Task | Callable[[], Json] | Launch | Pause | Ending"


def no_input(scope: Scope) -> Json:
    return {}


@dataclass(kw_only=True, eq=False)
class Node:
    label: str | None = None  # what a Jump calls it; unique in its workflow
    origin: str = ""  # where the file has it; failures raised here carry this

    # Set by the Workflow that holds the node.
    id: int = field(init=False, default=-1)  # what runs store; see layout.py
    order: int = field(init=False, default=-1)  # as written
    parent: Node | None = field(init=False, default=None, repr=False)
    following: Node | None = field(init=False, default=None, repr=False)

    def children(self) -> Iterable[Node]:
        return ()


@dataclass(kw_only=True, eq=False)
class Sequence(Node):
    steps: list[Node]

    def children(self) -> Iterable[Node]:
        return self.steps


@dataclass(kw_only=True, eq=False)
class Jump(Node):
    """Go to the labelled node, or with `past` to whatever follows it. A jump cannot leave a branch."""

    to: str
    past: bool = False


class Tolerance(Enum):
    STRICT = auto()
    OPTIONAL = auto()  # a failure is noted and forgotten
    PERMISSIVE = auto()  # a failure is noted, the sequence goes on, and the run fails later


@dataclass(kw_only=True, eq=False)
class Step(Node):
    """A node with an input and an output. If it has a name, it has an entry in the run's record."""

    name: str | None = None
    kind: str = ""  # the record's taskType
    title: str = ""  # the record's taskDefName
    input: Expr[Json] = no_input
    rules: Callable[[Scope, Json], Rules | None] | None = None
    tolerance: Tolerance = Tolerance.STRICT
    # Sees the output before it is recorded, and may set `scope.data` or raise.
    after: Callable[[Scope, Json], None] | None = None
    # Makes the output from a small stored memo, only when something reads it.
    view: Callable[[Scope, Json], Json] | None = None


@dataclass(kw_only=True, eq=False)
class Compute(Step):
    """Quick work with no effect outside the run. It needs no message of its own."""

    output: Callable[[Scope, Json], Json]


class Task(Struct, frozen=True):
    """A Celery task and its arguments. Keywords that it does not take are dropped, and a parameter keeps its
    default if it is given a `MissingKey`, or by position NOTHING."""

    name: str
    kwargs: Mapping[str, Json]
    args: tuple[Json, ...] = ()
    hint: str = ""  # added to the failure when no worker has the task
    slips: tuple[Slip, ...] = ()  # keys that resemble one left at the workflow's default; refused unless it takes them
    is_exact: bool = False  # every keyword is passed, as Celery does
    routing: Routing = ()
    request: Mapping[str, Json] = MappingProxyType({})  # its own part of `self.request`, such as its id or time limits
    may_add: bool = False  # it ends a member of a group, so it can call `self.add_to_chord()`
    is_followed: bool = False  # in a chain
    failed: Json = None  # for an errback: what it is told of the failure, in front of its own arguments


class Timing(NamedTuple):
    """When a step may start, in epoch seconds."""

    earliest: float | None
    latest: float | None


@dataclass(kw_only=True, eq=False)
class Call(Step):
    """Work that takes a worker's slot: a Celery task, or a function that performs an action."""

    name: str
    # From the input; it must not perform anything. A step whose kind is chosen at run time may instead give what a
    # Child, a Wait or a Stop would, and then acts as one. `output` gets a child run's ChildEnd.
    work: Callable[[Scope, Json], Work]
    kind_of: Callable[[Json], str] | None = None  # the record's taskType, from the input
    output: Callable[[Json], Json] | None = None  # shapes what the work returned
    task: str | None = None  # the Celery task, where it is known at load, so that chains can be routed ahead
    routing: Routing = ()  # likewise
    timing: Callable[[Scope, float], Timing] | None = None  # gets the time when the step became due
    replace: Callable[[Scope, Any], Replacement] | None = None  # gets what its task gave to `self.replace()`
    # Gets its task's result, and all that it gave to `self.add_to_chord()`.
    add_members: Callable[[Json, list[Any]], Replacement] | None = None
    # Its input depends only on constants, the run's input and the branch's item. If it has a `task` too, its `after`
    # and its fork's `result` use nothing of the lane but `scope.data`.
    input_is_static: bool = False
    awaits_signal: bool = False  # after the work, the step stays open until a signal completes it
    # For polling. Gets the input, an output and how many there have been, and gives the seconds until the work is
    # done again, in which no slot is held. None completes the step with that output.
    again: Callable[[Scope, Json, Json, int], float | None] | None = None


class Pause(NamedTuple):
    until: float | None  # epoch seconds; None waits for a signal alone
    output: Json = None


@dataclass(kw_only=True, eq=False)
class Wait(Step):
    """A timer that holds no slot. A signal to its name ends it early, with the signal's output."""

    pause: Callable[[Scope, Json], Pause]
    on_timer: Expr[Json] | None = None  # its output if no signal came


@dataclass(kw_only=True, eq=False)
class Choice(Step):
    """Completes as soon as it has chosen. What follows it waits for the chosen case."""

    choose: Callable[[Scope, Json], tuple[int | None, Json]]  # the case to run, if any, and the output
    cases: list[Node]
    case_names: tuple[str, ...] = ()  # only shown

    def children(self) -> Iterable[Node]:
        return self.cases


class Pass(NamedTuple):
    number: int  # from 0
    item: Json
    total: int | None


class LoopEnd(NamedTuple):
    passes: int
    collected: list[Json]
    broken: bool  # a Jump went past the loop


@dataclass(kw_only=True, eq=False)
class Loop(Step):
    body: Node
    items: Callable[[Scope, Json], list[Json]] | None = None  # read once; the loop ends with them
    proceed: Callable[[Scope, Pass], bool]  # asked before every pass, the first too
    collect: Expr[Json] | None = None  # a value to keep from each pass
    memo: Callable[[Scope, Pass], Json] | None = None  # what `proceed` notes as a pass begins, for a rerun inside it
    output: Callable[[Scope, LoopEnd], Json]
    suffix: str = ""  # added to the names of the steps inside, with {} as the pass from 1, or {index} from 0

    def children(self) -> Iterable[Node]:
        return (self.body,)


class Catch(NamedTuple):
    """A Try's answer to a failure: run the body again after exactly this delay, or else run the handler."""

    retry_in: float | None = None
    then_fails: bool = False  # the failure goes on after the handler, and a retry goes on from the step that failed


@dataclass(kw_only=True, eq=False)
class Try(Step):
    body: Node
    # Gets the failure, the retries so far and the seconds since the first attempt, with `scope.data` as the
    # failure left it. None lets the failure pass.
    catch: Callable[[Scope, Failure, int, float], Catch | None] | None = None
    handler: Node | None = None
    timeout: Expr[float] | None = None  # seconds for each attempt of the body
    output: Expr[Json] = no_input

    def children(self) -> Iterable[Node]:
        return (self.body, self.handler) if self.handler else (self.body,)


@dataclass(kw_only=True, eq=False)
class Undoable(Step):
    """If `body` succeeds and the run does not, `undo` runs as a member of a fork, before the run ends. That member's
    item is a pair: what `arguments` gave, and the output of the step that ended the body."""

    body: Node
    undo: Node
    arguments: Expr[Json]

    def children(self) -> Iterable[Node]:
        return (self.body, self.undo)


class ChildEnd(NamedTuple):
    id: str
    output: Json


@dataclass(kw_only=True, eq=False)
class Child(Step):
    """Run another workflow and wait for it."""

    name: str
    launch: Callable[[Scope, Json], Launch]
    output: Callable[[ChildEnd], Json]
    workflow: str | None = None  # a name that must be registered before the parent may start


@dataclass(kw_only=True, eq=False)
class Stop(Step):
    """End the whole run. The step itself completes."""

    ending: Callable[[Scope, Json], Ending]
