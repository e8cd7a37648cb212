"""Doing the work of a Call."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from msgspec.structs import replace

from orchestrator.actions import cancellation
from orchestrator.actions.task import RetryAsked, Runner
from orchestrator.engine import calls, failures, flow
from orchestrator.engine.holders import worker_name
from orchestrator.engine.ledger import MissingState
from orchestrator.engine.routing import options_of
from orchestrator.engine.walk import Job, Walk
from orchestrator.errors import StoreUnavailable, shortened
from orchestrator.masking import credentials_in, may_hold_credentials, without_secrets
from orchestrator.plan import NO_RULES, Failure, StepStatus, Task
from orchestrator.store import fields
from orchestrator.store.records import Late
from orchestrator.store.shapes import Gate
from orchestrator.values import Json, NotJson, deserialize, from_python, serialize, to_python

_RATE_MARGIN_MS = 50  # calls reach a provider a little unevenly, and its window is the one that counts


class Guards(NamedTuple):
    """What the store must enforce around an attempt."""

    gate: Gate | None
    timeout: int


def guards_for(job: Job, runner: Runner | None) -> Guards | None:
    if job.frame.rules is None and not (runner and (runner.time_limit or runner.rate)):
        return None
    rules = job.frame.rules or NO_RULES
    rate, period = (rules.rate, rules.rate_period) if rules.rate or not (runner and runner.rate) else runner.rate
    gate = None
    if rate or rules.concurrency:
        name = rules.limit_name or (runner.name if runner else job.node.title)
        gate = Gate(name=name, concurrency=rules.concurrency, rate=rate, period=int(period * 1000) + _RATE_MARGIN_MS)
    timeout = min(
        filter(None, [0 if job.frame.only_alerts else rules.timeout, runner.time_limit if runner else 0]), default=0
    )
    is_timed = timeout or rules.timeout or job.frame.queue_deadline or job.frame.deadline
    return Guards(gate, int(timeout * 1000)) if gate or is_timed else None


class Outcome(NamedTuple):
    apply: Callable[[], None]  # to the walk
    output: Json
    failure: Failure | None
    was_told: bool = False  # that it is cancelled; a task, unlike an action, may have returned with its work half done

    def as_late(self, now: int) -> Late:
        if self.failure:
            return Late(StepStatus.FAILED, now, reason=shortened(self.failure.message))
        try:
            serialize(self.output)
        except NotJson as error:
            return Late(StepStatus.FAILED, now, reason=str(error))
        return Late(StepStatus.CANCELED if self.was_told else StepStatus.COMPLETED, now, self.output)


def perform(walk: Walk, job: Job, runner: Runner | None, holder: str, request: Any) -> Outcome:
    node, frame, work, stored = job
    entry, root = frame.entry, walk.ledger.root
    assert entry
    entry.started, entry.worker = entry.started if frame.polls else walk.clock(), worker_name(holder)
    secrets: list[str] = []
    run_id = fields.public_id(root, entry.run)
    was_told = False

    def is_cancelled() -> bool:
        nonlocal was_told
        lane = walk.engine.store.inspect(root, walk.lane)
        was_told = lane is None or lane.holder != holder
        return was_told

    # An error or a log shows none of the input's credentials. An output keeps them, since a later step may need one.
    masked_keys = walk.plan_of(walk.cursor.spot.run.plan).masked_keys
    hidden = credentials_in(deserialize(stored), masked_keys) if may_hold_credentials(stored, masked_keys) else []
    token = cancellation.current.set(cancellation.Running(run_id, entry.name, is_cancelled, hidden))
    try:
        if frame.has_secret:
            walk.revealed = secrets
            real = node.work(walk, node.input(walk))
            assert isinstance(real, Task) or callable(real)
            work = real
        hidden += secrets
        if isinstance(work, Task):
            assert runner
            if frame.attempt.arguments:
                work = _as_asked(work, *frame.attempt.arguments, secrets)
            result = runner.run(work, _task_request(walk, job, work.name, request))
        else:
            result = work()
        output = without_secrets(node.output(result) if node.output else result, secrets)
        return Outcome(partial(calls.succeed, walk, node, output), output, None, was_told and isinstance(work, Task))
    except (StoreUnavailable, MissingState):
        raise
    except Exception as error:
        failure = flow.failure_of(error)
        message = without_secrets(failure.message, hidden + secrets)
        output, detail = without_secrets([failure.output, failure.detail], secrets)
        failure = replace(failure, message=message, output=output, detail=detail)
        if isinstance(error, RetryAsked):
            return Outcome(partial(_retry, walk, error, message, secrets), None, failure)
        return Outcome(partial(failures.fail, walk, failure), None, failure)
    finally:
        walk.revealed = None
        cancellation.current.reset(token)


def _task_request(walk: Walk, job: Job, name: str, request: Any) -> dict[str, Any]:
    """The request that the task would have had in a message of its own."""
    assert job.frame.entry and walk.move
    root, headers = walk.ledger.root, to_python(walk.headers()) if walk.cursor.spot.run.has_headers else {}
    step_id, priority = fields.step_id(root, job.frame.place), options_of(walk.move.route).get("priority")
    delivery = request.delivery_info
    return {
        **headers,
        "id": step_id,
        "correlation_id": step_id,
        "task": name,
        "root_id": root,
        "parent_id": request.id,
        "retries": job.frame.attempt.used,
        "hostname": request.hostname,
        "delivery_info": delivery if priority is None else delivery | {"priority": priority},
        "properties": request.properties,
        "origin": request.origin,
        "headers": headers,
        "workflow_step": job.frame.entry.name,
        "argsrepr": "()",  # logs and signals must not print an input, which may hold secrets
        "kwargsrepr": "{...}",
    }


def _retry(walk: Walk, asked: RetryAsked, reason: str, secrets: list[str]) -> None:
    arguments = None
    if asked.arguments:
        args, kwargs = without_secrets(from_python(asked.arguments, "an argument of retry()"), secrets)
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
