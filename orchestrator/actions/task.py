"""A user's Celery task, run inside one of our steps."""

import math
import signal
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from functools import cache
from typing import Any, NamedTuple

from celery import states
from celery.exceptions import Ignore, Reject, Retry, SoftTimeLimitExceeded
from celery.result import ResultBase
from celery.utils.time import maybe_make_aware, rate
from msgspec.structs import replace

from orchestrator import celery_internals
from orchestrator.actions.exceptions import describe, errback_arguments, stored_form, traceback_of
from orchestrator.actions.parameters import Parameters
from orchestrator.plan import Fault, StepStatus, Task
from orchestrator.values import Json, from_python

_RATE_PERIODS = {"s": 1, "m": 60, "h": 3600}
_LONGEST_DELAY_SECONDS = 1e11  # over 3,000 years


class RetryAsked(Fault):
    """The task called `self.retry()`, or `autoretry_for` did."""

    def __init__(self, retry: Retry, called_with: tuple[list[Any], dict[str, Any]]) -> None:
        cause = describe(retry.exc) if retry.exc else "the task asked to be retried"
        super().__init__(cause, traceback=traceback_of(retry.exc) if retry.exc else "")
        self.delay = _delay(retry.sig.options)
        asked = list(retry.sig.args), dict(retry.sig.kwargs)
        self.arguments = None if asked == called_with else asked


def _delay(options: Mapping[str, Any]) -> float:
    """As in Celery, a countdown wins over an eta."""
    countdown, eta = options.get("countdown"), options.get("eta")
    with suppress(TypeError, ValueError, OverflowError, AttributeError):
        if countdown or not eta:
            seconds = float(countdown or 0)
        else:
            moment = datetime.fromisoformat(eta) if isinstance(eta, str) else eta
            seconds = (maybe_make_aware(moment) - datetime.now(UTC)).total_seconds()
        if math.isfinite(seconds):
            return max(0, min(seconds, _LONGEST_DELAY_SECONDS))
    if countdown:
        raise _unsupported(f"the countdown of retry() should be a number of seconds, and is {countdown!r}")
    raise _unsupported(f"the eta of retry() should be a datetime, and is {eta!r}")


class _OutOfTime(BaseException):
    """Not an Exception, so that the task cannot catch its hard limit."""


class Rate(NamedTuple):
    starts: int
    seconds: float


class Runner:
    """What we need to know of a task. Its limits are read each time, since Celery's commands can change them."""

    def __init__(self, task: Any) -> None:
        self.name: str = task.name
        self._task, self._result_name = task, f"the result of {task.name!r}"
        self._trace = celery_internals.tracer_for(task)
        self._parameters = Parameters(task.name, task.run)
        conf = task.app.conf
        self._default_limits = conf.task_time_limit or 0, conf.task_soft_time_limit or 0
        self._has_rates = not conf.worker_disable_rate_limits

    def time_limits(self, call: Task) -> tuple[float, float]:
        """The hard one and the soft one, each 0 if there is none."""
        (hard, soft), task, defaults = call.request.get("timelimit", (0, 0)), self._task, self._default_limits
        return hard or task.time_limit or defaults[0], soft or task.soft_time_limit or defaults[1]

    @property
    def rate(self) -> Rate | None:
        return _rate(self._task.rate_limit) if self._task.rate_limit and self._has_rates else None

    @property
    def concurrency(self) -> int:
        """Celery has no such limit, but makes an attribute of any option of a task."""
        return max(0, int(getattr(self._task, "concurrency_limit", None) or 0))

    def arguments(self, call: Task) -> tuple[tuple[Any, ...], dict[str, Any]]:
        if call.failed is None:
            return self._parameters.arguments(call)
        front = errback_arguments(self._task, call.failed, call.args, dict(call.kwargs))
        args, kwargs = self._parameters.arguments(replace(call, args=(*[None] * len(front), *call.args)))
        return (*front, *args[len(front) :]), kwargs

    def run(self, call: Task, request: dict[str, Any]) -> Json:
        """Raises Fault, or celery_internals.Replaced."""
        if "id" in call.request and self._is_revoked(request["id"]):
            raise Fault("revoked through Celery", kind="cancelled", status=StepStatus.CANCELED)
        (args, kwargs), (hard, soft) = self.arguments(call), self.time_limits(call)
        try:
            trace = self._alarms(hard, soft)(self._trace) if hard or soft else self._trace
            result, error = trace(args, kwargs, request)
        except _OutOfTime as raised:
            error = raised
        if error is None:
            return from_python(result.as_tuple() if isinstance(result, ResultBase) else result, self._result_name)
        if isinstance(error, _OutOfTime):
            raise Fault(f"timed out after {hard:g} s", kind="timeout", status=StepStatus.TIMED_OUT)
        if isinstance(error, Retry):  # compared with a fresh copy, since the task may have changed its own
            fresh, kwargs = self.arguments(call)
            told = len(args) - len(call.args)  # an errback's request and exception are equal to no copy
            raise RetryAsked(error, ([*args[:told], *fresh[told:]], kwargs))
        raise error if isinstance(error, celery_internals.Replaced) else _fault(error)

    def _is_revoked(self, task_id: str) -> bool:
        backend = self._task.backend
        return celery_internals.keeps_results(backend) and backend.get_state(task_id) == states.REVOKED

    @contextmanager
    def _alarms(self, hard: float, soft: float) -> Iterator[None]:
        """Interrupt the task at its limits, where it has a process's main thread. The store times it out anywhere."""
        if not celery_internals.owns_process(threading.current_thread()):
            yield
            return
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
    if isinstance(error, Ignore | Reject):
        return _unsupported(f"the task raised {describe(error)}, which leaves a workflow step with no result")
    if isinstance(error, celery_internals.UnsentRetry):
        return _unsupported(
            f"the task raised Retry ({error}) without calling its own self.retry(), so nothing would limit the "
            "retries; a task that it calls as a plain function cannot retry"
        )
    if isinstance(error, celery_internals.ChainCleared):
        return _unsupported("the task cleared self.request.chain; to choose what follows it, use self.replace()")
    if isinstance(error, SystemExit):
        return Fault(f"the task called sys.exit({error.code!r})", detail={"type": "SystemExit"})
    if isinstance(error, Fault):
        return error
    detail = {"type": type(error).__name__}
    return Fault(describe(error), detail=detail, exception=stored_form(error), traceback=traceback_of(error))
