"""The three keys of our own on a fork task: maxParallelism, compete and failFast."""

from contextlib import suppress

from pydantic import NonNegativeInt, TypeAdapter, ValidationError

from orchestrator.dialects.conductor.context import TaskBuilder
from orchestrator.dialects.conductor.keys import POLICIES
from orchestrator.dialects.references import has_reference
from orchestrator.plan import Expr, Fault, ForkPolicy
from orchestrator.values import Json, as_text

_COUNT, _FLAG = TypeAdapter(NonNegativeInt), TypeAdapter(bool)


def _policy(given: dict[str, Json]) -> ForkPolicy:
    read: dict[str, Json] = {}
    for key, value in given.items():
        is_count = key == "maxParallelism"
        try:
            if value is not None:
                read[key] = _COUNT.validate_python(as_text(value)) if is_count else _FLAG.validate_python(value)
        except ValidationError:
            wanted = "a whole number, 0 or more" if is_count else "true or false"
            raise Fault(f"{key} should be {wanted}, and is {as_text(value)[:100]}") from None
    compete, fail_fast = read.get("compete", False), read.get("failFast", True)
    if compete and not fail_fast:
        raise Fault("compete: true ends the fork with its first branch, which contradicts failFast: false")
    return ForkPolicy(min(read.get("maxParallelism", 0), 2**31), compete, "cancel" if fail_fast else "finish")


def may_be_race(builder: TaskBuilder) -> bool:
    """False if `compete` is known to be off, however that is spelt."""
    with suppress(Fault):
        return _policy({"compete": builder.task.compete}).compete
    return True


def policy(builder: TaskBuilder) -> Expr[ForkPolicy]:
    written = dict(
        zip(POLICIES, (builder.task.max_parallelism, builder.task.compete, builder.task.fail_fast), strict=True)
    )
    try:
        known = _policy({key: value for key, value in written.items() if not has_reference(value)})
    except Fault as fault:
        builder.problem(str(fault))
        known = ForkPolicy()
    if not any(map(has_reference, written.values())):
        return lambda scope: known
    given = builder.expression(written)
    return lambda scope: _policy(given(scope))
