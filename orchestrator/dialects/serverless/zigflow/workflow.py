"""A whole file, and the tasks that steer it."""

from collections import Counter, defaultdict
from dataclasses import replace

from orchestrator import plan
from orchestrator.dialects.dialect import within
from orchestrator.dialects.serverless import durations, inputs, models, state
from orchestrator.dialects.serverless.sites import File
from orchestrator.dialects.serverless.zigflow import blocks, calls, lists, store
from orchestrator.dialects.serverless.zigflow.site import NOT_ZIGFLOW, Site
from orchestrator.errors import did_you_mean
from orchestrator.plan import Node, Scope, Workflow
from orchestrator.values import Json

_DIRECTIVES = ("continue", "exit", "end")


def build(document: Json, entry: str) -> Workflow:
    file, found, by_name = File.read(document, _BUILDERS), {}, defaultdict(list)
    for named in lists.within(document):
        found[named.entry] = named
        by_name[named.name].append(named)
    definition, root = file.definition, Site(file, callable_lists=dict(by_name))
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
        aliases=(definition.name,) if entry == first and name != definition.name else (),
        body=body,
        output=state.flowing,
        inputs=inputs.declared(definition.input),
        warnings=list(dict.fromkeys(file.problems.warnings)) if entry == first else [],
    )


def _check_top_level(root: Site) -> None:
    for path in (("use",), ("input", "from")):
        if lists.at(root.file.document, path) is not None:
            root.problem(NOT_ZIGFLOW, *path)
    for key in ("as", "schema"):
        if lists.at(root.file.document, ("output", key)) is not None:
            root.warn("Zigflow never applies this; move it to the last task", "output", key)
    calls.rules_for(root)


def _do(site: Site) -> list[Node]:
    body = site.sequence(site.task.do, "do")
    if site.task.output.as_ is None and site.task.export.as_ is None:
        return [body]
    return [body, site.aside(lambda scope: site.deliver(scope, state.flowing(scope)))]


def _as_object(value: Json) -> Json:
    if not isinstance(value, dict):
        raise ValueError("should be an object, or an expression in ${ } that gives one")
    return value


def _set(site: Site) -> list[Node]:
    if isinstance(site.task.set, list):
        site.problem("should be an object", "set")
        return []
    evaluate = site.converted(site.data(site.task.set, "set", generates=True), _as_object, "set")

    def after(scope: Scope, values: Json) -> None:
        store.merge(scope, values)
        site.deliver(scope, values)

    return [plan.Compute(**site.step("SET"), output=lambda scope, given: evaluate(scope), after=after)]


def _wait(site: Site) -> list[Node]:
    written = site.task.wait
    if not isinstance(written, dict):
        site.problem("should be an object, such as {seconds: 30}", "wait")
        return []
    is_until = "until" in written
    if is_until:
        if len(written) > 1:
            site.problem("should have either 'until' or a duration", "wait")
        value = site.converted(site.data(written["until"], "wait", "until"), durations.moment, "wait", "until")
    else:
        value = site.duration(site.data(written, "wait"), "wait")
    key = "until" if is_until else "seconds"
    return [
        plan.Wait(
            **site.step("WAIT"),
            input=lambda scope: {key: value(scope)},
            pause=lambda scope, given: plan.Pause(given[key] if is_until else scope.now + given[key]),
            after=site.deliver,
        )
    ]


def _switch(site: Site) -> list[Node]:
    def case(directive: str, *path: str | int) -> list[Node]:
        if directive in _DIRECTIVES:
            return [site.without_result(), *site.conclusion(directive, *path)]
        if directive not in site.callable_lists:
            hint = did_you_mean(directive, [*site.callable_lists, *_DIRECTIVES])
            site.problem(f"a case calls a 'do' list, and none is named {directive!r}{hint}", *path)
        called = calls.child(replace(site, name=directive), directive, site.deliver, *path)
        return [called, *site.conclusion("continue")]

    task: models.Switch = site.task
    cases = [case(one.then, "switch", index, name, "then") for index, (name, one) in enumerate(task.cases)]
    otherwise = [site.aside(lambda scope: site.deliver(scope, None)), *site.conclusion(task.then, "then")]
    return [site.choice(list(range(len(cases))), cases, otherwise)]


_BUILDERS = {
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
