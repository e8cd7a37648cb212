"""One attempt at the work of a Call."""

from typing import Any

from msgspec import Struct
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
from orchestrator.plan import NO_RULES, Failure, Fault, Replacement, StepStatus, Task, Workflow
from orchestrator.store.format import ids
from orchestrator.store.format.cursor import RunRef
from orchestrator.store.format.ids import ClaimId, LaneId, Millis
from orchestrator.store.format.records import Late
from orchestrator.store.format.states import Limiter
from orchestrator.store.reader import MissingState, RunReader
from orchestrator.store.requests import Running
from orchestrator.values import Json, NotJson, deserialize, serialize, to_python


def starting_move(call: RunCall, runner: Runner | None, is_recorded: bool) -> Running | None:
    """The commit that must come before the work: to record the step, or so that the store enforces its limits."""
    ready, frame, rules = call.move, call.frame, call.frame.rules or NO_RULES
    own_rate = runner.rate if runner else None
    own_timeout = runner.time_limits(call.work)[0] if runner and isinstance(call.work, Task) else 0
    rate, period = (rules.rate, rules.rate_period) if rules.rate or not own_rate else own_rate
    concurrency = rules.concurrency or (runner.concurrency if runner else 0)
    is_timed = own_timeout or rules.timeout or frame.queue_deadline or frame.deadline
    if is_recorded and not (rate or concurrency or is_timed):
        return None
    move = Running(target=ready.target, route=ready.route, label=ready.label, fetch=ready.fetch)
    timeout = min(filter(None, [0 if frame.only_alerts else rules.timeout, own_timeout]), default=0)
    move.queue_deadline, move.timeout = ready.queue_deadline, int(timeout * 1000)
    if rate or concurrency:
        name = rules.limit_name or (runner.name if runner else call.node.title)
        move.limiter = Limiter.of_steps(name, concurrency, rate, period)
    return move


class _Attempt(Struct):
    """What logs and `is_cancelled()` know of running work. Most steps never ask, so nothing is worked out ahead."""

    reader: RunReader
    lane: LaneId
    claim: ClaimId
    call: RunCall
    run: RunRef
    plan: Workflow  # of that run
    revealed: list[str]  # the secrets that were put into its input
    was_told: bool = False  # that it is cancelled
    credentials: list[str] | None = None

    @property
    def run_id(self) -> str:
        return ids.public_id(self.reader.root, self.run.position)

    @property
    def step(self) -> str:
        return self.call.frame.entry.name

    @property
    def secrets(self) -> list[str]:
        """An error or a log shows none of these. An output keeps the credentials, since a later step may need one."""
        if self.credentials is None:
            stored, keys = self.call.input, self.run.masked_keys(self.plan.masked_keys)
            self.credentials = credentials_in(deserialize(stored), keys) if may_hold_credentials(stored, keys) else []
        return self.credentials + self.revealed

    def is_cancelled(self) -> bool:
        found = self.reader.store.inspect(self.reader.root, self.lane)
        self.was_told = found is None or found.claim != str(self.claim)
        return self.was_told


def perform(lane: ActiveLane, call: RunCall, runner: Runner | None, claim: ClaimId, request: Any) -> Outcome:
    """Do the work. Whatever it raises is an outcome, and has none of the step's secrets in it."""
    node, frame, work, entry = call.node, call.frame, call.work, call.frame.entry
    secrets: list[str] = []
    entry.started, entry.worker = entry.started if frame.polls else lane.now(), claim.worker_name
    running = _Attempt(lane.reader, lane.id, claim, call, lane.cursor.pc.run, lane.run_plan, secrets)
    token = cancellation.current.set(running)
    try:
        if frame.has_secret:
            real = work_of(lane, node, with_secrets(lane, node, frame, call.input, secrets), frame.attempt.corrections)
            work = real if isinstance(real, Task) or callable(real) else work
        if not isinstance(work, Task):
            result, running.was_told = work(), False  # an action that is told never returns half done
        elif runner:
            again = frame.attempt.arguments
            task = RetryArguments(runner, work, secrets).call(again) if again else work
            if type(result := _run_task(lane, call, runner, task, request)) is Replacement:
                return result
        output = node.output(result) if node.output else result
        return Succeeded(output_without_secrets(output, secrets) if secrets else output, running.was_told)
    except (StoreUnavailable, MissingState):
        raise
    except Exception as error:
        failure = _masked(failure_of(error), secrets, running.secrets)
        if isinstance(error, RetryAsked) and runner and isinstance(work, Task):
            return _retry_wanted(error, failure, RetryArguments(runner, work, secrets))
        return failure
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
    message, exception, traceback = without_secrets(shown, hidden)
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
