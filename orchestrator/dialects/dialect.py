"""What every format provides, and how it reports what is wrong with a file."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple, Protocol, TypeVar

from pydantic import BaseModel, ValidationError

from orchestrator.errors import InvalidDefinition, Problem
from orchestrator.plan import Workflow
from orchestrator.settings import settings
from orchestrator.values import Json

Model = TypeVar("Model", bound=BaseModel)

# The kinds of registered document, other than workflows.
TASK_DEFINITION = "task"
SCRIPT = "script"

# A stored definition has been accepted once, and its runs must open under any settings and in any later release.
is_stored = ContextVar("the definition being built is a stored one", default=False)


@contextmanager
def as_stored() -> Iterator[None]:
    token = is_stored.set(True)
    try:
        yield
    finally:
        is_stored.reset(token)


def limit(setting: str) -> float:
    """A limit on definitions, which a stored one is not held to."""
    return float("inf") if is_stored.get() else float(getattr(settings(), setting))


class Document(NamedTuple):
    """Something to register that is not a workflow. Plans read it through `Scope.registered`."""

    kind: str
    name: str
    content: Json


class Dialect(Protocol):
    """The names that a dialect's package exports."""

    # The values of --dialect that it takes. A Source holds one of them.
    NAMES: tuple[str, ...]

    def recognise(self, document: Json) -> str | None:
        """The name of the dialect that the document is written in, if it is this package's."""

    def contents(self, name: str, document: Json) -> Sequence[str | Document]:
        """What a file holds: the `Source.entry` of each workflow, the one to run first, and any other documents."""

    def build(self, name: str, document: Json, entry: str) -> Workflow:
        """Raises InvalidDefinition with every problem. The same arguments must always give the same nodes."""


class Problems:
    """Collects problems, so that a file is refused once with all of them."""

    def __init__(self) -> None:
        self.found: list[Problem] = []
        self.warnings: list[tuple[str, str]] = []

    def add(self, location: str, cause: str) -> None:
        self.found.append(Problem(location, cause))

    def add_unless_stored(self, location: str, cause: str) -> None:
        """For a problem that some release let pass."""
        if not is_stored.get():
            self.add(location, cause)

    @contextmanager
    def unless_stored(self) -> Iterator[None]:
        """For reading a part that some release skipped."""
        before = len(self.found)
        yield
        if is_stored.get():
            del self.found[before:]

    def parse(self, model: type[Model], value: Json, location: str) -> Model | None:
        try:
            return model.model_validate(value)
        except ValidationError as error:
            for entry in error.errors():
                is_shape = entry["type"] in ("model_type", "dict_type")
                self.add(within(location, entry["loc"]), "should be an object" if is_shape else cause_of(entry))
            return None

    def raise_any(self) -> None:
        if self.found:
            raise InvalidDefinition(dict.fromkeys(self.found))


class Reporter:
    """Reports problems at a `location`, or at a path inside it."""

    problems: Problems
    location: str
    before = after = ""  # words that name the task in each message

    def at(self, *path: str | int) -> str:
        return within(self.location, path)

    def problem(self, cause: str, *path: str | int) -> None:
        self.problems.add(self.at(*path), self.before + cause + self.after)

    def problem_unless_stored(self, cause: str, *path: str | int) -> None:
        self.problems.add_unless_stored(self.at(*path), self.before + cause + self.after)

    def warn(self, text: str, *path: str | int) -> None:
        self.problems.warnings.append((self.at(*path), self.before + text + self.after))


def cause_of(entry: Mapping[str, Any]) -> str:
    """One of the `errors()` of a pydantic error, without its location."""
    return "is required" if entry["type"] == "missing" else entry["msg"].removeprefix("Value error, ")


def within(location: str, path: Iterable[str | int]) -> str:
    """A location further inside a document, such as `tasks[0].inputParameters.uri`."""
    return (location + "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in path)).removeprefix(".")
