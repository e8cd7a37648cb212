"""One attempt at the work of a Call."""

from typing import Any

from msgspec.structs import replace

from orchestrator.actions import cancellation
from orchestrator.actions.retry_arguments import RetryArguments
from orchestrator.actions.task import RetryAsked, Runner
from orchestrator.celery_internals import Replaced
from orchestrator.engine.interpreter.failures import failure_of
from orchestrator.engine.interpreter.lane import ActiveLane, RunCall
from orchestrator.engine.interpreter.nodes.calls import Outcome, RetryWanted, Succeeded, with_secrets, work_of
from orchestrator.engine.runtime.routing import options_of
from orchestrator.errors import StoreUnavailable, shortened
from orchestrator.masking import credentials_in, may_hold_credentials, output_without_secrets, without_secrets
from orchestrator.plan import NO_RULES, Failure, Fault, Replacement, StepStatus, Task
from orchestrator.store.format import ids
from orchestrator.store.format.ids import ClaimId, Millis
from orchestrator.store.format.records import Late
from orchestrator.store.format.states import Limiter
from orchestrator.store.reader import MissingState
from orchestrator.store.requests import Running
from orchestrator.values import Json, NotJson, deserialize, serialize, to_python


def starting_move(call: RunCall, runner: Runner | None, is_recorded: bool) -> Running | None:
    """The commit that must come before the work: to record the step, or so that the store enforces its limits."""
    ready, frame, rules = call.move, call.frame, call.frame.rules or NO_RULES
    own_rate = runner.rate if runner else None
    own_timeout = runner.time_limits(call.work)[0] if runner and isinstance(call.work, Task) else 0
    rate, period = (rules.rate, rules.rate_period) if rules.rate or not own_rate else own_rate
    is_timed = own_timeout or rules.timeout or frame.queue_deadline or frame.deadline
    if is_recorded and not (rate or rules.concurrency or is_timed):
        return None
    move = Running(target=ready.target, route=ready.route, label=ready.label, fetch=ready.fetch)
    timeout = min(filter(None, [0 if frame.only_alerts else rules.timeout, own_timeout]), default=0)
    move.queue_deadline, move.timeout = ready.queue_deadline, int(timeout * 1000)
    if rate or rules.concurrency:
        name = rules.limit_name or (runner.name if runner else call.node.title)
        move.limiter = Limiter.of_steps(name, rules.concurrency, rate, period)
    return move


def perform(lane: ActiveLane, call: RunCall, runner: Runner | None, claim: ClaimId, request: Any) -> Outcome:
    """Do the work. Whatever it raises is an outcome, and has none of the step's secrets in it."""
    node, frame, work, stored = call.node, call.frame, call.work, call.input
    secrets: list[str] = []
    entry, root, was_told = frame.entry, lane.reader.root, False
    entry.started, entry.worker = entry.started if frame.polls else lane.now(), claim.worker_name

    def is_cancelled() -> bool:
        nonlocal was_told
        found = lane.engine.store.inspect(root, lane.id)
        was_told = found is None or found.claim != str(claim)
        return was_told

    # An error or a log shows none of the input's credentials. An output keeps them, since a later step may need one.
    masked_keys = lane.run_plan.masked_keys
    hidden = credentials_in(deserialize(stored), masked_keys) if may_hold_credentials(stored, masked_keys) else []
    token = cancellation.current.set(
        cancellation.Running(ids.public_id(root, entry.run), entry.name, is_cancelled, hidden)
    )
    arguments = None
    try:
        if frame.has_secret:
            real = work_of(lane, node, with_secrets(lane, node, frame, stored, secrets), frame.attempt.corrections)
            work = real if isinstance(real, Task) or callable(real) else work
            hidden += secrets
        if not isinstance(work, Task):
            result, was_told = work(), False  # an action that is told never returns half done
        elif runner:
            arguments = RetryArguments(runner, work, secrets)
            task = arguments.call(frame.attempt.arguments) if frame.attempt.arguments else work
            result = _run_task(lane, call, runner, task, request)
            if isinstance(result, Replacement):
                return result
        output = node.output(result) if node.output else result
        return Succeeded(output_without_secrets(output, secrets) if secrets else output, was_told)
    except (StoreUnavailable, MissingState):
        raise
    except Exception as error:
        failure = _masked(failure_of(error), secrets, hidden)
        return _retry_wanted(error, failure, arguments) if isinstance(error, RetryAsked) and arguments else failure
    finally:
        lane.scope.revealed = None
        cancellation.current.reset(token)


