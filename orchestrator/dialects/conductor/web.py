"""HTTP and HTTP_POLL."""

import re
from collections.abc import Callable
from functools import partial
from typing import Annotated, Any, Literal, TypeVar

from msgspec.structs import replace
from pydantic import BeforeValidator, Field, PositiveInt, ValidationError

from orchestrator.actions import http
from orchestrator.dialects.conductor import calls, filters, inputs, scripts
from orchestrator.dialects.conductor.context import TaskBuilder
from orchestrator.dialects.conductor.models import Model, Seconds
from orchestrator.dialects.conductor.task_types import URL_KEYS
from orchestrator.dialects.references import has_reference
from orchestrator.errors import in_one_line
from orchestrator.plan import Call, Fault, Scope, StepStatus
from orchestrator.values import Json, as_text

_POLLING = "__polling"  # in the output of a poll that was not the last
_MAX_DOUBLINGS = 20
_MAY_STAND_BESIDE = (
    *("acceptedStatusCodes", "outputFilter"),
    *("terminationCondition", "pollingInterval", "pollingStrategy", "maxPollCount"),
)


def _status_patterns(given: Any) -> list[str]:
    listed = given if isinstance(given, list) else as_text(given).split(",")
    patterns = [text for one in listed if (text := as_text(one).strip().lower())]
    if not all(re.fullmatch(r"[1-5][\dx]{2}", one) for one in patterns):
        raise ValueError("should list codes such as 404 or 2xx")
    return patterns


class Request(Model):
    uri: str = Field(min_length=1)
    method: str = Field("GET", pattern="^[A-Za-z]+$")
    headers: dict[str, Json] = Field(default_factory=dict)
    body: Json = None
    accept: str | list[str] = "application/json"
    content_type: str = "application/json"
    connection_time_out: Seconds = 3000
    read_time_out: Seconds = 3000
    accepted_status_codes: Annotated[list[str], BeforeValidator(_status_patterns)] = Field(default_factory=list)

    def accepts(self, status: int) -> bool:
        return any(re.fullmatch(one.replace("x", "."), str(status)) for one in self.accepted_status_codes or ["2xx"])


class Poll(Request):
    termination_condition: str = Field(min_length=1)
    polling_interval: Seconds = 60
    polling_strategy: Literal["FIXED", "LINEAR_BACKOFF", "EXPONENTIAL_BACKOFF"] = "FIXED"
    max_poll_count: PositiveInt = 1000

    def delay_after(self, polls: int) -> float:
        factors = {"FIXED": 1, "LINEAR_BACKOFF": polls, "EXPONENTIAL_BACKOFF": 1 << min(polls - 1, _MAX_DOUBLINGS)}
        return self.polling_interval * factors[self.polling_strategy]


Asked = TypeVar("Asked", bound=Request)


def _request_in(given: Json) -> Json:
    """`http_request` or the whole input. What concerns the response may also stand beside `http_request`."""
    nested = given.get("http_request")
    if not (nested and isinstance(nested, dict)):
        return nested or given
    return inputs.with_template(nested, {key: given[key] for key in _MAY_STAND_BESIDE if key in given})


def _parse(model: type[Asked], given: Json) -> Asked:
    try:
        return model.model_validate(_request_in(given))
    except ValidationError as error:
        cause = f"the HTTP request is not valid: {in_one_line(error.errors())}"
        raise Fault(cause, status=StepStatus.FAILED_WITH_TERMINAL_ERROR) from None


def _exchange(asked: Request) -> Json:
    accept = asked.accept if isinstance(asked.accept, str) else ", ".join(asked.accept)
    request = http.Request(
        url=asked.uri,
        method=asked.method,
        headers={"Accept": accept, "Content-Type": asked.content_type, **asked.headers},
        body=asked.body,
        connect_timeout=asked.connection_time_out / 1000,
        read_timeout=asked.read_time_out / 1000,
    )
    try:
        response = http.send(request)
        if not asked.accepts(response.status):
            raise response.refusal(request)
    except Fault as fault:
        raise Fault(replace(fault.failure, output={"response": fault.failure.message})) from None
    body = response.body
    answer = {"statusCode": response.status, "reasonPhrase": response.reason, "headers": response.headers}
    return {"response": answer | {"body": as_text(body) if isinstance(body, bool) else body}}


def _field(given: Json, key: str) -> Json:
    request = _request_in(given)
    return request.get(key) if isinstance(request, dict) else None


def _output_filter(builder: TaskBuilder, scope: Scope, given: Json) -> Callable[[Json], Json]:
    is_replaced = builder.context.is_generated and _field(scope.branch.item, "outputFilter") is not None
    written = None if is_replaced else _field(builder.task.input_parameters, "outputFilter")
    return filters.output_filter(builder, scope, written, _field(given, "outputFilter"))


def http_call(builder: TaskBuilder) -> Call:
    builder.require_input("uri", "http_request")

    def perform(scope: Scope, given: Json) -> Json:
        asked, filtered = _parse(Request, given), _output_filter(builder, scope, given)
        return filtered(_exchange(asked))

    return calls.call(builder, URL_KEYS, work=lambda scope, given: partial(perform, scope, given))


def _for_condition(output: Json) -> Json:
    """Orkes's page writes `$.output.response.body.x`, and reads the response and its body right from `$.output`."""
    response = output["response"]
    return response | (response["body"] if isinstance(response["body"], dict) else {}) | output


def http_poll(builder: TaskBuilder) -> Call:
    builder.require_input("uri", "http_request")
    condition = _field(builder.task.input_parameters, "terminationCondition")
    if condition and not has_reference(condition):
        scripts.check(builder, "javascript", condition, "inputParameters", "terminationCondition")
    elif not condition and _field(builder.task.input_parameters, "uri") and not builder.context.is_generated:
        builder.problem("HTTP_POLL needs a terminationCondition", "inputParameters")

    def perform(scope: Scope, given: Json) -> Json:
        asked, filtered = _parse(Poll, given), _output_filter(builder, scope, given)
        output, script = _exchange(asked), asked.termination_condition
        named = {name: step for name in builder.context.tasks if name in script and (step := scope.step(name))}
        seen = {name: {"input": step.input, "output": step.output} for name, step in named.items()}
        verdict = scripts.evaluate_or_end(script, seen | {"input": given, "output": _for_condition(output)})
        if isinstance(verdict, int | float) and verdict < 0:
            raise Fault(f"the terminationCondition gave {verdict}", output=filtered(output))
        # JavaScript's truth, except that a body of `false` reaches the script as text.
        is_done = verdict not in (None, False, "", "false")
        return filtered(output) if is_done else filtered(output) | {_POLLING: True}

    def again(scope: Scope, given: Json, output: Json, polls: int) -> float | None:
        if _POLLING not in output:
            return None
        asked = _parse(Poll, inputs.unabridged(scope, given) if builder.context.is_generated else given)
        if polls >= asked.max_poll_count:
            last = {key: value for key, value in output.items() if key != _POLLING}
            raise Fault(f"the terminationCondition was not met in {polls:,} polls (maxPollCount)", output=last)
        return asked.delay_after(polls)

    return calls.call(builder, URL_KEYS, work=lambda scope, given: partial(perform, scope, given), again=again)
