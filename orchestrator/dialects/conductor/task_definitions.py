"""Task definitions, inline or registered, as a step's rules and default input."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from msgspec.structs import replace
from pydantic import TypeAdapter, ValidationError

from orchestrator.dialects.conductor import contracts, facts, inputs, keys
from orchestrator.dialects.conductor.models import Seconds, Task, TaskDefinition
from orchestrator.dialects.conductor.task_types import URL_KEYS
from orchestrator.dialects.dialect import TASK_DEFINITION, Problems, within
from orchestrator.dialects.references import References
from orchestrator.plan import NO_RULES, Expr, OnTimeout, Rules, Scope
from orchestrator.values import Json

_BACKOFFS: dict[str, Literal["fixed", "linear", "exponential"]] = {
    "FIXED": "fixed",
    "LINEAR_BACKOFF": "linear",
    "EXPONENTIAL_BACKOFF": "exponential",
}
_SECONDS = TypeAdapter[float](Seconds)
_ON_TIMEOUT = {"TIME_OUT_WF": OnTimeout.END_RUN, "RETRY": OnTimeout.FAIL_STEP, "ALERT_ONLY": OnTimeout.ALERT}


def check(problems: Problems, definition: TaskDefinition, location: str) -> None:
    keys.check(problems, "task definition", definition, location)
    contracts.read(problems, definition, location)
    if definition.response_timeout_seconds and not _response_timeout(definition):
        problems.add_unless_stored(within(location, ["responseTimeoutSeconds"]), "should be a number of seconds")


def _response_timeout(definition: TaskDefinition) -> float:
    """A stored definition may have anything there, which leaves the default."""
    with suppress(ValidationError):
        return _SECONDS.validate_python(definition.response_timeout_seconds)
    return 0


@dataclass
class Applied:
    definition: TaskDefinition
    task: Task
    name: str
    document: Json = None  # the registered one that it was made from

    @cached_property
    def template(self) -> Expr[Json]:
        return References(facts.lookup, Problems()).compile(self.definition.input_template, "", URL_KEYS)

    @cached_property
    def contract(self) -> contracts.Contract:
        return contracts.read(Problems(), self.definition, "")

    @cached_property
    def reads_secret(self) -> bool:
        return any(map(facts.is_secret, facts.paths_in([self.task.input_parameters, self.definition.input_template])))

    @cached_property
    def rules(self) -> Rules | None:
        given = self.definition
        timeouts = (given.timeout_seconds, given.poll_timeout_seconds, given.total_timeout_seconds)
        retries = given.retry_count if self.task.retry_count is None else self.task.retry_count
        is_limited = given.concurrent_exec_limit or given.rate_limit_per_frequency
        silence = _response_timeout(given)
        if not (retries or any(timeouts) or is_limited or silence):
            return None
        return Rules(
            retries=retries,
            delay=given.retry_delay_seconds,
            backoff=_BACKOFFS[given.retry_logic],
            factor=2 if given.retry_logic == "EXPONENTIAL_BACKOFF" else given.backoff_scale_factor,
            max_delay=given.max_retry_delay_seconds,
            jitter=given.backoff_jitter_ms / 1000,
            timeout=timeouts[0],
            queue_timeout=timeouts[1],
            total_timeout=timeouts[2],
            response_timeout=silence,
            on_timeout=_ON_TIMEOUT[given.timeout_policy] if any(timeouts) else OnTimeout.FAIL_STEP,
            limit_name=self.name if is_limited else "",
            concurrency=given.concurrent_exec_limit,
            rate=given.rate_limit_per_frequency,
            rate_period=given.rate_limit_frequency_in_seconds or NO_RULES.rate_period,
        )


class Governed:
    """An inline definition wins over the registered one. With neither, a task is retried only if it says so itself."""

    def __init__(self, task: Task, name_key: str = "", is_generated: bool = False) -> None:
        self._task = task
        self._name_key = name_key
        self._is_generated = is_generated
        self._inline = Applied(task.task_definition, task, task.name) if task.task_definition else None
        self._unregistered = Applied(TaskDefinition(), task, task.name) if task.retry_count else None
        self._last: Applied | None = None

    def applied(self, scope: Scope, given: Json) -> Applied | None:
        if self._inline:
            return self._inline
        name = self._task.name
        document = scope.registered(TASK_DEFINITION, name)
        if document is None and self._name_key:  # so that a task's limits hold however it is reached
            name = str(given.get(self._name_key))
            document = scope.registered(TASK_DEFINITION, name)
        if document is None:
            return self._unregistered
        applied = self._last
        if applied is None or applied.document is not document:
            applied = self._last = Applied(TaskDefinition.model_validate(document), self._task, name, document)
        return applied

    def rules(self, scope: Scope, given: Json) -> Rules | None:
        """The engine times each poll as an attempt, and `timeoutSeconds` is for them all."""
        applied = self.applied(scope, given)
        rules = applied.rules if applied else None
        if (
            rules
            and rules.timeout
            and (given.get(self._name_key) if self._name_key else self._task.type) == "HTTP_POLL"
        ):
            return replace(rules, timeout=0, total_timeout=min(rules.timeout, rules.total_timeout or rules.timeout))
        return rules

    def check_input(self, scope: Scope, given: Json) -> None:
        """An input with a secret is checked once it has the real value."""
        applied = self.applied(scope, given)
        if applied and applied.contract.input and not (applied.reads_secret and facts.hides_secrets(scope)):
            applied.contract.input(given)

    def check_and_rules(self, scope: Scope, given: Json) -> Rules | None:
        self.check_input(scope, given)
        return self.rules(scope, given)

    def check_output(self, scope: Scope, output: Json) -> None:
        applied = self.applied(scope, self._recorded_input(scope) if self._name_key else {})
        if applied and applied.contract.output:
            applied.contract.output(output)

    def _recorded_input(self, scope: Scope) -> Json:
        step = scope.step((scope.branch.name if self._is_generated else self._task.task_reference_name) + scope.suffix)
        return step.input if step else {}

    def template(self, scope: Scope, given: Json) -> dict[str, Json]:
        """As it is written."""
        applied = self.applied(scope, given)
        return applied.definition.input_template if applied else {}

    def with_template(self, own: Expr[Json]) -> Expr[Json]:
        def evaluate(scope: Scope) -> Json:
            given = own(scope)
            applied = self.applied(scope, given)
            if not (applied and applied.definition.input_template):
                return given
            return inputs.with_template(given, applied.template(scope))

        return evaluate
