"""The worker's driver where a tracing library is in use."""

from msgspec.structs import replace

from orchestrator.actions.task import Runner
from orchestrator.engine.execution import tracing
from orchestrator.engine.execution.worker_driver import WorkerDriver
from orchestrator.engine.interpreter.lane import ActiveLane, Next, RunCall
from orchestrator.engine.interpreter.nodes.calls import Outcome, RetryWanted
from orchestrator.plan import Failure, StepStatus
from orchestrator.store.format import fields, ids
from orchestrator.store.format.cursor import Phase
from orchestrator.store.format.ids import MAIN_LANE, NEVER, Millis
from orchestrator.store.requests import Ready, Result, Running

_FAILED = (StepStatus.FAILED, StepStatus.FAILED_WITH_TERMINAL_ERROR, StepStatus.COMPLETED_WITH_ERRORS)


class TracedDriver(WorkerDriver):
    """Gives a trace to a run that came without one, and a span to each attempt."""

    takes_shortcut = False
    _attempt_deadline = NEVER

    def carry(self, lane: ActiveLane) -> Result:
        is_new = lane.id == MAIN_LANE and not (lane.pending.entry_count or lane.claimed.events)
        if is_new and lane.cursor.pc.phase is Phase.ENTER and _begin_trace(lane):
            # It is stored before any step is in it, so that a crash cannot split it.
            return self.commit(lane, lane.move(Ready, route=lane.claimed.route))
        return super().carry(lane)

    def commit(self, lane: ActiveLane, coming: Next | Running) -> Result:
        timeout = coming.timeout if isinstance(coming, Running) else 0
        self._attempt_deadline = Millis(lane.now() + timeout) if timeout else NEVER
        return super().commit(lane, coming)

    def _work(self, lane: ActiveLane, call: RunCall, runner: Runner | None) -> Next:
        entry, root = call.frame.entry, self.reader.root
        deadline = min(filter(None, [self._attempt_deadline, lane.cursor.deadline()]), default=NEVER)
        step = tracing.Step(
            label=call.move.label,
            run_id=root,
            own_run_id=ids.public_id(root, entry.run),
            workflow=lane.run_plan.name,
            name=entry.name,
            attempt=entry.retries + 1,
            task=runner.name if runner else "",
            has_secrets=call.frame.has_secret or bool(lane.cursor.pc.run.masked_keys(lane.run_plan.masked_keys)),
        )
        with tracing.step(lane.scope.headers(), step):
            coming = super()._work(lane, call, runner)
            step.error = _error(self._unrecorded and self._unrecorded[1], entry.status)
            if NEVER < deadline <= lane.now() and self._has_lost(lane):  # whatever its work went on to give
                step.error = "timeout"
        return coming

    def _has_lost(self, lane: ActiveLane) -> bool:
        found = self.engine.store.inspect(self.reader.root, lane.id)
        return found is None or found.claim != self.claim


def _begin_trace(lane: ActiveLane) -> bool:
    """Whether the run needed one."""
    stored = lane.reader.get(fields.HEADERS) or {}  # not by the scope, which would keep them as they are now
    if added := tracing.first_headers(stored, lane.reader.root, lane.run_plan.name):
        lane.pending.put(fields.HEADERS, "", stored | added)
        lane.cursor.pc.run = replace(lane.cursor.pc.run, has_headers=True)
    return bool(added)


def _error(outcome: Outcome | None, status: StepStatus) -> str:
    if isinstance(outcome, RetryWanted):
        return "Retry"
    if isinstance(outcome, Failure):
        raised = outcome.exception
        return str(raised["exc_type"]) if isinstance(raised, dict) and "exc_type" in raised else outcome.kind
    return "output" if status in _FAILED else ""  # its work was done, and what that gave was refused
