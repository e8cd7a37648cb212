"""Tasks that reach outside the workflow: HTTP, functions, worker tasks and other workflows."""

from dataclasses import replace
from functools import partial

from orchestrator.actions import http
from orchestrator.dialects.dialect import limit
from orchestrator.dialects.files import refusal
from orchestrator.dialects.serverless import expressions, models, state, web
from orchestrator.dialects.serverless.specification import credentials, uris
from orchestrator.dialects.serverless.specification.secrets import Secrets
from orchestrator.dialects.serverless.specification.site import Site
from orchestrator.errors import did_you_mean
from orchestrator.masking import MASK, without_secrets
from orchestrator.plan import Call, Child, Compute, Expr, Launch, Node, Scope, Task
from orchestrator.settings import past_limit
from orchestrator.values import Json, as_text, dumps

_PATIENCE_SECONDS = 60  # with a silent server, unless the task has a timeout


class _Target(models.Model):
    PLACE = "run.workflow"
    name: models.Name
    version: models.Name = "latest"
    input: Json = None


def call(site: Site) -> list[Node]:
    name = site.task.call
    if name == "http":
        return _http(site)
    if name in site.file.definition.use.functions:
        return _function(site, name)
    if name in models.REFUSED_CALLS:
        site.problem(models.unsupported(f"'call: {name}'"))
    elif "@" in name or "://" in name:
        site.problem(f"{models.unsupported(f'the catalog function {name!r}')}; define it in use.functions", "call")
    else:
        return _worker_task(site, name)
    return []


def _as_arguments(value: Json) -> Json:
    if not isinstance(value, dict | None):
        raise ValueError("should be an object")
    return value or {}


def _worker_task(site: Site, name: str) -> list[Node]:
    hint = did_you_mean(name, ["http", *site.file.definition.use.functions]).removeprefix("; ")
    arguments = site.converted(Secrets().data(site, site.task.with_, "with"), _as_arguments, "with")
    return [
        Call(
            **site.step(name),
            task=name,
            input=arguments,
            work=lambda scope, given: Task(name, given, hint=hint),
            after=state.hand_on,
        )
    ]


def _function(site: Site, name: str) -> list[Node]:
    """The function's task, in the place and under the name of its caller."""
    if name in site.functions:
        site.problem(f"the function {name!r} calls itself: {' > '.join((*site.functions, name))}", "call")
        return []
    written = site.file.definition.use.functions[name]
    site.file.inlined_bytes += len(dumps(written))
    if site.file.inlined_bytes > limit("max_definition_bytes"):
        raise refusal(past_limit("the definition, with its functions expanded,", "max_definition_bytes"))
    inner = site.inner(site.name, written, ())
    body = replace(inner, place=f"use.functions.{name}", bound={}, functions=(*site.functions, name)).build()
    if site.task.with_ is None:
        return body
    arguments = site.data(site.task.with_, "with")
    return [site.aside(lambda scope: state.hand_on(scope, arguments(scope))), *body]


def _http(site: Site) -> list[Node]:
    written = site.parse(models.Http, site.task.with_ or {}, "with")
    if written is None:
        return []
    secrets, uri = Secrets(), written.endpoint.uri
    authorization = credentials.header(
        site, secrets, written.endpoint.authentication, "with", "endpoint", "authentication"
    )
    parts = site.converted(secrets.data(site, web.parts_of(written), "with"), web.checked, "with")
    is_template = expressions.program_in(uri) is None and uris.has_variables(uri)
    if is_template and (cause := uris.problem_in(uri)):
        site.problem_unless_stored(cause, "with", "endpoint")
    timeout = site.timeout()

    def describe(scope: Scope) -> Json:
        given = parts(scope)
        if is_template:
            given["uri"] = uris.expanded(uri, state.flowing(scope))
        return web.authorized(given, authorization and authorization(scope))

    def exchange(given: Json, patience: float, hidden: list[str]) -> Json:
        request = web.request_for(given, follows=False, patience=patience)
        response = http.send(request)
        if secrets and (sent := request.headers.get(web.AUTHORIZATION)):
            # The engine masks a secret that comes back, but would not know it in base64.
            response.content = response.content.replace(as_text(sent).encode(), MASK.encode())
        if not 200 <= response.status < (400 if written.redirect else 300):
            raise response.refusal(request)
        is_binary = web.is_binary(response, by_type=True)
        if hidden and (is_binary or written.output == "raw") and web.is_utf8(response.content):
            response.content = without_secrets(response.content.decode(), hidden).encode()
        return web.output_of(written, request, response, web.in_base64(response) if is_binary else response.body)

    def work(scope: Scope, given: Json) -> partial[Json]:
        return partial(exchange, given, timeout(scope) + 1 if timeout else _PATIENCE_SECONDS, secrets.texts(scope))

    return [Call(**site.step("HTTP"), input=describe, work=work, after=state.hand_on)]


def run(site: Site) -> list[Node]:
    target = site.parse(_Target, site.task.run.workflow, "run", "workflow")
    if target is None:
        return []
    returned = site.task.run.return_
    if returned not in (None, "stdout", "none"):
        site.problem_unless_stored(f"{models.unsupported(repr(returned))} for a workflow", "run", "return")
    version = None if target.version == "latest" else target.version
    passed: Expr[Json] = state.flowing if target.input is None else site.data(target.input, "run", "workflow", "input")

    def launch(scope: Scope, given: Json) -> Launch:
        return Launch(workflow=target.name, version=version, input=given)

    def detach(scope: Scope, given: Json) -> Json:
        return {"workflowId": scope.launch(launch(scope, given))}

    if not site.task.run.await_:
        return [Compute(**site.step("START_WORKFLOW"), input=passed, output=detach)]
    return [
        Child(
            **site.step("SUB_WORKFLOW"),
            workflow=target.name,
            input=passed,
            launch=launch,
            output=lambda end: None if returned == "none" else end.output,
            after=state.hand_on,
        )
    ]
