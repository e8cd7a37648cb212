"""A whole file, and the tasks that steer it."""

import re

from orchestrator.dialects.serverless import inputs, models, state
from orchestrator.dialects.serverless.sites import File
from orchestrator.dialects.serverless.specification import calls, errors
from orchestrator.dialects.serverless.specification.site import Site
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
    file = File.read(document, _BUILDERS)
    definition, root = file.definition, Site(file, error_types=errors.types_for(document))
    reshape = root.reshaping(definition.input)
    root.workflow_output = root.result(definition.output, "output") or state.flowing

    def begin(scope: Scope) -> None:
        scope.data = {state.VALUE: state.pack(scope, scope.input), state.CONTEXT: [{}]}
        if reshape:
            reshape(scope)

    body = root.whole([root.aside(begin), root.sequence(definition.do, "do")])
    site, value, path = root.component("timeouts", definition.timeout, "timeout")
    timeout = None if value is None else site.parse(models.Timeout, value, *path)
    seconds = site.fixed_duration(timeout.after, *path, "after") if timeout else 0
    file.problems.raise_any()
    return Workflow(
        name=definition.name,
        version=definition.document.version,
        body=body,
        output=root.workflow_output,
        inputs=inputs.declared(definition.input),
        timeout=seconds,
        warnings=list(dict.fromkeys(file.problems.warnings)),
    )


def _do(site: Site) -> list[Node]:
    return [site.sequence(site.task.do, "do")]


def _set(site: Site) -> list[Node]:
    evaluate = site.data(site.task.set, "set")
    if not (isinstance(evaluate.value, dict) or evaluate.leaves):
        site.problem("should be an object, or an expression in ${ }", "set")
    return [Compute(**site.step("SET"), output=lambda scope, given: evaluate(scope), after=state.hand_on)]


def _wait(site: Site) -> list[Node]:
    seconds = site.duration(site.data(site.task.wait, "wait"), "wait")

    def after(scope: Scope, signalled: Json) -> None:
        if signalled is not None:
            state.hand_on(scope, signalled)

    return [
        Wait(
            **site.step("WAIT"),
            input=lambda scope: {"seconds": seconds(scope)},
            pause=lambda scope, given: Pause(scope.now + given["seconds"]),
            after=after,
        )
    ]


def _fork(site: Site) -> list[Node]:
    fanout = Fanout(ForkPolicy(compete=site.task.fork.compete))

    def gather(scope: Scope, joined: Joined) -> Gathered:
        results = [end.result for end in joined.ends()]
        return Gathered(results[0] if fanout.policy.compete else results)

    return [
        Fork(
            **site.step("FORK_JOIN"),
            branches=[Sequence(steps=branch.build()) for branch in site.branches()],
            fanout=lambda scope, given: fanout,
            result=state.flowing,
            gather=gather,
            after=state.hand_on,
        )
    ]


def _as_list(value: Json) -> list[Json]:
    if not isinstance(value, list):
        raise ValueError(f"should be an array, and is {as_text(value)[:_SHOWN]}")
    return value


def _for(site: Site) -> list[Node]:
    iteration = site.task.for_
    for key, name in {"each": iteration.each, "at": iteration.at}.items():
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
            site.problem(f"{name!r} cannot be a jq variable; use letters, digits and '_'", "for", key)
    items = site.converted(site.filter(iteration.in_, "for", "in"), _as_list, "for", "in")
    inside = site.binding(iteration.each, iteration.at)
    goes_on = None if site.task.while_ is None else inside.condition(site.task.while_, "while")

    def proceed(scope: Scope, upcoming: Pass) -> bool:
        state.write(scope, inside.bound[iteration.each], upcoming.item)
        state.write(scope, inside.bound[iteration.at], upcoming.number)
        return goes_on is None or goes_on(scope)

    return [
        Loop(
            **site.step("FOR"),
            body=inside.sequence(site.task.do, "do"),
            items=lambda scope, given: items(scope),
            proceed=proceed,
            output=lambda scope, end: state.flowing(scope),
        )
    ]


def _switch(site: Site) -> list[Node]:
    listed = site.task.cases
    default_last = sorted(range(len(listed)), key=lambda index: listed[index][1].when is None)
    cases = [site.conclusion(case.then, "switch", index, name, "then") for index, (name, case) in enumerate(listed)]
    return [site.choice(default_last, cases, site.conclusion(site.task.then, "then"))]


_BUILDERS = {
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
