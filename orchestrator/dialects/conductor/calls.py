"""The task types that take a worker's slot: SIMPLE, DYNAMIC, HTTP, INLINE, LAMBDA and JSON_JQ_TRANSFORM."""

from collections.abc import Callable
from functools import partial
from typing import Any

from msgspec.structs import replace
from pydantic import Field, ValidationError

from orchestrator.actions import http, jq
from orchestrator.dialects.conductor import inputs, scripts
from orchestrator.dialects.conductor.context import Site
from orchestrator.dialects.conductor.models import Model, Seconds
from orchestrator.plan import Call, Fault, Scope, StepStatus, Task
from orchestrator.values import Json, as_text

_TERMINAL = StepStatus.FAILED_WITH_TERMINAL_ERROR


def _call(site: Site, url_keys: tuple[str, ...] = (), name: Any = None, *, work: Any, **fields: Any) -> Call:
    governed = site.defined(site.input(url_keys=url_keys, is_call=True), name)
    fields["work"] = lambda scope, given: work(scope, inputs.unabridged(scope, given))
    return Call(**governed | fields, steady=site.is_steady, awaits_signal=site.task.async_complete)


def _action(site: Site, perform: Callable[[Json], Json], url_keys: tuple[str, ...] = ()) -> Call:
    return _call(site, url_keys, work=lambda scope, given: partial(perform, given))


def _as_object(result: Json) -> Json:
    return result if isinstance(result, dict) else {"result": result}


def simple(site: Site) -> Call:
    name = site.task.name
    return _call(site, kind=name, task=name, work=lambda scope, given: Task(name, given), output=_as_object)


def dynamic(site: Site) -> Call:
    key = site.task.dynamic_task_name_param
    if not key:
        site.problem("DYNAMIC needs dynamicTaskNameParam")

    def work(scope: Scope, given: Json) -> Task:
        if not (isinstance(name := given.get(key), str) and name):
            raise Fault(f"the input {key!r} should name a task, and is {as_text(name)}", status=_TERMINAL)
        return Task(name, given)

    return _call(site, name=lambda scope, given: given.get(key), kind="", work=work, output=_as_object)


class _HttpInput(Model):
    uri: str = Field(min_length=1)
    method: str = Field("GET", pattern="^[A-Za-z]+$")
    headers: dict[str, Json] = Field(default_factory=dict)
    body: Json = None
    accept: str | list[str] = "application/json"
    content_type: str = "application/json"
    connection_time_out: Seconds = 3000
    read_time_out: Seconds = 3000


def http_call(site: Site) -> Call:
    site.require_input("uri", "http_request")
    return _action(site, _request, url_keys=("uri", "http_request.uri"))


def _request(given: Json) -> Json:
    try:
        asked = _HttpInput.model_validate(given.get("http_request") or given)
    except ValidationError as error:
        causes = "; ".join(f"{'.'.join(map(str, one['loc']))}: {one['msg']}" for one in error.errors())
        raise Fault(f"the HTTP request is not valid: {causes}", status=_TERMINAL) from None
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
        if not 200 <= response.status < 300:
            raise response.refusal(request)
    except Fault as fault:
        raise Fault(replace(fault.failure, output={"response": fault.failure.message})) from None
    body = response.body
    answer = {"statusCode": response.status, "reasonPhrase": response.reason, "headers": response.headers}
    return {"response": answer | {"body": as_text(body) if isinstance(body, bool) else body}}


def _reporting(perform: Callable[[Json], Json], own_error: StepStatus = StepStatus.FAILED) -> Callable[[Json], Json]:
    """A script's error is also its task's output."""

    def run(given: Json) -> Json:
        try:
            return perform(given)
        except Fault as fault:
            status = StepStatus.FAILED if fault.failure.kind == "limit" else own_error
            raise Fault(replace(fault.failure, status=status, output={"error": fault.failure.message})) from None

    return run


def _text(given: Json, key: str) -> str:
    if not isinstance(text := given.get(key), str):
        raise Fault(f"the input {key!r} should be text, and is {as_text(text)}")
    return text


def inline(site: Site) -> Call:
    site.require_input("expression")
    evaluator, expression = site.literal_input("evaluatorType") or "javascript", site.literal_input("expression")
    scripts.check(site, evaluator, expression, "inputParameters", "expression")

    def perform(given: Json) -> Json:
        return {
            "result": scripts.evaluate(given.get("evaluatorType") or "javascript", _text(given, "expression"), given)
        }

    return _action(site, _reporting(perform, _TERMINAL))


def _function_call(body: str) -> str:
    return f"(function () {{ {body}\n}})()"


def lambda_(site: Site) -> Call:
    site.require_input("scriptExpression")
    body = site.literal_input("scriptExpression")
    scripts.check(site, "javascript", body and _function_call(body), "inputParameters", "scriptExpression")

    def perform(given: Json) -> Json:
        return {"result": scripts.evaluate("javascript", _function_call(_text(given, "scriptExpression")), given)}

    return _action(site, _reporting(perform))


def jq_transform(site: Site) -> Call:
    site.require_input("queryExpression")
    query = site.literal_input("queryExpression")
    if isinstance(query, str) and (error := jq.syntax_error(query)):
        site.problem(f"not valid jq: {error}", "inputParameters", "queryExpression")

    def perform(given: Json) -> Json:
        results = jq.evaluate(_text(given, "queryExpression"), given)
        return {"result": results[0] if results else None, "resultList": results}

    return _action(site, _reporting(perform))
