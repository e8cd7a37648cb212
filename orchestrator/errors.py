"""Everything that the public interface raises."""

from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from typing import Any, NamedTuple


class OrchestratorError(Exception):
    """The base of every error that this package raises."""


class Problem(NamedTuple):
    """One thing wrong with a definition."""

    place: str
    cause: str
    file: str = ""

    def __str__(self) -> str:
        return ": ".join(part for part in (self.file, self.place, self.cause) if part)


class InvalidDefinition(OrchestratorError):
    """A definition was refused before anything ran. `problems` has every reason."""

    def __init__(self, problems: Iterable[Iterable[str]]) -> None:
        self.problems = [Problem(*problem) for problem in problems]
        super().__init__(self.problems)

    def __str__(self) -> str:
        return "\n".join(map(str, self.problems))


class NotFound(OrchestratorError):
    """No workflow, run or step has that name."""


class Refused(OrchestratorError):
    """The request cannot be met as it stands: a bad input, a limit, or a run in the wrong state."""


class WrongArguments(Refused, TypeError):
    """A TypeError too, as Celery raises for a call that does not fit its task."""


class KeyInUse(Refused):
    """A start had the key of another run."""

    def __init__(self, run_id: str) -> None:
        super().__init__(run_id)
        self.run_id = run_id

    def __str__(self) -> str:
        return f"the run {self.run_id!r} has this idempotency key already"


class StoreUnavailable(OrchestratorError):
    """Redis is missing, unreachable or full, or holds data from a newer release."""


class WorkflowFailed(OrchestratorError):
    """A run ended as FAILED, TIMED_OUT or TERMINATED."""

    def __init__(self, run_id: str, status: str, reason: str) -> None:
        super().__init__(run_id, status, reason)
        self.run_id, self.status, self.reason = run_id, status, reason

    def __str__(self) -> str:
        return f"run {self.run_id} ended {self.status}: {self.reason}"


def shortened(text: str, most: int = 2000) -> str:
    """An error's text as it is kept: valid Unicode, and marked where it has been cut."""
    text = text if len(text) <= most else f"{text[: most - 30]}… (cut, of {len(text):,} characters)"[:most]
    return text.encode(errors="replace").decode()


def in_one_line(errors: Iterable[Mapping[str, Any]]) -> str:
    """The `errors()` of a pydantic error, whose own text runs to many lines and quotes the input."""
    return "; ".join(f"{'.'.join(map(str, one['loc']))}: {one['msg']}" for one in errors)


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A suggestion to append to a message, or nothing when no known name is close."""
    spellings = {name.lower(): name for name in known}
    close = get_close_matches(word.lower(), spellings, n=1, cutoff=0.7)
    return f"; did you mean {spellings[close[0]]!r}?" if close else ""
