"""The forks of a canvas: groups, races, `each`, and the callbacks and errbacks of a signature."""

from itertools import chain

from orchestrator import plan
from orchestrator.dialects.canvas.steps import pass_on
from orchestrator.plan import Expr, FailureLimit, Fanout, Fault, ForkPolicy, Gathered, Joined, Member, Node, Scope
from orchestrator.values import Json, as_text


def _policy(written: Json) -> ForkPolicy:
    """By default the other members finish when one fails, as in Celery."""
    most = FailureLimit.read(written["max_failures"]) if "max_failures" in written else None
    return ForkPolicy(
        limit=written.get("max_parallelism", 0),
        on_failure="cancel" if written.get("fail_fast") else "finish",
        max_failures=most,
    )


def _members(listed: Json, patterns: list[Node], numbered: frozenset[Node]) -> plan.Lazily[Member]:
    made = (
        Member(patterns[pattern], f".{index}" if patterns[pattern] in numbered else "", [values])
        for index, (pattern, values) in enumerate(listed)
    )
    return plan.Lazily(len(listed), made)


def _all_results(scope: Scope, joined: Joined) -> Gathered:
    return Gathered(list(chain.from_iterable(joined.results())))


def group(
    name: str,
    patterns: list[Node],
    repeated: tuple[int, ...],
    values: Expr[Json],
    results: Expr[Json],
    *,
    is_race: bool,
    is_flat: bool,
) -> plan.Fork:
    numbered = frozenset(patterns[index] for index in repeated)

    def fanout(scope: Scope, _: Json) -> Fanout:
        own = values(scope)
        policy = ForkPolicy(compete=True) if is_race else _policy(own.get("policy", {}))
        return Fanout(policy, members=_members(own["members"], patterns, numbered), data=results(scope))

    def flatten(scope: Scope, output: Json) -> None:
        scope.data = output

    def lost_ids(scope: Scope, joined: Joined) -> list[str]:
        return [id for member, id in values(scope).get("task_ids", ()) if member != joined.winner]

    return plan.Fork(
        name=name,
        lost_ids=lost_ids,
        kind="RACE" if is_race else "GROUP",
        is_race=is_race,
        branches=patterns,
        numbered=numbered,
        fanout=fanout,
        result=_result,
        gather=(lambda scope, joined: Gathered(next(joined.results())[0])) if is_race else _all_results,
        after=flatten if is_flat else pass_on,
    )


def _result(scope: Scope) -> Json:
    return scope.data


def each(name: str, body: Node, values: Expr[Json], results: Expr[Json]) -> plan.Fork:
    def fanout(scope: Scope, _: Json) -> Fanout:
        own, before = values(scope), results(scope)
        if not (before and isinstance(before, list) and isinstance(items := before[0], list)):
            got = as_text(before[0])[:100] if before and isinstance(before, list) else "nothing"
            cause = f"the result before it should be a list, and is {got}"
            raise Fault(cause, status=plan.StepStatus.FAILED_WITH_TERMINAL_ERROR)
        members = (Member(body, f".{index}", [own["body"], item]) for index, item in enumerate(items))
        return Fanout(_policy(own["policy"]), members=plan.Lazily(len(items), members))

    return plan.Fork(
        name=name,
        kind="EACH",
        branches=[body],
        numbered=frozenset([body]),
        fanout=fanout,
        result=_result,
        gather=_all_results,
        after=pass_on,
    )


def callbacks(name: str, patterns: list[Node], repeated: tuple[int, ...], values: Expr[Json]) -> plan.Fork:
    """As in Celery, what they return is dropped, and their failures fail nothing else."""
    numbered = frozenset(patterns[index] for index in repeated)

    def fanout(scope: Scope, _: Json) -> Fanout:
        members = _members(values(scope)["members"], patterns, numbered)
        return Fanout(ForkPolicy(on_failure="go_on"), members=members, data=scope.data)

    return plan.Fork(
        name=name,
        kind="CALLBACKS",
        branches=patterns,
        numbered=numbered,
        is_aside=True,
        fanout=fanout,
        gather=lambda scope, joined: Gathered({}, with_errors=joined.failure() is not None),
    )
