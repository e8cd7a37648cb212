"""Errors: `raise`, and `try` with its filters and retries."""

import random
import re
from collections.abc import Callable
from typing import NamedTuple

from orchestrator.dialects.serverless import durations, expressions, models, raising, state
from orchestrator.dialects.serverless.specification import secrets
from orchestrator.dialects.serverless.specification.builder import SpecificationBuilder
from orchestrator.plan import Catch, Expr, Failure, Node, Rules, Scope, Try
from orchestrator.values import Json

# The specification has been renamed, and under either name its texts give the standard types in two ways.
_FIRST_HOST, _HOST = "https://serverlessworkflow.io/", "https://open-workflow-specification.org/"
_TYPES, _OLDER_TYPES = "spec/1.0.0/errors/", "dsl/errors/types/"
_QUOTED_TYPES = re.compile(rf"""["']((?:{_FIRST_HOST}|{_HOST})(?:{_TYPES}|{_OLDER_TYPES}))""")
_USES_HOST = re.compile(r"""(?:^|["'])(?:https://)?open-workflow-specification\.org""")
_BY_KIND = {
    "http": ("communication", 500),
    "timeout": ("timeout", 408),
    "expression": ("expression", 400),
    "validation": ("validation", 400),
    "configuration": ("configuration", 400),
    secrets.KIND: ("authorization", 403),
}
_BACKOFFS = {
    "constant": Rules(delay=1),
    "linear": Rules(delay=1, backoff="linear"),
    "exponential": Rules(delay=1, backoff="exponential", factor=2),
}


def types_for(document: Json) -> str:
    """How standard errors' types begin: as the file's own jq spells them, since that compares plain text."""
    texts = [text for _, text in expressions.strings(document)]
    if quoted := next(filter(None, map(_QUOTED_TYPES.search, texts)), None):
        return quoted[1]
    return (_HOST if any(map(_USES_HOST.search, texts)) else _FIRST_HOST) + _TYPES


def raise_(builder: SpecificationBuilder) -> list[Node]:
    source, value, path = builder.component("errors", builder.task.raise_.error, "raise", "error")
    if value is None or not (error := source.parse(models.Error, value, *path)):
        return []
    evaluate = source.data(error.model_dump(exclude_none=True), *path)

    def located(scope: Scope) -> Json:
        raised = evaluate(scope)
        return raised | {"instance": raised.get("instance") or builder.pointer}

    return [raising.step(builder, located)]


def _error_of(failure: Failure, types: str) -> Json:
    if failure.kind == raising.KIND:
        return failure.detail
    name, status = _BY_KIND.get(failure.kind, ("runtime", 500))
    known = failure.detail if isinstance(failure.detail, dict) else {}
    return {
        "type": types + name,
        "status": known.get("status", status),
        "title": known.get("type", f"{name.capitalize()} Error"),
        "detail": failure.message,
        "instance": failure.origin,
    }


def _comparable(error: Json) -> dict[str, Json]:
    fields = {"detail" if key == "details" else key: value for key, value in error.items()}
    if isinstance(fields.get("type"), str):
        fields["type"] = fields["type"].replace(_FIRST_HOST, _HOST).replace(_HOST + _OLDER_TYPES, _HOST + _TYPES)
    return fields


def _conditions(builder: SpecificationBuilder, given: models.Conditional, *path: str | int) -> Expr[bool]:
    def error(scope: Scope) -> Json:
        return state.read(scope, builder.bound[builder.task.catch.as_])

    when = builder.condition(True if given.when is None else given.when, *path, "when", dot=error)
    except_when = builder.condition(
        False if given.except_when is None else given.except_when, *path, "exceptWhen", dot=error
    )
    return lambda scope: when(scope) and not except_when(scope)


class _Retrying(NamedTuple):
    # From the failure, the retries so far and the seconds since the first attempt; None once there are no more.
    delay: Callable[[Scope, Failure, int, float], float | None]
    timeout: Expr[float] | None


def _retrying(catching: SpecificationBuilder, written: Json) -> _Retrying | None:
    builder, value, path = catching.component("retries", written, "catch", "retry")
    if value is None or not (retry := builder.parse(models.Retry, value, *path)):
        return None

    def seconds(duration: Json, *inside: str, default: float = 0) -> Expr[float]:
        if duration is None:
            return lambda scope: default
        return builder.duration(builder.data(duration, *path, *inside), *path, *inside)

    applies, base = _conditions(builder, retry, *path), seconds(retry.delay, "delay")
    least = seconds(retry.jitter and retry.jitter.from_, "jitter", "from")
    most = seconds(retry.jitter and retry.jitter.to, "jitter", "to")
    budget = seconds(retry.limit.duration, "limit", "duration", default=float("inf"))
    attempt, growth = retry.limit.attempt, _BACKOFFS[next(iter(retry.backoff), "constant")]
    for name, options in retry.backoff.items():
        if options:
            builder.warn("the DSL gives a backoff no options, so these have no effect", *path, "backoff", name)
    each = seconds(attempt.duration, "limit", "attempt", "duration")

    def delay(scope: Scope, failure: Failure, retries: int, elapsed: float) -> float | None:
        if (attempt.count is not None and retries >= attempt.count) or not applies(scope):
            return None
        pause = base(scope) * growth.delay_before(retries + 1) + random.uniform(least(scope), most(scope))
        pause = max(pause, min(failure.retry_after, durations.LONGEST))
        return pause if elapsed + pause < budget(scope) else None

    if attempt.duration is None:
        return _Retrying(delay, None)
    return _Retrying(delay, lambda scope: max(each(scope), durations.SHORTEST_TIMEOUT))


def try_(builder: SpecificationBuilder) -> list[Node]:
    catch, given, caught = builder.task.catch, builder.slot("tried"), builder.slot("caught")
    catching = builder.binding(catch.as_)
    wanted = _comparable(catch.errors.with_.model_dump(exclude_none=True))
    applies, retrying = _conditions(catching, catch, "catch"), _retrying(catching, catch.retry)

    def answer(scope: Scope, failure: Failure, retries: int, elapsed: float) -> Catch | None:
        error = _error_of(failure, builder.error_types)
        if not wanted.items() <= _comparable(error).items():
            return None
        state.copy(scope, given, state.VALUE)
        state.write(scope, catching.bound[catch.as_], error)
        if not applies(scope):
            return None
        delay = retrying.delay(scope, failure, retries, elapsed) if retrying else None
        if catch.then:
            state.write(scope, caught, delay is None)
        return None if retrying and delay is None and not (catch.do or catch.then) else Catch(delay)

    def begin(scope: Scope) -> None:
        state.copy(scope, state.VALUE, given)
        if catch.then:
            state.write(scope, caught, False)

    return [
        builder.aside(begin),
        Try(
            **builder.step("TRY"),
            body=builder.sequence(builder.task.try_, "try"),
            catch=answer,
            handler=catch.do and catching.sequence(catch.do, "catch", "do"),
            timeout=retrying.timeout if retrying else None,
            output=state.flowing,
        ),
    ]
