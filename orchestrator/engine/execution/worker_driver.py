"""One message on a worker's slot: the driver that has a claim, and so may run tasks."""

import time
from collections.abc import Iterable
from functools import partial
from typing import Any, Literal

from orchestrator.actions.task import Runner, runner_for
from orchestrator.celery_internals import StepEnd
from orchestrator.engine.execution import attempt, canvas, shortcut
from orchestrator.engine.execution.batching import Batch
from orchestrator.engine.execution.driver import Driver, dispatch
from orchestrator.engine.interpreter import failures, interrupts
from orchestrator.engine.interpreter.advance import Action, advance
from orchestrator.engine.interpreter.lane import ActiveLane, Next, RunCall
from orchestrator.engine.interpreter.nodes import calls
from orchestrator.engine.runtime.engine import Engine
from orchestrator.engine.runtime.routing import START_TASK, queue_of
from orchestrator.errors import did_you_mean
from orchestrator.plan import BRANCH_NAME, Failure, StepStatus, Task
from orchestrator.store.format.ids import NO_ENTRY, ClaimId, EntryKey, LaneId, Position, after, new_message_id
from orchestrator.store.format.states import Lane
from orchestrator.store.requests import Claimed, ClaimLost, Crowded, Result, Send, StillRunning

_ABSENCE_SECONDS = 600  # how long a step waits for the workers that had its task to come back
_PAUSE_SECONDS = 0.1  # before it tries again for a worker that has its task, or for room on this one


