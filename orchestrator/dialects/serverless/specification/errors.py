"""Errors: `raise`, and `try` with its filters and retries."""

import random
from collections.abc import Callable
from typing import NamedTuple

from orchestrator.dialects.serverless import durations, models, raising, state
from orchestrator.dialects.serverless.specification.site import Site
from orchestrator.plan import Catch, Expr, Failure, Node, Rules, Scope, Try
from orchestrator.values import Json

_TYPES = "https://serverlessworkflow.io/spec/1.0.0/errors/"
_OLDER_TYPES = "https://serverlessworkflow.io/dsl/errors/types/"  # the conformance kit still filters on these
_BY_KIND = {
    "http": ("communication", 500),
    "timeout": ("timeout", 408),
    "expression": ("expression", 400),
    "validation": ("validation", 400),
    "configuration": ("configuration", 400),
}
_BACKOFFS = {
    "constant": Rules(delay=1),
    "linear": Rules(delay=1, backoff="linear"),
    "exponential": Rules(delay=1, backoff="exponential", factor=2),
}


def raise_(site: Site) -> list[Node]:
    source, value, path = site.component("errors", site.task.raise_.error, "raise", "error")
    if value is None or not (error := source.parse(models.Error, value, *path)):
        return []
    evaluate = source.data(error.model_dump(exclude_none=True), *path)
    return [raising.step(site, lambda scope: evaluate(scope) | {"instance": site.pointer})]


def _error_of(failure: Failure) -> Json:
    if failure.kind == raising.KIND:
        return failure.detail
    name, status = _BY_KIND.get(failure.kind, ("runtime", 500))
    known = failure.detail if isinstance(failure.detail, dict) else {}
    return {
        "type": _TYPES + name,
        "status": known.get("status", status),
        "title": known.get("type", f"{name.capitalize()} Error"),
        "detail": failure.message,
        "instance": failure.origin,
    }


def _comparable(error: Json) -> dict[str, Json]:
    fields = {"detail" if key == "details" else key: value for key, value in error.items()}
    if isinstance(fields.get("type"), str):
        fields["type"] = fields["type"].replace(_OLDER_TYPES, _TYPES)
    return fields


def _conditions(site: Site, given: models.Conditional, *path: str | int) -> Expr[bool]:
    when = site.condition(True if given.when is None else given.when, *path, "when")
    except_when = site.condition(False if given.except_when is None else given.except_when, *path, "exceptWhen")
    return lambda scope: when(scope) and not except_when(scope)


class _Retrying(NamedTuple):
    # From the retries so far and the seconds since the first attempt; None once there is to be no other.
    delay: Callable[[Scope, int, float], float | None]
    timeout: Expr[float] | None


def _retrying(catching: Site, written: Json) -> _Retrying | None:
    site, value, path = catching.component("retries", written, "catch", "retry")
    if value is None or not (retry := site.parse(models.Retry, value, *path)):
        return None

    def seconds(duration: Json, *inside: str, default: float = 0) -> Expr[float]:
        if duration is None:
            return lambda scope: default
        return site.duration(site.data(duration, *path, *inside), *path, *inside)

    applies, base = _conditions(site, retry, *path), seconds(retry.delay, "delay")
    least = seconds(retry.jitter and retry.jitter.from_, "jitter", "from")
    most = seconds(retry.jitter and retry.jitter.to, "jitter", "to")
    budget = seconds(retry.limit.duration, "limit", "duration", default=float("inf"))
    attempt, growth = retry.limit.attempt, _BACKOFFS[next(iter(retry.backoff), "constant")]
    each = seconds(attempt.duration, "limit", "attempt", "duration")

    def delay(scope: Scope, retries: int, elapsed: float) -> float | None:
        if (attempt.count is not None and retries >= attempt.count) or not applies(scope):
            return None
        pause = base(scope) * growth.delay_before(retries + 1) + random.uniform(least(scope), most(scope))
        return pause if elapsed + pause < budget(scope) else None

    if attempt.duration is None:
        return _Retrying(delay, None)
    return _Retrying(delay, lambda scope: max(each(scope), durations.SHORTEST_TIMEOUT))


def try_(site: Site) -> list[Node]:
    catch, given = site.task.catch, site.slot("tried")
    catching = site.binding(catch.as_)
    wanted = _comparable(catch.errors.with_.model_dump(exclude_none=True))
    applies, retrying = _conditions(catching, catch, "catch"), _retrying(catching, catch.retry)

    def answer(scope: Scope, failure: Failure, retries: int, elapsed: float) -> Catch | None:
        error = _error_of(failure)
        if not wanted.items() <= _comparable(error).items():
            return None
        state.copy(scope, given, state.VALUE)
        state.write(scope, catching.bound[catch.as_], error)
        if not applies(scope):
            return None
        delay = retrying.delay(scope, retries, elapsed) if retrying else None
        return None if retrying and delay is None and not catch.do else Catch(delay)

    return [
        site.aside(lambda scope: state.copy(scope, state.VALUE, given)),
        Try(
            **site.step("TRY"),
            body=site.sequence(site.task.try_, "try"),
            catch=answer,
            handler=catch.do and catching.sequence(catch.do, "catch", "do"),
            timeout=retrying.timeout if retrying else None,
            output=state.flowing,
        ),
    ]
