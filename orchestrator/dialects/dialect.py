"""What every format provides, and how it reports what is wrong with a file."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple, Protocol, TypeVar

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
                cause = entry["msg"].removeprefix("Value error, ")
                if entry["type"] in ("model_type", "dict_type"):
                    cause = "should be an object"
                self.add(within(location, entry["loc"]), "is required" if entry["type"] == "missing" else cause)
            return None

    def raise_any(self) -> None:
        if self.found:
            raise InvalidDefinition(dict.fromkeys(self.found))


def within(location: str, path: Iterable[str | int]) -> str:
    """A location further inside a document, such as `tasks[0].inputParameters.uri`."""
    return (location + "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in path)).removeprefix(".")
