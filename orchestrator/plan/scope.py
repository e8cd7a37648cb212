"""What a plan's expressions can see and do while it runs."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Protocol, TypeAlias, TypeVar

from orchestrator.plan.failure import Failure
from orchestrator.plan.source import Branch, Launch
from orchestrator.record import RunRecord, RunSummary, StepRecord, StepStatus
from orchestrator.values import Json

T = TypeVar("T")

# An expression returns a value or raises Fault. It never changes a value that it was given.
Expr: TypeAlias = Callable[["Scope"], T]


class StepFacts(Protocol):
    """The newest attempt of a named step."""

    @property
    def kind(self) -> str: ...

    @property
    def status(self) -> StepStatus: ...

    @property
    def input(self) -> Json: ...

    @property
    def output(self) -> Json:
        """`{}` until there is one."""

    @property
    def memo(self) -> Json:
        """The output as it is stored, before any `Step.view`."""

    @property
    def traceback(self) -> str:
        """Empty unless its task raised."""

    def record(self) -> StepRecord:
        """As it is in the run's record, without input and output."""


class Scope(Protocol):
    # The dialect's own state. It flows along a sequence, and each branch of a fork gets a copy.
    data: Json

    @property
    def run(self) -> RunSummary: ...

    @property
    def input(self) -> Json:
        """The run's input."""

    @property
    def branch(self) -> Branch:
        """The generated branch that this step belongs to."""

    @property
    def arguments(self) -> Json:
        """The values that came with the plan, for one that is only a shape. In a fork's member, its item."""

    @property
    def step_id(self) -> str:
        """The current step's id, which retries and recovery keep."""

    @property
    def suffix(self) -> str:
        """What the enclosing members and loops add to the names of steps."""

    @property
    def now(self) -> float:
        """Epoch seconds on the store's clock."""

    @property
    def last_output(self) -> Json:
        """The output of the named step that ended last in this sequence. A loop gives way to the steps in it."""

    def step(self, name: str) -> StepFacts | None:
        """A step of this run by name, with a suffix for a given pass or without for the newest."""

    def failed_step(self, failure: Failure) -> StepFacts | None:
        """The attempt in which a failure began."""

    def outputs(self, names: Sequence[str]) -> dict[str, Json]:
        """The outputs of those of the named steps that have one, in the order given."""

    def note(self, output: Json) -> None:
        """Show a provisional output for the current step while it is open."""

    def variables(self) -> dict[str, Json]:
        """The run's variables, which all of its branches share."""

    def variable(self, name: str) -> Json:
        """NOTHING if it was never set, or was assigned that."""

    def assign(self, name: str, value: Json) -> None: ...

    def keep(self, encoded: bytes) -> str:
        """Store a serialized value too large for `data`, and return its key, which the whole run shares."""

    def kept(self, key: str) -> Json: ...

    def reserve(self, names: Sequence[str]) -> list[str]:
        """Take names for the current step, and return those that another step of the run took first."""

    def environment(self) -> Mapping[str, str]:
        """The worker's environment variables."""

    def secret(self, variable: str, placeholder: str, pick: Callable[[str], Json] = str) -> Json:
        """What `pick` takes from an environment variable that is never stored, or None if it is not set. Only the
        input that a Call runs with has the real value."""

    def registered(self, kind: str, name: str) -> Json:
        """A registered document that is not a workflow, as it was when the run started, or None."""

    def launch(self, launch: Launch) -> str:
        """Start an independent run together with this step's outcome, and return its id."""

    def record(self) -> RunRecord:
        """The run's record so far."""
