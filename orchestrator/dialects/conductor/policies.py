"""The keys of our own on a fork task: maxParallelism, compete, failFast and maxFailures."""

from contextlib import suppress

from pydantic import NonNegativeInt, TypeAdapter, ValidationError

from orchestrator.dialects.conductor.context import TaskBuilder
from orchestrator.dialects.conductor.keys import POLICIES
from orchestrator.dialects.references import has_reference
from orchestrator.plan import Expr, FailureLimit, Fault, ForkPolicy
from orchestrator.values import Json, as_text

_COUNT, _FLAG = TypeAdapter(NonNegativeInt), TypeAdapter(bool)


def _policy(given: dict[str, Json]) -> ForkPolicy:
    read: dict[str, Json] = {}
    for key, value in given.items():
        if key == "maxFailures":
            read[key] = None if value is None else _failure_limit(value)
            continue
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
    if compete and read.get("maxFailures"):
        raise Fault("compete: true ends the fork with its first branch, which contradicts maxFailures")
    limit = min(read.get("maxParallelism", 0), 2**31)
    return ForkPolicy(limit, compete, "cancel" if fail_fast else "finish", read.get("maxFailures"))


def _failure_limit(value: Json) -> FailureLimit:
    try:
        return FailureLimit.read(value)
    except ValueError as error:
        raise Fault(f"maxFailures {error}, and is {as_text(value)[:100]}") from None


def may_be_race(builder: TaskBuilder) -> bool:
    """False if `compete` is known to be off, however that is spelt."""
    with suppress(Fault):
        return _policy({"compete": builder.task.compete}).compete
    return True


def policy(builder: TaskBuilder) -> Expr[ForkPolicy]:
    task = builder.task
    written = dict(zip(POLICIES, (task.max_parallelism, task.compete, task.fail_fast, task.max_failures), strict=True))
    try:
        known = _policy({key: value for key, value in written.items() if not has_reference(value)})
    except Fault as fault:
        builder.problem(str(fault))
        known = ForkPolicy()
    if not any(map(has_reference, written.values())):
        return lambda scope: known
    given = builder.expression(written)
    return lambda scope: _policy(given(scope))