class WorkerDriver(Driver):
    """Runs a lane's tasks in place for as long as its batch allows, and then commits the lane onward."""

    takes_shortcut = True

    def __init__(self, engine: Engine, root: str, request: Any, claim_id: ClaimId) -> None:
        super().__init__(engine, root)
        self.claim, self._claim_id, self._request = str(claim_id), claim_id, request
        self.unsuccessful: dict[tuple[str, EntryKey], StepEnd] = {}
        self._own_step = root, NO_ENTRY  # the attempt that the message was sent for, and is named after
        self._batch = Batch(engine)
        self._canvas = canvas.CarriedCanvas(engine, request)
        self._unrecorded: tuple[RunCall, calls.Outcome] | None = None

    def run(self, target: LaneId | Position) -> None:
        """Do all that the message is for."""
        first = result = self.drive(target)
        while isinstance(result, Crowded) and not self.engine.claims.is_stopping:
            time.sleep(_PAUSE_SECONDS)
            result = self.drive(target)
        store = self.engine.store
        if isinstance(result, ClaimLost) and self._unrecorded and (had := self.reader.claimed):
            # Kept, so that a retry need not repeat the task.
            call, outcome = self._unrecorded
            key, late = call.frame.key, attempt.as_late(outcome, self.engine.connection.now())
            self._note("revoked", call)
            dispatch(self.engine, store.abandon_with_outcome(self._claim_id, had, key, late).sends)
        elif isinstance(result, ClaimLost) or isinstance(first, Crowded):
            dispatch(self.engine, store.abandon(self._claim_id).sends)

    def turn_to(self, claimed: Lane) -> None:
        super().turn_to(claimed)
        self._batch.begin(claimed)
        if not self.has_met_pause:
            self._unrecorded = None

    def carry(self, lane: ActiveLane) -> Result:
        if self.has_met_pause:
            done = self._unrecorded
            return self.stop_short(lane, calls.finish_again(lane, *done) if done else interrupts.actions(lane))
        first: Iterable[Action] = interrupts.actions(lane)
        is_new_branch = lane.claimed.turn == 1 and lane.cursor.is_wide  # which a commit has made for this claim
        begun = shortcut.begin(lane, self._batch.queue) if is_new_branch and self.takes_shortcut else None
        while begun:
            call, outcome = begun[0], self._perform(lane, *begun)
            if not (self._batch.stays() and shortcut.finish(lane, call, outcome)):
                first = calls.finish_again(lane, call, outcome)
                break
            self._unrecorded, self._batch.has_worked = None, False
            begun = shortcut.begin(lane, self._batch.queue, begun)
        unrecorded_first = None if lane.claimed.events or self._unrecorded else interrupts.unrecorded_first_step(lane)
        coming = advance(lane, first)
        while isinstance(coming, RunCall) and self._batch.includes(lane, coming):
            call, runner = coming, None
            if isinstance(call.work, Task):
                if (task := self.engine.router.task(call.work.name)) is None:
                    coming = self._pass_on(lane, call, call.work)
                    continue
                runner = runner_for(task)
            # A step is recorded before it starts, unless it is already or needs no record.
            is_first = call.node is unrecorded_first and lane.pending.entry_count == 1
            is_recorded, unrecorded_first = is_first or not (lane.pending.size or lane.claimed.events), None
            if start := attempt.starting_move(call, runner, is_recorded):
                if not isinstance(result := self.commit(lane, start), StillRunning):
                    return result
                self._unrecorded = None
            coming = self._work(lane, call, runner)
        # A start's message has its run's headers, and what a team's handlers make of them is not for other runs.
        if not (lane.cursor.pc.run.has_headers and self._request.task == START_TASK):
            self._batch.offer_slot(lane)
        return self.commit(lane, coming)

    def _work(self, lane: ActiveLane, call: RunCall, runner: Runner | None) -> Next:
        return advance(lane, [partial(calls.finish, lane, call.node, call.frame, self._perform(lane, call, runner))])

    def _perform(self, lane: ActiveLane, call: RunCall, runner: Runner | None) -> calls.Outcome:
        outcome = attempt.perform(lane, call, runner, self._claim_id, self._request)
        if self._batch.lanes == 1 and not self._batch.has_worked and _was_sent_for(lane, call):
            self._own_step = self.reader.root, call.frame.key
        self._batch.has_worked, self._unrecorded, lane.deaths = True, (call, outcome), 0
        if isinstance(outcome, (Failure, calls.RetryWanted)):
            self._note("failed", call)
        return outcome

    def _note(self, how: Literal["failed", "revoked"], call: RunCall) -> None:
        frame, run = call.frame, self.reader.root
        task_id = self._request.id if (run, frame.key) == self._own_step else new_message_id(run, frame.position)
        self.unsuccessful[run, frame.key] = StepEnd(how, run, frame.entry.name, call.move.label, task_id)

    def _pass_on(self, lane: ActiveLane, call: RunCall, task: Task) -> Next:
        """This worker lacks the step's task. Leave the step to a worker that has it, or had it lately."""
        known, move = self.engine.workers.known_task(task.name), call.move
        if known is None or after(known.seen, _ABSENCE_SECONDS) < lane.now():
            names = {name for worker in self.engine.router.workers() for name in worker.tasks}
            hints = did_you_mean(task.name, names) + (task.hint and f"; {task.hint}")
            failure = Failure(
                f"no worker has the task {task.name!r}{hints}", "unknown task", StepStatus.FAILED_WITH_TERMINAL_ERROR
            )
            return advance(lane, [partial(failures.fail, lane, failure)])
        if queue_of(known.route) != self._batch.queue:
            move.route = lane.route(known.route)
            return move
        waiting = lane.sleep(call.node, after(lane.now(), _PAUSE_SECONDS), known.route)
        waiting.fetch, waiting.queue_deadline = move.fetch, move.queue_deadline
        return waiting

    def to_publish(self, sends: list[Send], result: Result) -> list[Send]:
        # Celery goes on with the canvas only once the message has returned.
        return sends if isinstance(result, Claimed | StillRunning) else self._canvas.leave_to_celery(sends)


def _was_sent_for(lane: ActiveLane, call: RunCall) -> bool:
    return lane.claimed.label == call.move.label or call.node.name == BRANCH_NAME
