"""The arguments of `self.retry()` are stored until the retry, and the secrets among them must not be."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any

from msgspec.structs import replace

from orchestrator.actions.task import Runner
from orchestrator.masking import output_without_secrets, without_secrets
from orchestrator.plan import Fault, StepStatus, Task
from orchestrator.values import Json, NotJson, Typed, as_text, from_python, serialize
from orchestrator.values.typed import typed

Place = tuple[str | int, ...]
Stored = tuple[list[Json], dict[str, Json]]

_REFERENCE = "argument"  # a kind of typed value, so that no data can pose as one
_WHAT = "an argument of retry()"


class RetryArguments:
    """A secret that is passed on is stored as its place among the arguments of the step's first call."""

    def __init__(self, runner: Runner, first: Task, secrets: list[str]) -> None:
        self._runner, self._first, self._secrets = runner, first, secrets

    def to_store(self, asked: tuple[list[Any], dict[str, Any]]) -> Stored:
        """Raises NotJson for what cannot be stored."""
        value = from_python(asked, _WHAT)
        if self._secrets:
            references = {serialize(leaf): typed(_REFERENCE, list(at)) for at, leaf in self._secret_leaves.items()}
            self._refuse_secrets(_mapped(value, lambda leaf: None if serialize(leaf) in references else leaf))
            value = _mapped(value, lambda leaf: references.get(serialize(leaf), leaf))
        return value[0], value[1]

    def call(self, stored: Stored) -> Task:
        args, kwargs = _mapped(list(stored), self._resolved)
        for key, real in self._first.kwargs.items() if self._secrets else ():
            masked = without_secrets(real, self._secrets)
            if masked is not real and kwargs.get(key) == masked:  # as format 1 stored them
                kwargs[key] = real
        return replace(self._first, kwargs=kwargs, args=tuple(args), slips=(), failed=None)

    @cached_property
    def _secret_leaves(self) -> dict[Place, Json]:
        found = {}
        for place, given in _leaves(self._runner.arguments(self._first)):
            with suppress(NotJson):  # such as a set, which no retry can be given
                leaf = from_python(given, _WHAT)
                if as_text(leaf) in self._secrets or without_secrets(leaf, self._secrets) is not leaf:
                    found[place] = leaf
        return found

    def _refuse_secrets(self, rest: Json) -> None:
        if output_without_secrets(rest, self._secrets) is not rest:
            raise NotJson(
                f"{_WHAT} holds a secret in a new form, which cannot be stored; pass it on as the task got it"
            )

    def _resolved(self, leaf: Json) -> Json:
        if not (isinstance(leaf, Typed) and leaf.kind == _REFERENCE):
            return leaf
        if (place := tuple(leaf.content)) not in self._secret_leaves:
            cause = f"retry() passed on the secret in {place[1]!r}, which this worker's environment lacks"
            raise Fault(cause, status=StepStatus.FAILED_WITH_TERMINAL_ERROR)
        return self._secret_leaves[place]


def _leaves(value: Any, place: Place = ()) -> Iterator[tuple[Place, Any]]:
    if isinstance(value, dict | list | tuple):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _leaves(item, (*place, key))
    else:
        yield place, value


def _mapped(value: Json, change: Callable[[Json], Json]) -> Json:
    if isinstance(value, dict):
        return {key: _mapped(item, change) for key, item in value.items()}
    return [_mapped(item, change) for item in value] if isinstance(value, list) else change(value)
