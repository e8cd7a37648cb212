"""DYNAMIC: a worker task or a system task, named by an input. Whichever it names, it is one Call."""

from collections.abc import Callable, Mapping
from functools import cache, partial
from typing import Any

from orchestrator.dialects.conductor import calls, facts, subworkflows
from orchestrator.dialects.conductor.context import Context, TaskBuilder
from orchestrator.dialects.conductor.task_types import COMPOUND_TYPES, HTTP_TYPES, SYSTEM_TYPES, URL_KEYS
from orchestrator.plan import Call, ChildEnd, Compute, Fault, Node, Scope, StepStatus, Stop, Task, Wait
from orchestrator.values import Json, as_text


def _unrunnable(cause: str) -> Fault:
    return Fault(cause, status=StepStatus.FAILED_WITH_TERMINAL_ERROR)


def dynamic(builder: TaskBuilder, by_kind: Mapping[str, Callable[[TaskBuilder], Node]]) -> Call:
    key = builder.task.dynamic_task_name_param
    if not key:
        builder.problem("DYNAMIC needs dynamicTaskNameParam")
    reads_secret = any(map(facts.is_secret, facts.paths_in(builder.task.input_parameters)))
    as_worker, as_http = builder.input(is_call=True), builder.input(url_keys=URL_KEYS, is_call=True)

    def own_input(scope: Scope) -> Json:
        given = as_worker(scope)
        return as_http(scope) if given.get(key) in HTTP_TYPES else given

    @cache
    def written_as(kind: str) -> Node:
        """What is wrong with it shows when it runs, so its problems are dropped."""
        context = Context(
            builder.context.sequence, is_generated=builder.context.is_generated, tasks=builder.context.tasks
        )
        context.contract = builder.context.contract
        return by_kind[kind](
            TaskBuilder(context, builder.task.model_copy(update={"type": kind}, deep=True), builder.location)
        )

    def work(scope: Scope, given: Json) -> Any:
        if not (isinstance(name := given.get(key), str) and name):
            raise _unrunnable(f"the input {key!r} should name a task, and is {as_text(name)}")
        if name in (*COMPOUND_TYPES, "DYNAMIC"):
            raise _unrunnable(f"DYNAMIC cannot run a {name}; put it in a sub-workflow")
        if name not in SYSTEM_TYPES:
            return Task(name, given)
        node = written_as(name)
        if isinstance(node, Call):
            return node.work(scope, given)
        if reads_secret:
            raise _unrunnable(f"a secret is never stored, so a {name} cannot read one")
        others = {one: value for one, value in given.items() if one != key}
        if isinstance(node, Compute):
            return partial(node.output, scope, others)
        if isinstance(node, Wait):
            return node.pause(scope, others)
        return node.ending(scope, others) if isinstance(node, Stop) else subworkflows.launch_from_input(others)

    def again(scope: Scope, given: Json, output: Json, polls: int) -> float | None:
        node = written_as("HTTP_POLL") if given.get(key) == "HTTP_POLL" else None
        return node.again(scope, given, output, polls) if isinstance(node, Call) and node.again else None

    def output(result: Json) -> Json:
        return subworkflows.output_of(result) if isinstance(result, ChildEnd) else calls.as_object(result)

    def kind_of(given: Json) -> str:
        return str(name) if isinstance(name := given.get(key), str) else ""

    return calls.call(
        builder, own=own_input, name_key=key, kind="", kind_of=kind_of, work=work, output=output, again=again
    )
