"""A user's Celery task, run inside one of our steps."""

import inspect
import signal
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from datetime import UTC, datetime
from functools import cache
from typing import Any, NamedTuple

from celery.exceptions import Ignore, Reject, Retry, SoftTimeLimitExceeded
from celery.utils.time import maybe_make_aware, rate
from pydantic import ValidationError

from orchestrator import celery_internals
from orchestrator.plan import Fault, StepStatus, Task
from orchestrator.values import Json, from_python, to_python

_RATE_PERIODS = {"s": 1, "m": 60, "h": 3600}


class RetryAsked(Fault):
    """The task called `self.retry()`, or `autoretry_for` did."""

    def __init__(self, retry: Retry) -> None:
        super().__init__(describe(retry.exc) if retry.exc else "the task asked to be retried")
        when = retry.when or 0
        is_moment = isinstance(when, datetime)
        self.delay = (maybe_make_aware(when) - datetime.now(UTC)).total_seconds() if is_moment else float(when)
        self.arguments = (list(retry.sig.args), dict(retry.sig.kwargs)) if retry.sig else None


class _OutOfTime(BaseException):
    """Not an Exception, so that the task cannot catch its hard limit."""


def describe(error: BaseException) -> str:
    cause = str(error)
    if isinstance(error, ValidationError):  # its own text runs to many lines, and quotes the input
        cause = "; ".join(f"{'.'.join(map(str, one['loc']))}: {one['msg']}" for one in error.errors())
    text = f"{type(error).__name__}: {cause}".removesuffix(": ")
    return text.encode(errors="replace").decode()


class Rate(NamedTuple):
    starts: int
    seconds: float


class Runner:
    """What we need to know of a task, worked out once."""

    def __init__(self, task: Any) -> None:
        self.name: str = task.name
        self._trace = celery_internals.tracer_for(task)
        self._signature = inspect.signature(task.run)
        parameters = self._signature.parameters.values()
        named = [one for one in parameters if one.kind in (one.POSITIONAL_OR_KEYWORD, one.KEYWORD_ONLY)]
        takes_any = any(one.kind is one.VAR_KEYWORD for one in parameters)
        self._accepted = None if takes_any else frozenset(one.name for one in named)
        self._required = frozenset(one.name for one in named if one.default is one.empty)
        conf = task.app.conf
        self.time_limit: float = task.time_limit or conf.task_time_limit or 0
        self._soft_time_limit: float = task.soft_time_limit or conf.task_soft_time_limit or 0
        self.rate = None if conf.worker_disable_rate_limits else _rate(task.rate_limit)

    def run(self, call: Task, request: dict[str, Any]) -> Json:
        args, kwargs = to_python([list(call.args), self._keywords(call)])
        try:
            with self._alarms() if self.time_limit or self._soft_time_limit else nullcontext():
                result, error = self._trace(tuple(args), kwargs, request)
        except _OutOfTime:
            raise Fault(f"timed out after {self.time_limit:g} s", kind="timeout", status=StepStatus.TIMED_OUT) from None
        if error is not None:
            raise _fault(error)
        if isinstance(result, Retry):
            raise _unsupported("retry(throw=False) cannot work in a workflow step; let retry() raise")
        return from_python(result, f"the result of {self.name!r}")

    def _keywords(self, call: Task) -> Mapping[str, Json]:
        accepted = self._accepted
        kwargs = call.kwargs if accepted is None else {key: call.kwargs[key] for key in call.kwargs if key in accepted}
        if call.args or not self._required <= kwargs.keys():
            try:
                self._signature.bind(*call.args, **kwargs)
            except TypeError as error:
                given = ", ".join(call.kwargs) or f"{len(call.args)} positional arguments"
                raise _unsupported(f"the input does not fit the task {self.name!r}: {error} (given: {given})") from None
        return kwargs

    @contextmanager
    def _alarms(self) -> Iterator[None]:
        """Interrupt the task at its limits, where it has a process's main thread. The store times it out anywhere."""
        if not celery_internals.owns_process(threading.current_thread()):
            yield
            return
        hard, soft = self.time_limit, self._soft_time_limit
        alarms: list[tuple[float, BaseException]] = [(hard, _OutOfTime())] if hard else []
        if soft and not 0 < hard <= soft:
            alarms.insert(0, (soft, SoftTimeLimitExceeded()))

        def ring(*_: object) -> None:
            seconds, error = alarms.pop(0)
            if alarms:
                signal.setitimer(signal.ITIMER_REAL, alarms[0][0] - seconds)
            raise error

        previous = signal.signal(signal.SIGALRM, ring)
        signal.setitimer(signal.ITIMER_REAL, alarms[0][0])
        try:
            yield
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
            signal.signal(signal.SIGALRM, previous)


@cache
def runner_for(task: Any) -> Runner:
    return Runner(task)


def _rate(limit: str | float | None) -> Rate | None:
    per_second = rate(limit)
    if not per_second:
        return None
    seconds = _RATE_PERIODS[str(limit).partition("/")[2] or "s"]
    starts = max(1, int(round(per_second * seconds, 6)))
    return Rate(starts, starts / per_second)


def _unsupported(message: str) -> Fault:
    return Fault(message, status=StepStatus.FAILED_WITH_TERMINAL_ERROR)


def _fault(error: BaseException) -> Fault:
    if isinstance(error, Retry):
        return RetryAsked(error)
    if isinstance(error, Ignore | Reject):
        return _unsupported(f"the task raised {describe(error)}, which leaves a workflow step with no result")
    if isinstance(error, Fault):
        return error
    return Fault(describe(error), detail={"type": type(error).__name__})