def _run_task(lane: ActiveLane, call: RunCall, runner: Runner, task: Task, message: Any) -> Json | Replacement:
    request, node = _task_request(lane, call, task, message), call.node
    try:
        result = runner.run(task, request)
    except Replaced as replaced:
        if not node.replace:
            cause = "self.replace() works in a canvas, and not in a file's step; put the fork in the workflow"
            raise Fault(cause, status=StepStatus.FAILED_WITH_TERMINAL_ERROR) from None
        return node.replace(lane.scope, replaced.canvas)
    added = request.get("workflow_added")
    return node.add_members(result, added) if added and node.add_members else result


def _masked(failure: Failure, secrets: list[str], hidden: list[str]) -> Failure:
    output, detail = without_secrets([failure.output, failure.detail], secrets)
    shown = [failure.message, failure.exception, failure.traceback]
    message, exception, traceback = without_secrets(shown, hidden + secrets)
    return replace(failure, message=message, output=output, detail=detail, exception=exception, traceback=traceback)


def _retry_wanted(asked: RetryAsked, failure: Failure, arguments: RetryArguments) -> Failure | RetryWanted:
    try:
        return RetryWanted(failure, asked.delay, arguments.to_store(asked.arguments) if asked.arguments else None)
    except NotJson as refusal:
        return failure_of(refusal)


def as_late(outcome: Outcome, now: Millis) -> Late:
    """An outcome that came after its step had ended, as the record keeps it."""
    if not isinstance(outcome, Succeeded | Replacement):
        failure = outcome if isinstance(outcome, Failure) else outcome.failure
        return Late(StepStatus.FAILED, now, reason=shortened(failure.message))
    try:
        serialize(outcome.arguments if isinstance(outcome, Replacement) else outcome.output)
    except NotJson as error:
        return Late(StepStatus.FAILED, now, reason=str(error))
    if isinstance(outcome, Replacement):
        return Late(StepStatus.COMPLETED, now, outcome.note, replacement=outcome)
    return Late(StepStatus.CANCELED if outcome.was_told else StepStatus.COMPLETED, now, outcome.output)


def _task_request(lane: ActiveLane, call: RunCall, task: Task, request: Any) -> dict[str, Any]:
    """The request that the task would have had in a message of its own."""
    root, headers = lane.reader.root, to_python(lane.scope.headers()) if lane.cursor.pc.run.has_headers else {}
    step_id, priority = ids.step_id(root, call.frame.position), options_of(call.move.route).get("priority")
    own = to_python(task.request) if task.request else {}
    if "headers" in own:
        headers |= own.pop("headers")
    if "stamps" in own:
        stamps = headers.get("stamps", {}) | own.pop("stamps")
        headers |= {"stamps": stamps, "stamped_headers": list(stamps)}
    return {
        **headers,
        "id": step_id,
        "correlation_id": step_id,
        "task": task.name,
        "root_id": root,
        "parent_id": request.id,
        "retries": call.frame.attempt.used,
        "hostname": request.hostname,
        "delivery_info": request.delivery_info if priority is None else request.delivery_info | {"priority": priority},
        "properties": request.properties,
        "origin": request.origin,
        "headers": headers,
        "workflow_step": call.frame.entry.name,
        "argsrepr": "()",  # logs and signals must not print an input, which may hold secrets
        "kwargsrepr": "{...}",
        "replaced_task_nesting": lane.cursor.pc.replacements,
        **own,
        **({"workflow_added": []} if task.may_add else {"workflow_goes_on": True} if task.is_followed else {}),
    }
