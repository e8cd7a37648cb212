"""Tasks that reach outside the workflow: HTTP, activities and other workflows."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from msgspec import structs
from pydantic import Field, NonNegativeInt

from orchestrator.actions import http
from orchestrator.dialects.serverless import models, web
from orchestrator.dialects.serverless.expressions import Keys, Template, filled
from orchestrator.dialects.serverless.flavours import ZIGFLOW
from orchestrator.dialects.serverless.zigflow import lists, store
from orchestrator.dialects.serverless.zigflow.builder import NOT_ZIGFLOW, ZigflowBuilder
from orchestrator.dialects.times import rfc3339
from orchestrator.errors import did_you_mean
from orchestrator.plan import Call, Child, Compute, Fault, Launch, Node, Rules, Scope, Source, StepStatus, Task
from orchestrator.values import NOTHING, Json

_DEFAULT_RULES = Rules(retries=4, delay=1, backoff="exponential", factor=2, max_delay=60, timeout=15)
_ENDLESS = 2**31  # what Temporal means by 0 attempts


class _RetryPolicy(models.Model):
    initial_interval: Json = None
    backoff_coefficient: float | None = Field(default=None, ge=1, le=1000)
    maximum_interval: Json = None
    maximum_attempts: NonNegativeInt | None = None
    non_retryable_error_types: tuple[str, ...] = ()


class _ActivityOptions(models.Model):
    PART = "zigflow activityOptions"
    start_to_close_timeout: Json = None
    schedule_to_close_timeout: Json = None
    schedule_to_start_timeout: Json = None
    retry_policy: _RetryPolicy = Field(default_factory=_RetryPolicy)


class _Activity(models.Model):
    PART = "zigflow activity"
    name: models.Name
    arguments: list[Json] = Field(default_factory=list)


class _Target(models.Model):
    PART = "zigflow run.workflow"
    REFUSED = ("input",)  # Zigflow documents it, and then gives the child its parent's input
    type: models.Name | None = None
    name: models.Name | None = None  # what older files have


def rules_for(builder: ZigflowBuilder) -> Rules:
    """Zigflow's defaults, under the file's `timeout`, the document's options and the task's own."""
    definition, top, rules = builder.file.definition, replace(builder, location=""), _DEFAULT_RULES
    if definition.timeout is not None and (timeout := top.parse(models.Timeout, definition.timeout, "timeout")):
        rules = structs.replace(rules, timeout=top.fixed_duration(timeout.after, "timeout", "after"))
    rules = _under(replace(builder, location="document"), definition.document.metadata, rules)
    return _under(builder, builder.task.metadata, rules) if builder.task else rules


def _under(builder: ZigflowBuilder, metadata: dict[str, Json], rules: Rules) -> Rules:
    path = ("metadata", "activityOptions")
    options = builder.parse(_ActivityOptions, metadata.get(path[1]) or {}, *path)
    if options is None:
        return rules

    def seconds(duration: Json, *inside: str) -> float | None:
        return None if duration is None else builder.fixed_duration(duration, *path, *inside)

    policy, attempts = options.retry_policy, options.retry_policy.maximum_attempts
    given = {
        "timeout": seconds(options.start_to_close_timeout, "startToCloseTimeout"),
        "total_timeout": seconds(options.schedule_to_close_timeout, "scheduleToCloseTimeout"),
        "queue_timeout": seconds(options.schedule_to_start_timeout, "scheduleToStartTimeout"),
        "delay": seconds(policy.initial_interval, "retryPolicy", "initialInterval"),
        "max_delay": seconds(policy.maximum_interval, "retryPolicy", "maximumInterval"),
        "factor": policy.backoff_coefficient,
        "retries": None if attempts is None else (attempts or _ENDLESS) - 1,
        "final_types": policy.non_retryable_error_types or None,
    }
    return structs.replace(rules, **{name: value for name, value in given.items() if value is not None})


def call(builder: ZigflowBuilder) -> list[Node]:
    name = builder.task.call
    if name in _CALLS:
        return _CALLS[name](builder, rules_for(builder))
    if name in models.REFUSED_CALLS:
        builder.problem(models.unsupported(f"'call: {name}'"))
    else:
        hint = did_you_mean(name, _CALLS) or f"; for a worker task, write 'call: activity' with 'name: {name}'"
        builder.problem(f"Zigflow calls 'http' or 'activity', not {name!r}{hint}", "call")
    return []


def _storing(builder: ZigflowBuilder) -> Callable[[Scope, Json], None]:
    def after(scope: Scope, result: Json) -> None:
        store.merge(scope, {builder.name: result})
        builder.deliver(scope, result)

    return after


def _arguments(builder: ZigflowBuilder, value: Json) -> Template:
    """Of a call, where `$data` also describes the attempt."""

    def data(scope: Scope, keys: Keys) -> Json:
        values = builder.read_data(scope, keys)
        if (keys is None or "activity" in keys) and (step := scope.step(builder.name)):
            attempt = {"activity_id": scope.step_id, "attempt": step.record().retries + 1}
            run = dict.fromkeys(["workflow_execution_id", "workflow_execution_run_id"], scope.run.id)
            values["activity"] = attempt | run | {"now": rfc3339(scope.now, "seconds")}
        return values

    return builder.data(value, "with", data=data)


def _activity(builder: ZigflowBuilder, rules: Rules) -> list[Node]:
    activity = builder.parse(_Activity, builder.task.with_ or {}, "with")
    if activity is None:
        return []
    name, template = activity.name, _arguments(builder, {"arguments": activity.arguments})

    def evaluate(scope: Scope) -> Json:
        """An argument that found nothing has no key to say so, so the input lists its position."""
        results = template.results(scope)
        missing = [at for at in range(len(activity.arguments)) if results.get(("arguments", at)) is NOTHING]
        return filled(template.value, results) | ({"missing": missing} if missing else {})

    def work(scope: Scope, given: Json) -> Task:
        arguments = [NOTHING if at in given.get("missing", ()) else one for at, one in enumerate(given["arguments"])]
        is_input = len(arguments) == 1 and isinstance(arguments[0], dict)
        return Task(name, arguments[0]) if is_input else Task(name, {}, tuple(arguments))

    return [
        Call(
            **builder.step(name),
            task=name,
            input=evaluate,
            rules=lambda scope, given: rules,
            work=work,
            after=_storing(builder),
        )
    ]


def _http(builder: ZigflowBuilder, rules: Rules) -> list[Node]:
    written = builder.parse(models.Http, builder.task.with_ or {}, "with")
    if written is None:
        return []
    if written.endpoint.authentication is not None:
        builder.problem(NOT_ZIGFLOW, "with", "endpoint", "authentication")
    parts = builder.converted(_arguments(builder, web.parts_of(written)), web.checked, "with")

    def exchange(given: Json) -> Json:
        request = web.request_for(given, follows=written.redirect, patience=rules.timeout + 1)
        response = http.send(request)
        content = response.body if response.content else ""
        if web.is_binary(response, by_type=False):
            content = web.in_base64(response)
        if response.status >= 300:
            raise _refusal(request, response, content)
        return web.output_of(written, request, request.url, response, content)  # Zigflow leaves the query out

    return [
        Call(
            **builder.step("HTTP"),
            input=lambda scope: web.authorized(parts(scope)),
            rules=lambda scope, given: rules,
            work=lambda scope, given: partial(exchange, given),
            after=_storing(builder),
        )
    ]


def _refusal(request: http.Request, response: http.Response, content: Json) -> Fault:
    code = response.status
    may_pass = code in (408, 429) or (code >= 500 and code != 501)
    detail = {
        "type": f"CallHTTP {'' if may_pass else 'non-'}retryable error",
        "status": code,
        "cause": f"{code} {response.reason}",
        "details": {"statusCode": code, "content": content},
    }
    status = StepStatus.FAILED if may_pass else StepStatus.FAILED_WITH_TERMINAL_ERROR
    return Fault(structs.replace(response.refusal(request).failure, detail=detail, status=status))


_CALLS = {"http": _http, "activity": _activity}


def _workflow(builder: ZigflowBuilder, name: str, *path: str | int) -> str | Source:
    """A workflow of this file, or else the name of a registered workflow."""
    found = builder.callable_lists.get(name, [])
    if len(found) > 1:
        builder.problem(f"{len(found)} lists in this file are named {name!r}", *path)
    document = builder.file.document
    if found:
        return Source(ZIGFLOW, document, found[0].entry)
    return Source(ZIGFLOW, document, lists.entries(document)[0]) if name == builder.file.definition.name else name


def child(builder: ZigflowBuilder, name: str, after: Callable[[Scope, Json], None], *path: str | int) -> Node:
    workflow = _workflow(builder, name, *path)
    return Child(
        **builder.step("SUB_WORKFLOW"),
        workflow=workflow if isinstance(workflow, str) else None,
        launch=lambda scope, given: Launch(workflow=workflow, input=scope.input, data=store.for_child(scope)),
        output=lambda end: end.output,
        after=after,
    )


def run(builder: ZigflowBuilder) -> list[Node]:
    path = ("run", "workflow")
    target = builder.parse(_Target, builder.task.run.workflow, *path)
    if not (name := target and (target.type or target.name)):
        if target:
            builder.problem("is required", *path, "type")
        return []
    if builder.task.run.return_ not in (None, "stdout"):
        builder.problem_unless_stored(NOT_ZIGFLOW, "run", "return")
    after = _storing(builder)
    if builder.task.run.await_:
        return [child(builder, name, after, *path)]
    workflow = _workflow(builder, name, *path)

    def detach(scope: Scope, given: Json) -> Json:
        launch = Launch(workflow=workflow, input=scope.input, data=store.for_independent_run(scope))
        return {"workflowId": scope.launch(launch)}

    return [Compute(**builder.step("START_WORKFLOW"), output=detach, after=lambda scope, output: after(scope, None))]
