"""Doing the work of a Call."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from msgspec.structs import replace

from orchestrator.actions import cancellation
from orchestrator.actions.task import RetryAsked, Runner
from orchestrator.engine import calls, failures, flow
from orchestrator.engine.holders import worker_name
from orchestrator.engine.walk import Job, Walk
from orchestrator.errors import StoreUnavailable
from orchestrator.masking import without_secrets
from orchestrator.plan import NO_RULES, Failure, StepStatus, Task
from orchestrator.settings import settings
from orchestrator.store import fields
from orchestrator.store.records import Late
from orchestrator.store.shapes import Gate
from orchestrator.values import Json, from_python

_RATE_MARGIN_MS = 50  # calls reach a provider a little unevenly, and its window is the one that counts
_SUSPECTS = Gate(name="steps whose process died twice", concurrency=1)


class Guards(NamedTuple):
    """What the store must enforce around an attempt."""

    gate: Gate | None
    timeout: int


def guards_for(job: Job, runner: Runner | None, deaths: int) -> Guards | None:
    # A step that kills a threaded worker takes its neighbours along. Those on their last chance run one at a time,
    # so that the last death is the culprit's alone.
    is_suspect = deaths > 1 and deaths + 1 == settings().max_deaths
    if job.frame.rules is None and not is_suspect and not (runner and (runner.time_limit or runner.rate)):
        return None
    rules = job.frame.rules or NO_RULES
    rate, period = (rules.rate, rules.rate_period) if rules.rate or not (runner and runner.rate) else runner.rate
    gate = _SUSPECTS if is_suspect else None
    if rate or rules.concurrency:
        name = rules.limit_name or (runner.name if runner else job.node.title)
        gate = Gate(name=name, concurrency=rules.concurrency, rate=rate, period=int(period * 1000) + _RATE_MARGIN_MS)
    timeout = min(filter(None, [rules.timeout, runner.time_limit if runner else 0]), default=0)
    return (
        Guards(gate, int(timeout * 1000)) if gate or timeout or job.frame.queue_deadline or job.frame.deadline else None
    )


class Outcome(NamedTuple):
    apply: Callable[[], None]  # to the walk
    output: Json
    failure: Failure | None
    was_told: bool = False  # that it is cancelled, so it may have returned with its work half done

    def as_late(self, now: int) -> Late:
        if self.failure:
            return Late(StepStatus.FAILED, now, reason=self.failure.message)
        return Late(StepStatus.CANCELED if self.was_told else StepStatus.COMPLETED, now, self.output)


def perform(walk: Walk, job: Job, runner: Runner | None, holder: str, request: Any) -> Outcome:
    node, frame, work = job
    entry, root = frame.entry, walk.ledger.root
    assert entry
    entry.started, entry.worker = walk.clock(), worker_name(holder)
    secrets: list[str] = []
    run_id = fields.public_id(root, entry.run)
    was_told = False

    def is_cancelled() -> bool:
        nonlocal was_told
        lane = walk.engine.store.inspect(root, walk.lane)
        was_told = lane is None or lane.holder != holder
        return was_told

    token = cancellation.current.set(cancellation.Running(run_id, entry.name, is_cancelled, secrets))
    try:
        if frame.has_secret:
            walk.revealed = secrets
            work = node.work(walk, node.input(walk))
        if isinstance(work, Task):
            assert runner
            if frame.attempt.arguments:
                work = _as_asked(work, *frame.attempt.arguments, secrets)
            result = runner.run(work, _task_request(job, root, request))
        else:
            result = work()
        output = without_secrets(node.output(result) if node.output else result, secrets)
        return Outcome(partial(calls.succeed, walk, node, output), output, None, was_told)
    except StoreUnavailable:
        raise
    except Exception as error:
        failure = flow.failure_of(error)
        message, output, detail = without_secrets([failure.message, failure.output, failure.detail], secrets)
        failure = replace(failure, message=message, output=output, detail=detail)
        if isinstance(error, RetryAsked) and isinstance(work, Task):
            return Outcome(partial(_retry, walk, work, error, message, secrets), None, failure)
        return Outcome(partial(failures.fail, walk, failure), None, failure)
    finally:
        walk.revealed = None
        cancellation.current.reset(token)


def _task_request(job: Job, root: str, request: Any) -> dict[str, Any]:
    assert job.frame.entry
    return {
        "id": fields.step_id(root, job.frame.place),
        "root_id": root,
        "parent_id": request.id,
        "retries": job.frame.attempt.used,
        "hostname": request.hostname,
        "delivery_info": request.delivery_info,
        "headers": {},
        "workflow_step": job.frame.entry.name,
        "argsrepr": "()",  # logs and signals must not print an input, which may hold secrets
        "kwargsrepr": "{...}",
    }


def _retry(walk: Walk, work: Task, asked: RetryAsked, reason: str, secrets: list[str]) -> None:
    arguments = None
    if asked.arguments:
        args, kwargs = asked.arguments
        if args != list(work.args) or any(key not in work.kwargs or work.kwargs[key] != kwargs[key] for key in kwargs):
            args, kwargs = without_secrets(from_python([args, kwargs], "an argument of retry()"), secrets)
            arguments = (args, kwargs)
    failures.retry(walk, StepStatus.FAILED, reason, asked.delay, arguments=arguments)


def _as_asked(work: Task, args: list[Json], kwargs: dict[str, Json], secrets: list[str]) -> Task:
    """The call that `self.retry()` asked for. It was stored masked, so what it passed on gets its secrets back."""
    unchanged = {
        key: real
        for key, real in work.kwargs.items()
        if key in kwargs and kwargs[key] == without_secrets(real, secrets)
    }
    return Task(work.name, kwargs | unchanged, tuple(args))
