"""`fork`, `for` and `try`, whose tasks work on a copy of the state, and the errors that `try` sees."""

from collections import Counter

from orchestrator import plan
from orchestrator.dialects.cells import Cell
from orchestrator.dialects.serverless import models, raising, state
from orchestrator.dialects.serverless.zigflow import store
from orchestrator.dialects.serverless.zigflow.builder import ZigflowBuilder
from orchestrator.plan import Failure, Fault, Node, Scope, Sequence, StepStatus
from orchestrator.settings import past_limit, settings
from orchestrator.values import Json, as_text

_SHOWN = 80


def _save(builder: ZigflowBuilder, scope: Scope) -> None:
    state.write(scope, builder.slot("outside"), store.snapshot(scope))


def _saved(builder: ZigflowBuilder, scope: Scope) -> dict[str, Cell]:
    cells: dict[str, Cell] = state.read(scope, builder.slot("outside"))
    return cells


def _leave(builder: ZigflowBuilder, scope: Scope, result: Json) -> None:
    state.put(scope, _saved(builder, scope))
    builder.deliver(scope, result)


def _ending_in_an_object(builder: ZigflowBuilder, nodes: list[Node], what: str) -> Node:
    def check(scope: Scope) -> None:
        if not isinstance(result := state.flowing(scope), dict | None):
            cause = f"{what} must end with an object or null, and ended with {as_text(result)[:_SHOWN]}"
            raise Fault(f"{cause}; wrap that in output.as", kind="validation")

    return Sequence(steps=[*nodes, builder.aside(check)])


def fork(builder: ZigflowBuilder) -> list[Node]:
    builders, competes = builder.branches(), builder.task.fork.compete
    names = [branch.name for branch in builders]
    for name, count in Counter(names).items():
        if count > 1:
            builder.problem(f"{count} branches are named {name!r}", "fork", "branches")

    def build(branch: ZigflowBuilder) -> Node:
        nodes = branch.bare_list() if models.kind_of(branch.written) == "do" else branch.build()
        return _ending_in_an_object(branch, nodes, "a branch")

    def fanout(scope: Scope, given: Json) -> plan.Fanout:
        _save(builder, scope)
        state.hand_on(scope, None)
        return plan.Fanout(plan.ForkPolicy(compete=competes))

    def gather(scope: Scope, joined: plan.Joined) -> plan.Gathered:
        results = [end.result for end in joined.ends()]
        return plan.Gathered((results[0] or {}) if competes else dict(zip(names, results, strict=True)))

    return [
        plan.Fork(
            **builder.step("FORK_JOIN"),
            branches=list(map(build, builders)),
            fanout=fanout,
            is_race=competes,
            result=state.flowing,
            gather=gather,
            after=lambda scope, result: _leave(builder, scope, result),
        )
    ]


def _iterable(value: Json) -> Json:
    if isinstance(value, dict | list):
        return value
    if isinstance(value, bool) or not isinstance(value, int | float) or value != int(value):
        raise ValueError(f"should be an array, an object or a whole number, and is {as_text(value)[:_SHOWN]}")
    if value > settings().max_steps:
        raise ValueError(past_limit(f"a count of {int(value):,}", "max_steps"))
    return range(int(value))


def for_(builder: ZigflowBuilder) -> list[Node]:
    iteration, is_keyed, key = builder.task.for_, builder.slot("is keyed"), builder.slot("key")
    collection = builder.converted(builder.data(iteration.in_, "for", "in"), _iterable, "for", "in")
    goes_on = builder.data(True if builder.task.while_ is None else builder.task.while_, "while")
    if isinstance(builder.task.while_, str) and not goes_on.leaves:
        builder.warn("this is plain text, which is never true; write jq inside ${ }", "while")

    def items(scope: Scope, given: Json) -> list[Json]:
        values = collection(scope)
        _save(builder, scope)
        state.put(scope, {is_keyed: [isinstance(values, dict)], state.VALUE: [None]})
        return list(values.items() if isinstance(values, dict) else enumerate(values))

    def proceed(scope: Scope, upcoming: plan.Pass) -> bool:
        index, item = upcoming.item
        state.put(scope, {store.DATA: _saved(builder, scope)[store.DATA], key: [index]})
        previous = {builder.name: state.flowing(scope)} if upcoming.number else {}
        store.merge(scope, previous | {iteration.at: index, iteration.each: item})
        proceeds = goes_on(scope) is True
        state.hand_on(scope, None)
        return proceeds

    def output(scope: Scope, end: plan.LoopEnd) -> Json:
        return dict(end.collected) if state.read(scope, is_keyed) else [result for _, result in end.collected]

    return [
        plan.Loop(
            **builder.step("FOR"),
            body=builder.sequence(builder.task.do, "do"),
            items=items,
            proceed=proceed,
            collect=lambda scope: [state.read(scope, key), state.flowing(scope)],
            output=output,
            after=lambda scope, result: _leave(builder, scope, result),
        )
    ]


def raise_(builder: ZigflowBuilder) -> list[Node]:
    error = builder.parse(models.Error, builder.task.raise_.error, "raise", "error")
    if error is None:
        return []
    evaluate = builder.data(error.model_dump(exclude_none=True), "raise", "error")
    return [raising.step(builder, lambda scope: evaluate(scope) | {"instance": scope.run.id})]


def _error_of(failure: Failure) -> Json:
    """In the shape that Zigflow gives Temporal's errors."""
    known = failure.detail if isinstance(failure.detail, dict) else {}
    kind = "error" if failure.kind == "unknown workflow" else failure.kind
    error = {
        "type": known.get("type", kind.capitalize()),
        "message": failure.message,
        "nonRetryable": failure.status is StepStatus.FAILED_WITH_TERMINAL_ERROR or failure.kind == "validation",
    }
    if failure.kind == raising.KIND:
        return error | {"details": known}
    if failure.kind == "timeout":
        return error | {"errorKind": "timeout"}
    return error | {key: known[key] for key in ("cause", "details") if key in known}


def try_(builder: ZigflowBuilder) -> list[Node]:
    catch = builder.task.catch
    if catch.do is None:
        builder.problem("is required", "catch", "do")

    def answer(scope: Scope, failure: Failure, retries: int, elapsed: float) -> plan.Catch:
        state.put(scope, _saved(builder, scope))
        store.merge(scope, {catch.as_: _error_of(failure)})
        return plan.Catch()

    return [
        builder.aside(lambda scope: _save(builder, scope)),
        plan.Try(
            **builder.step("TRY"),
            body=_ending_in_an_object(builder, [builder.sequence(builder.task.try_, "try")], "'try'"),
            catch=answer,
            handler=_ending_in_an_object(builder, [builder.sequence(catch.do or [], "catch", "do")], "'catch'"),
            output=state.flowing,
            after=lambda scope, result: _leave(builder, scope, result),
        ),
    ]
