"""The task types that take a worker's slot: what they share, SIMPLE, INLINE, LAMBDA and JSON_JQ_TRANSFORM."""

from collections.abc import Callable
from functools import partial
from typing import Any

from msgspec.structs import replace

from orchestrator.actions import jq
from orchestrator.dialects.conductor import inputs, scripts
from orchestrator.dialects.conductor.context import TaskBuilder
from orchestrator.dialects.conductor.task_definitions import Governed
from orchestrator.plan import Call, Expr, Fault, Launch, Scope, StepStatus, Task
from orchestrator.spelling import Slip
from orchestrator.values import Json, as_text

_TERMINAL = StepStatus.FAILED_WITH_TERMINAL_ERROR
_SCRIPT_KEYS = ("expression", "scriptExpression", "queryExpression")


def call(
    builder: TaskBuilder,
    url_keys: tuple[str, ...] = (),
    *,
    work: Callable[[Scope, Json], Any],
    own: Expr[Json] | None = None,
    name_key: str = "",
    **fields: Any,
) -> Call:
    """`name_key` is the input that names the task, if one does."""
    governed = Governed(builder.task, name_key, builder.context.is_generated)

    def checked_work(scope: Scope, recorded: Json) -> Any:
        if not (builder.has_layers(scope) or governed.applied(scope, recorded)):
            return work(scope, recorded)
        given = inputs.unabridged(scope, recorded) if builder.context.is_generated else recorded
        governed.check_input(scope, given)
        made = work(scope, given)
        slips = builder.slips(scope, given, governed)
        return _with_slips(made, slips, given) if slips else made

    defined = builder.defined(own or builder.input(url_keys=url_keys, is_call=True), governed)
    return Call(
        **defined | fields,
        work=checked_work,
        input_is_static=builder.is_static,
        awaits_signal=builder.task.async_complete,
    )


def _with_slips(work: Any, slips: tuple[Slip, ...], given: Json) -> Any:
    """Only what takes the input knows whether it reads both spellings."""
    if isinstance(work, Task):
        return replace(work, slips=slips)
    if isinstance(work, Launch):
        return replace(work, slips=slips)
    scripts_text = " ".join(text for key in _SCRIPT_KEYS if isinstance(text := given.get(key), str))
    for slip in slips:
        if scripts.mentions(scripts_text, slip.meant) and not scripts.mentions(scripts_text, slip.written):
            raise Fault(f"the input does not fit the script: {slip}", status=_TERMINAL)
    return work


def _action(builder: TaskBuilder, perform: Callable[[Json], Json]) -> Call:
    return call(builder, work=lambda scope, given: partial(perform, given))


def as_object(result: Json) -> Json:
    return result if isinstance(result, dict) else {"result": result}


def simple(builder: TaskBuilder) -> Call:
    name = builder.task.name
    return call(builder, kind=name, task=name, work=lambda scope, given: Task(name, given), output=as_object)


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


def inline(builder: TaskBuilder) -> Call:
    builder.require_input("expression")
    evaluator, expression = builder.literal_input("evaluatorType") or "javascript", builder.literal_input("expression")
    scripts.check(builder, evaluator, expression, "inputParameters", "expression")

    def perform(given: Json) -> Json:
        return scripts.output_of(given.get("evaluatorType") or "javascript", _text(given, "expression"), given)

    return _action(builder, _reporting(perform, _TERMINAL))


def _function_call(body: str) -> str:
    return f"(function () {{ {body}\n}})()"


def lambda_(builder: TaskBuilder) -> Call:
    builder.require_input("scriptExpression")
    body = builder.literal_input("scriptExpression")
    scripts.check(builder, "javascript", body and _function_call(body), "inputParameters", "scriptExpression")

    def perform(given: Json) -> Json:
        return scripts.output_of("javascript", _function_call(_text(given, "scriptExpression")), given)

    return _action(builder, _reporting(perform))


def jq_transform(builder: TaskBuilder) -> Call:
    builder.require_input("queryExpression")
    query = builder.literal_input("queryExpression")
    if isinstance(query, str) and (error := jq.syntax_error(query)):
        builder.problem(f"not valid jq: {error}", "inputParameters", "queryExpression")

    def perform(given: Json) -> Json:
        results = jq.evaluate(_text(given, "queryExpression"), given)
        return {"result": results[0] if results else None, "resultList": results}

    return _action(builder, _reporting(perform))
