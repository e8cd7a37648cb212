"""A shape as a plan."""

from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import msgspec

from orchestrator import plan
from orchestrator.dialects.canvas import forks, replacing, shapes, steps
from orchestrator.dialects.dialect import limit
from orchestrator.dialects.refusals import refusal
from orchestrator.plan import Expr, Node, Scope
from orchestrator.settings import past_limit
from orchestrator.values import Json


class Place(NamedTuple):
    """Where a shape is: how it finds its values, and the results that it is given."""

    values: Expr[Json]
    results: Expr[Json]
    ends_member: bool = False
    depth: int = 0
    is_followed: bool = False

    def inside(self, key: str | int, *, is_last: bool = True) -> "Place":
        values = self.values
        return self._replace(values=lambda scope: values(scope)[key], ends_member=self.ends_member and is_last)

    def member(self, *, may_add: bool = False) -> "Place":
        """A member's item is its values, followed by any result that is its own."""
        if self.depth >= limit("max_nesting"):
            raise refusal(past_limit("the nesting", "max_nesting"))
        return Place(_values_of_member, _results_of_member, may_add, self.depth + 1)


def _values_of_member(scope: Scope) -> Json:
    return scope.arguments[0]


def _results_of_member(scope: Scope) -> Json:
    return scope.arguments[1:] if scope.data is None else scope.data


def _results_of_run(scope: Scope) -> Json:
    return [scope.input] if scope.data is None else scope.data


def walk(shape: Any) -> Iterator[shapes.Shape]:
    """A shape and all in it, as written."""
    if isinstance(shape, msgspec.Struct):
        yield shape  # type: ignore[misc]
        shape = msgspec.structs.astuple(shape)
    for inner in shape if isinstance(shape, tuple) else ():
        yield from walk(inner)


class Builder:
    """`replaced` is the name of the step that the canvas runs in place of, if any."""

    def __init__(self, shape: shapes.Shape, values: Expr[Json], replaced: str, *, is_followed: bool) -> None:
        self._origin = f"@{replaced}" if replaced else ""
        waits = Counter(one.name for one in walk(shape) if isinstance(one, shapes.WaitFor))
        if twice := next((name for name, count in waits.items() if count > 1), None):
            raise refusal(steps.waited_twice(twice), "wait_for")
        self._names = Counter(waits)
        self.body = self._node(shape, Place(values, _results_of_run, is_followed=is_followed))

    def _name(self, wanted: str) -> str:
        name = wanted
        while name in self._names:
            self._names[wanted] += 1
            name = f"{wanted}_{self._names[wanted]}"
        self._names[name] = 1
        return name + self._origin

    def _node(self, shape: shapes.Shape, place: Place) -> Node:
        match shape:
            case shapes.Task():
                return self._task(shape, place)
            case shapes.Chain(parts):
                return self._chain(parts, place)
            case shapes.Group(patterns, repeated, is_race, is_flat):
                name = self._name("race" if is_race else "group")
                nodes = [self._node(one, place.member(may_add=not is_race)) for one in patterns]
                results = place.results if any(map(_takes_results, patterns)) else lambda _: []
                return forks.group(name, nodes, repeated, place.values, results, is_race=is_race, is_flat=is_flat)
            case shapes.Each(body):
                return forks.each(self._name("each"), self._node(body, place.member()), place.values, place.results)
            case shapes.Map(task):
                return self._map(task, place)
            case shapes.Within(body):
                return self._within(body, place)
            case shapes.WaitFor(name):
                return steps.wait_for(name, place.values)
            case shapes.Undoable(do, undo):
                done = self._node(do, place.inside("do", is_last=False))
                return plan.Undoable(
                    body=done, undo=self._node(undo, place.member()), arguments=place.inside("undo").values
                )
            case shapes.Link(body, callbacks):
                linked = self._node(body, place.inside("body"))
                return plan.Sequence(steps=[linked, self._callbacks("link", callbacks, place.inside("callbacks"))])
            case shapes.LinkError():
                return self._link_error(shape, place)
            case shapes.Value():
                return plan.Compute(output=lambda scope, _: place.values(scope), after=steps.pass_on)

    def _chain(self, parts: tuple[shapes.Shape, ...], place: Place) -> plan.Sequence:
        if not parts:
            raise refusal("the chain is empty")
        followed = place._replace(ends_member=False, is_followed=True)
        places = [*[followed] * (len(parts) - 1), place]
        return plan.Sequence(steps=[self._node(part, places[at].inside(at)) for at, part in enumerate(parts)])

    def _task(self, shape: shapes.Task, place: Place) -> plan.Call:
        name = self._name(shape.name)
        call = steps.task(
            shape, name, place.values, place.results, may_add=place.ends_member, is_followed=place.is_followed
        )
        short_name = name.removesuffix(self._origin)  # so that names do not grow with each replacement
        call.replace = partial(replacing.replace, short_name, place.values, is_followed=place.is_followed)
        call.add_members = partial(replacing.add_members, short_name)
        return call

    def _map(self, task: shapes.Task, place: Place) -> plan.Loop:
        """Celery calls the task for one item after another. Here each call is a step, so none is repeated."""

        def proceed(scope: Scope, next_pass: plan.Pass) -> bool:
            own = place.values(scope)
            call = {"args": next_pass.item}
            call = {shapes.HIDDEN: call} if shapes.HIDDEN in own["task"] else call
            scope.data = own["task"] | call | {"timing": {} if next_pass.number else own["timing"]}
            return True

        name = self._name("map")
        return plan.Loop(
            name=name,
            kind="MAP",
            items=lambda scope, _: place.values(scope)["items"],
            proceed=proceed,
            body=self._task(task, Place(lambda scope: scope.data, lambda _: [])),
            suffix=".{index}",
            collect=lambda scope: scope.data[0],
            output=lambda scope, end: end.collected,
            after=steps.pass_on,
        )

    def _within(self, body: shapes.Shape, place: Place) -> plan.Try:
        return plan.Try(
            name=self._name("within"),
            kind="WITHIN",
            body=self._node(body, place.inside("body", is_last=False)),
            timeout=lambda scope: max(place.values(scope)["seconds"], 0.001),
            output=lambda scope: scope.data[0],
        )

    def _callbacks(self, name: str, group: shapes.Group, place: Place) -> plan.Fork:
        name = self._name(name)
        return forks.callbacks(
            name, [self._node(one, place.member()) for one in group.patterns], group.repeated, place.values
        )

    def _link_error(self, shape: shapes.LinkError, place: Place) -> plan.Try:
        def catch(scope: Scope, failure: plan.Failure, *_: float) -> plan.Catch:
            request = place.values(scope)["request"]
            scope.data = steps.told_to_errbacks(scope, failure, request, is_header=shape.is_header)
            return plan.Catch(then_fails=True)

        body = self._node(shape.body, place.inside("body"))
        return plan.Try(
            body=body, catch=catch, handler=self._callbacks("link_error", shape.errbacks, place.inside("errbacks"))
        )


def _takes_results(shape: shapes.Shape) -> bool:
    """False if it is sure not to, which spares each member of a group a copy."""
    return not (isinstance(shape, shapes.Map) or (isinstance(shape, shapes.Task) and shape.immutable))
