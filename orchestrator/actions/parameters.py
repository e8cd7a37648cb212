"""Fitting a step's input to a task's parameters."""

import inspect
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from orchestrator.actions.annotations import converter_for
from orchestrator.actions.exceptions import stored_form
from orchestrator.plan import Fault, StepStatus, Task
from orchestrator.spelling import Slip, misspelling
from orchestrator.values import NOTHING, MissingKey, to_python


class Parameters:
    def __init__(self, task_name: str, function: Callable[..., Any]) -> None:
        self._task_name = task_name
        self._signature = inspect.signature(function)
        parameters = self._signature.parameters.values()
        named = [one for one in parameters if one.kind in (one.POSITIONAL_OR_KEYWORD, one.KEYWORD_ONLY)]
        self._takes_any = any(one.kind is one.VAR_KEYWORD for one in parameters)
        self._positional = [one.name for one in parameters if one.kind <= one.POSITIONAL_OR_KEYWORD]
        self._names = frozenset(one.name for one in named)
        self._optional = frozenset(one.name for one in named if one.default is not one.empty)
        self._passed_for = lru_cache(maxsize=256)(self._passed)
        converters = {one.name: converter_for(one.annotation, function) for one in parameters}
        self._converters = {name: convert for name, convert in converters.items() if convert}

    def arguments(self, call: Task) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """What to call the task with. Raises Fault if that would not be the call that the workflow means."""
        given = call.kwargs
        missing = tuple([key for key in given if type(key) is MissingKey and given[key] is None])
        passed = self._passed_for(len(call.args), tuple(given), missing, call.is_exact, call.slips)
        args, kwargs = self._positionals(call.args) if call.args else [], {key: to_python(given[key]) for key in passed}
        if self._converters:
            args[: len(self._positional)] = map(self._converted, self._positional, args)
            kwargs = {name: self._converted(name, value) for name, value in kwargs.items()}
        return tuple(args), kwargs

    def _passed(
        self,
        positionals: int,
        given: tuple[str, ...],
        missing: tuple[str, ...],
        is_exact: bool,
        slips: tuple[Slip, ...],
    ) -> tuple[str, ...]:
        """The keywords that a call of this form passes on."""
        others = [key for key in given if key not in self._names]
        dropped = self._optional.intersection(missing).union(() if self._takes_any or is_exact else others)
        passed = tuple(str(key) for key in given if key not in dropped)
        at_default = self._optional.difference(passed, self._positional[:positionals])
        if not is_exact and (slip := misspelling(others, sorted(at_default))):
            raise self._misfit(str(slip))
        for slip in slips:
            if slip.written not in self._names and (self._takes_any or slip.meant in self._names):
                raise self._misfit(str(slip))
        try:
            self._signature.bind(*range(positionals), **dict.fromkeys(passed))
        except TypeError as error:
            raise self._misfit(
                f"{error} (given: {', '.join(given) or f'{positionals} positional arguments'})"
            ) from None
        return passed

    def _positionals(self, given: tuple[Any, ...]) -> list[Any]:
        if not any(one is NOTHING for one in given):
            return list(map(to_python, given))
        defaults = [self._signature.parameters[name].default for name in self._positional] + [None] * len(given)
        filled = (None if default is inspect.Parameter.empty else default for default in defaults)
        return [default if one is NOTHING else to_python(one) for one, default in zip(given, filled, strict=False)]

    def _converted(self, name: str, value: Any) -> Any:
        try:
            return self._converters[name](value) if name in self._converters else value
        except Exception:  # a registered type's decoder may raise anything
            wanted = inspect.formatannotation(self._signature.parameters[name].annotation)
            raise self._misfit(f"{name!r} should be {wanted}, and is {value!r}") from None

    def _misfit(self, cause: str) -> Fault:
        message = f"the input does not fit the task {self._task_name!r}: {cause}"
        return Fault(message, status=StepStatus.FAILED_WITH_TERMINAL_ERROR, exception=stored_form(TypeError(message)))
