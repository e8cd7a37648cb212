"""A whole file, and the tasks that steer it."""

import re

from orchestrator.dialects import about
from orchestrator.dialects.cells import pack
from orchestrator.dialects.serverless import inputs, models, state
from orchestrator.dialects.serverless.builder import File
from orchestrator.dialects.serverless.specification import calls, errors
from orchestrator.dialects.serverless.specification.builder import SpecificationBuilder
from orchestrator.plan import (
    Compute,
    Fanout,
    Fork,
    ForkPolicy,
    Gathered,
    Joined,
    Loop,
    Node,
    Pass,
    Pause,
    Scope,
    Sequence,
    Wait,
    Workflow,
)
from orchestrator.values import Json, as_text

_SHOWN = 80


def build(document: Json) -> Workflow:
    file = File.read(document, _BY_TYPE)
    definition, root = file.definition, SpecificationBuilder(file, error_types=errors.types_for(document))
    reshape = root.reshaping(definition.input)
    root.workflow_output = root.result(definition.output, "output") or state.flowing

    def begin(scope: Scope) -> None:
        scope.data = {state.VALUE: pack(scope, scope.input), state.CONTEXT: [{}]}
        if reshape:
            reshape(scope)

    body = root.whole([root.aside(begin), root.sequence(definition.do, "do")])
    builder, value, path = root.component("timeouts", definition.timeout, "timeout")
    timeout = None if value is None else builder.parse(models.Timeout, value, *path)
    seconds = builder.fixed_duration(timeout.after, *path, "after") if timeout else 0
    file.problems.raise_any()
    return Workflow(
        name=definition.name,
        version=definition.document.version,
        description=about.description(document["document"], "summary", "title"),
        body=body,
        output=root.workflow_output,
        inputs=inputs.declared(definition.input),
        skips_keep_data=True,
        input_schemas=inputs.schemas(definition.input),
        timeout=seconds,
        warnings=list(dict.fromkeys(file.problems.warnings)),
    )


def _do(builder: SpecificationBuilder) -> list[Node]:
    return [builder.sequence(builder.task.do, "do")]


def _set(builder: SpecificationBuilder) -> list[Node]:
    evaluate = builder.data(builder.task.set, "set")
    if not (isinstance(evaluate.value, dict) or evaluate.leaves):
        builder.problem("should be an object, or an expression in ${ }", "set")
    return [Compute(**builder.step("SET"), output=lambda scope, given: evaluate(scope), after=state.hand_on)]


def _wait(builder: SpecificationBuilder) -> list[Node]:
    seconds = builder.duration(builder.data(builder.task.wait, "wait"), "wait")

    def after(scope: Scope, signalled: Json) -> None:
        if signalled is not None:
            state.hand_on(scope, signalled)

    return [
        Wait(
            **builder.step("WAIT"),
            input=lambda scope: {"seconds": seconds(scope)},
            pause=lambda scope, given: Pause(scope.now + given["seconds"]),
            after=after,
        )
    ]


def _fork(builder: SpecificationBuilder) -> list[Node]:
    fanout = Fanout(ForkPolicy(compete=builder.task.fork.compete))

    def gather(scope: Scope, joined: Joined) -> Gathered:
        results = [end.result for end in joined.ends()]
        return Gathered(results[0] if fanout.policy.compete else results)

    return [
        Fork(
            **builder.step("FORK_JOIN"),
            branches=[Sequence(steps=branch.build()) for branch in builder.branches()],
            fanout=lambda scope, given: fanout,
            is_race=fanout.policy.compete,
            result=state.flowing,
            gather=gather,
            after=state.hand_on,
        )
    ]


def _as_list(value: Json) -> list[Json]:
    if not isinstance(value, list):
        raise ValueError(f"should be an array, and is {as_text(value)[:_SHOWN]}")
    return value


def _for(builder: SpecificationBuilder) -> list[Node]:
    iteration = builder.task.for_
    for key, name in {"each": iteration.each, "at": iteration.at}.items():
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
            builder.problem(f"{name!r} cannot be a jq variable; use letters, digits and '_'", "for", key)
    items = builder.converted(builder.filter(iteration.in_, "for", "in"), _as_list, "for", "in")
    inside = builder.binding(iteration.each, iteration.at)
    goes_on = None if builder.task.while_ is None else inside.condition(builder.task.while_, "while")

    def proceed(scope: Scope, upcoming: Pass) -> bool:
        state.write(scope, inside.bound[iteration.each], upcoming.item)
        state.write(scope, inside.bound[iteration.at], upcoming.number)
        return goes_on is None or goes_on(scope)

    return [
        Loop(
            **builder.step("FOR"),
            body=inside.sequence(builder.task.do, "do"),
            items=lambda scope, given: items(scope),
            proceed=proceed,
            output=lambda scope, end: state.flowing(scope),
        )
    ]


def _switch(builder: SpecificationBuilder) -> list[Node]:
    listed = builder.task.cases
    default_last = sorted(range(len(listed)), key=lambda index: listed[index][1].when is None)
    cases = [builder.conclusion(case.then, "switch", index, name, "then") for index, (name, case) in enumerate(listed)]
    return [builder.choice(default_last, cases, builder.conclusion(builder.task.then, "then"))]


_BY_TYPE = {
    "do": _do,
    "set": _set,
    "wait": _wait,
    "fork": _fork,
    "for": _for,
    "switch": _switch,
    "call": calls.call,
    "run": calls.run,
    "raise": errors.raise_,
    "try": errors.try_,
}
