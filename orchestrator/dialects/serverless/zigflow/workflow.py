"""A whole file, and the tasks that steer it."""

from collections import Counter, defaultdict
from dataclasses import replace

from orchestrator import plan
from orchestrator.dialects import about
from orchestrator.dialects.dialect import within
from orchestrator.dialects.serverless import durations, inputs, models, state
from orchestrator.dialects.serverless.builder import File
from orchestrator.dialects.serverless.zigflow import blocks, calls, lists, store
from orchestrator.dialects.serverless.zigflow.builder import NOT_ZIGFLOW, ZigflowBuilder
from orchestrator.errors import did_you_mean
from orchestrator.plan import Node, Scope, Workflow
from orchestrator.values import Json

_DIRECTIVES = ("continue", "exit", "end")


def build(document: Json, entry: str) -> Workflow:
    file, found, by_name = File.read(document, _BY_TYPE), {}, defaultdict(list)
    for named in lists.within(document):
        found[named.entry] = named
        by_name[named.name].append(named)
    definition, root = file.definition, ZigflowBuilder(file, callable_lists=dict(by_name))
    first, *others = lists.entries(document)
    _check_top_level(root)

    def list_at(entry: str) -> list[Node]:
        named = found[entry]
        return root.inner(named.name, named.written, named.path).bare_list()

    nodes = list_at(entry) if entry else [root.sequence(definition.do, "do")]
    if check := root.schema(definition.input.schema_, "input"):
        # A workflow that another one started has that one's state, and its input was checked there.
        nodes.insert(0, root.aside(lambda scope: check(scope.input) if scope.data is None else None))
    body = root.whole(nodes)
    if entry == first:  # so that a file is refused as a whole, whichever way it is started
        for other in others:
            list_at(other)
        for name, count in Counter(found[one].name for one in (first, *others) if one).items():
            if count > 1:
                file.problems.add(within("", by_name[name][-1].path), f"{count} workflows are named {name!r}")
    file.problems.raise_any()
    name = found[entry].name if entry else definition.name
    return Workflow(
        name=name,
        version=definition.document.version,
        description=about.description(document["document"], "summary", "title"),
        aliases=(definition.name,) if entry == first and name != definition.name else (),
        body=body,
        output=state.flowing,
        inputs=inputs.declared(definition.input),
        skips_keep_data=True,
        input_schemas=inputs.schemas(definition.input),
        warnings=list(dict.fromkeys(file.problems.warnings)) if entry == first else [],
    )


def _check_top_level(root: ZigflowBuilder) -> None:
    for path in (("use",), ("input", "from")):
        if lists.at(root.file.document, path) is not None:
            root.problem(NOT_ZIGFLOW, *path)
    for key in ("as", "schema"):
        if lists.at(root.file.document, ("output", key)) is not None:
            root.warn("Zigflow never applies this; move it to the last task", "output", key)
    calls.rules_for(root)


def _do(builder: ZigflowBuilder) -> list[Node]:
    body = builder.sequence(builder.task.do, "do")
    if builder.task.output.as_ is None and builder.task.export.as_ is None:
        return [body]
    return [body, builder.aside(lambda scope: builder.deliver(scope, state.flowing(scope)))]


def _as_object(value: Json) -> Json:
    if not isinstance(value, dict):
        raise ValueError("should be an object, or an expression in ${ } that gives one")
    return value


def _set(builder: ZigflowBuilder) -> list[Node]:
    if isinstance(builder.task.set, list):
        builder.problem("should be an object", "set")
        return []
    evaluate = builder.converted(builder.data(builder.task.set, "set", generates=True), _as_object, "set")

    def after(scope: Scope, values: Json) -> None:
        store.merge(scope, values)
        builder.deliver(scope, values)

    return [plan.Compute(**builder.step("SET"), output=lambda scope, given: evaluate(scope), after=after)]


def _wait(builder: ZigflowBuilder) -> list[Node]:
    written = builder.task.wait
    if not isinstance(written, dict):
        builder.problem("should be an object, such as {seconds: 30}", "wait")
        return []
    is_until = "until" in written
    if is_until:
        if len(written) > 1:
            builder.problem("should have either 'until' or a duration", "wait")
        value = builder.converted(builder.data(written["until"], "wait", "until"), durations.moment, "wait", "until")
    else:
        value = builder.duration(builder.data(written, "wait"), "wait")
    key = "until" if is_until else "seconds"
    return [
        plan.Wait(
            **builder.step("WAIT"),
            input=lambda scope: {key: value(scope)},
            pause=lambda scope, given: plan.Pause(given[key] if is_until else scope.now + given[key]),
            after=builder.deliver,
        )
    ]


def _switch(builder: ZigflowBuilder) -> list[Node]:
    def case(directive: str, *path: str | int) -> list[Node]:
        if directive in _DIRECTIVES:
            return [builder.without_result(), *builder.conclusion(directive, *path)]
        if directive not in builder.callable_lists:
            hint = did_you_mean(directive, [*builder.callable_lists, *_DIRECTIVES])
            builder.problem(f"a case calls a 'do' list, and none is named {directive!r}{hint}", *path)
        called = calls.child(replace(builder, name=directive), directive, builder.deliver, *path)
        return [called, *builder.conclusion("continue")]

    task: models.Switch = builder.task
    cases = [case(one.then, "switch", index, name, "then") for index, (name, one) in enumerate(task.cases)]
    otherwise = [builder.aside(lambda scope: builder.deliver(scope, None)), *builder.conclusion(task.then, "then")]
    return [builder.choice(list(range(len(cases))), cases, otherwise)]


_BY_TYPE = {
    "do": _do,
    "set": _set,
    "wait": _wait,
    "switch": _switch,
    "fork": blocks.fork,
    "for": blocks.for_,
    "try": blocks.try_,
    "raise": blocks.raise_,
    "call": calls.call,
    "run": calls.run,
}
