"""Tasks that reach outside the workflow: HTTP, functions, worker tasks and other workflows."""

from dataclasses import replace
from functools import partial

from orchestrator.actions import http
from orchestrator.dialects.dialect import limit
from orchestrator.dialects.refusals import refusal
from orchestrator.dialects.serverless import expressions, models, state, web
from orchestrator.dialects.serverless.specification import credentials, uris
from orchestrator.dialects.serverless.specification.builder import SpecificationBuilder
from orchestrator.dialects.serverless.specification.secrets import Secrets
from orchestrator.errors import did_you_mean
from orchestrator.masking import DISTINCT, MASK, output_without_secrets, without_credentials, without_secrets
from orchestrator.plan import Call, Child, Compute, Expr, Launch, Node, Scope, Task
from orchestrator.settings import past_limit
from orchestrator.values import Json, as_text, dumps

_PATIENCE_SECONDS = 60  # with a silent server, unless the task has a timeout


class _Target(models.Model):
    PART = "run.workflow"
    name: models.Name
    version: models.Name = "latest"
    input: Json = None


def call(builder: SpecificationBuilder) -> list[Node]:
    name = builder.task.call
    if name == "http":
        return _http(builder)
    if name in builder.file.definition.use.functions:
        return _function(builder, name)
    if name in models.REFUSED_CALLS:
        builder.problem(models.unsupported(f"'call: {name}'"))
    elif "@" in name or "://" in name:
        builder.problem(f"{models.unsupported(f'the catalog function {name!r}')}; define it in use.functions", "call")
    else:
        return _worker_task(builder, name)
    return []


def _as_arguments(value: Json) -> Json:
    if not isinstance(value, dict | None):
        raise ValueError("should be an object")
    return value or {}


def _worker_task(builder: SpecificationBuilder, name: str) -> list[Node]:
    hint = did_you_mean(name, ["http", *builder.file.definition.use.functions]).removeprefix("; ")
    arguments = builder.converted(Secrets().data(builder, builder.task.with_, "with"), _as_arguments, "with")
    return [
        Call(
            **builder.step(name),
            task=name,
            input=arguments,
            work=lambda scope, given: Task(name, given, hint=hint),
            after=state.hand_on,
        )
    ]


def _function(builder: SpecificationBuilder, name: str) -> list[Node]:
    """The function's task, in the place and under the name of its caller."""
    if name in builder.functions:
        builder.problem(f"the function {name!r} calls itself: {' > '.join((*builder.functions, name))}", "call")
        return []
    written = builder.file.definition.use.functions[name]
    builder.file.inlined_bytes += len(dumps(written))
    if builder.file.inlined_bytes > limit("max_definition_bytes"):
        raise refusal(past_limit("the definition, with its functions expanded,", "max_definition_bytes"))
    inner = builder.inner(builder.name, written, ())
    body = replace(inner, location=f"use.functions.{name}", bound={}, functions=(*builder.functions, name)).build()
    if builder.task.with_ is None:
        return body
    arguments = builder.data(builder.task.with_, "with")
    return [builder.aside(lambda scope: state.hand_on(scope, arguments(scope))), *body]


def _http(builder: SpecificationBuilder) -> list[Node]:
    written = builder.parse(models.Http, builder.task.with_ or {}, "with")
    if written is None:
        return []
    secrets, uri = Secrets(), written.endpoint.uri
    authorization = credentials.header(
        builder, secrets, written.endpoint.authentication, "with", "endpoint", "authentication"
    )
    parts = builder.converted(secrets.data(builder, web.parts_of(written), "with"), web.checked, "with")
    is_template = expressions.program_in(uri) is None and uris.has_variables(uri)
    if is_template and (cause := uris.problem_in(uri)):
        builder.problem_unless_stored(cause, "with", "endpoint")
    timeout = builder.timeout()

    def describe(scope: Scope) -> Json:
        given = parts(scope)
        if is_template:
            given["uri"] = uris.expanded(uri, state.flowing(scope))
        return web.authorized(given, authorization and authorization(scope))

    def exchange(given: Json, patience: float, hidden: list[str]) -> Json:
        request = web.request_for(given, follows=False, patience=patience)
        response = http.send(request)
        if secrets and len(sent := as_text(request.headers.get(web.AUTHORIZATION))) >= DISTINCT:
            # The engine masks a secret that comes back, but would not know it in base64.
            response.content = response.content.replace(sent.encode(), MASK.encode())
        if not 200 <= response.status < (400 if written.redirect else 300):
            raise response.refusal(request)
        is_binary = web.is_binary(response, by_type=True)
        if hidden and (is_binary or written.output == "raw") and web.is_utf8(response.content):
            response.content = _masked_body(response, hidden)
        uri = http.with_query(request.url, without_credentials(without_secrets(request.query, hidden)))
        return web.output_of(written, request, uri, response, web.in_base64(response) if is_binary else response.body)

    def work(scope: Scope, given: Json) -> partial[Json]:
        return partial(exchange, given, timeout(scope) + 1 if timeout else _PATIENCE_SECONDS, secrets.texts(scope))

    return [Call(**builder.step("HTTP"), input=describe, work=work, after=state.hand_on)]


def _masked_body(response: http.Response, secrets: list[str]) -> bytes:
    """In JSON, a short secret can be a whole text too. A body that has none stays byte for byte as it is."""
    body = response.body
    masked = output_without_secrets(body, secrets)
    return response.content if masked is body else as_text(masked).encode()


def run(builder: SpecificationBuilder) -> list[Node]:
    target = builder.parse(_Target, builder.task.run.workflow, "run", "workflow")
    if target is None:
        return []
    returned = builder.task.run.return_
    if returned not in (None, "stdout", "none"):
        builder.problem_unless_stored(f"{models.unsupported(repr(returned))} for a workflow", "run", "return")
    version = None if target.version == "latest" else target.version
    passed: Expr[Json] = (
        state.flowing if target.input is None else builder.data(target.input, "run", "workflow", "input")
    )

    def launch(scope: Scope, given: Json) -> Launch:
        return Launch(workflow=target.name, version=version, input=given)

    def detach(scope: Scope, given: Json) -> Json:
        return {"workflowId": scope.launch(launch(scope, given))}

    if not builder.task.run.await_:
        return [Compute(**builder.step("START_WORKFLOW"), input=passed, output=detach)]
    return [
        Child(
            **builder.step("SUB_WORKFLOW"),
            workflow=target.name,
            input=passed,
            launch=launch,
            output=lambda end: None if returned == "none" else end.output,
            after=state.hand_on,
        )
    ]
