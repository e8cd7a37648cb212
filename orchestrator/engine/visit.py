"""One message on a worker's slot: the driver that holds a claim, and so may run tasks."""

import time
from functools import partial
from typing import Any

from orchestrator.actions.task import Runner, runner_for
from orchestrator.engine import alerts, canvas, failures, flow, interrupts, performing
from orchestrator.engine.core import Engine
from orchestrator.engine.driver import Driver, dispatch
from orchestrator.engine.routing import queue_of
from orchestrator.engine.walk import Job, Walk
from orchestrator.errors import did_you_mean
from orchestrator.plan import Failure, StepStatus, Task
from orchestrator.store import fields, records
from orchestrator.store.shapes import Lane, Reply

_ABSENCE_MS = 10 * 60 * 1000  # how long a step waits for the workers that had its task to come back
_BOUNCE_MS = 100
_CROWDED_SECONDS = 0.1
_OVERTIME_SECONDS = 0.9  # while no other run is waiting; the store cannot see whether a plain Celery task is
_STEPS_SENT_SINGLY = 16  # further into a sequence, as in a wide fork, quick steps share a message


class Visit(Driver):
    def __init__(self, engine: Engine, root: str, request: Any, holder: str) -> None:
        super().__init__(engine, root)
        self.request = request
        self.holder = holder
        self.route = self.queue = ""
        self.slice_end = time.monotonic() + flow.SLICE_SECONDS
        self.has_worked = False
        self.failed_step = ""
        self._unrecorded: tuple[str, performing.Outcome] | None = None
        # Celery goes on with the canvas only if the transition says that it is still right.
        self._chain, self._chord = request.chain, request.chord
        request.chain = request.chord = None

    def claim(self, at: str) -> Reply:
        reply = super().claim(at)
        if not reply.is_crowded:
            return reply
        while reply.is_crowded and not self.engine.holders.is_stopping:
            time.sleep(_CROWDED_SECONDS)
            reply = super().claim(at)
        if not reply.held:
            self._release(reply.now)
        return reply

    def give_up(self, held: Lane, error: Exception) -> None:
        super().give_up(held, error)
        self._release(self.engine.connection.now())

    def _release(self, now: int) -> None:
        """End the claim without a commit. A task's outcome is kept, so that a retry need not repeat the task."""
        unrecorded, self._unrecorded = self._unrecorded, None
        late = {fields.LATE + unrecorded[0]: records.encode(unrecorded[1].as_late(now))} if unrecorded else {}
        dispatch(self.engine, self.engine.store.release(self.holder, self.ledger.root, late).sends)

    def carry(self, walk: Walk) -> Reply:
        if not self.route:
            self.route = walk.held.route or self.engine.router.route()
            self.queue = queue_of(self.route)
        implied = None if walk.held.events else interrupts.implied_call(walk)
        self.begin(walk, may_enter=True)
        while (job := walk.job) and self._may_run(walk, job):
            task = self.engine.router.task(job.work.name) if isinstance(job.work, Task) else None
            if isinstance(job.work, Task) and task is None:
                self._pass_on(walk, job.work)
                continue
            runner = runner_for(task) if task else None
            is_implied, implied = job.node is implied and walk.count == 1, None
            reply = self._start(
                walk, job, runner, is_recorded=is_implied or not (self.ledger.writes or walk.held.events)
            )
            if reply and not reply.turn:
                return reply
            outcome = performing.perform(walk, job, runner, self.holder, self.request)
            self.has_worked, self._unrecorded, walk.deaths = True, (job.frame.key, outcome), 0
            if outcome.failure and job.frame.entry:
                self.failed_step = job.frame.entry.name
            flow.advance(walk, (outcome.apply,))
        return self._rest(walk)

    def _may_run(self, walk: Walk, job: Job) -> bool:
        """Whether the step belongs in this message. One that does not gets its own, which Flower shows by name."""
        assert walk.move
        if not self.has_worked:
            return walk.held.at == job.frame.place or queue_of(walk.move.route) == self.queue
        is_taken = not walk.held.route and walk.count == 1  # the commit that took it had time left
        has_time = is_taken or time.monotonic() < self.slice_end
        is_long = walk.cursor.is_wide or walk.count > _STEPS_SENT_SINGLY
        return is_long and has_time and queue_of(walk.move.route) == self.queue

    def _start(self, walk: Walk, job: Job, runner: Runner | None, *, is_recorded: bool) -> Reply | None:
        guards = performing.guards_for(job, runner)
        if is_recorded and not guards:
            return None
        move = walk.move
        assert move
        move.state = "running"
        if guards:
            move.gate, move.timeout = guards
            move.alerts = alerts.for_attempt(job.frame, walk.clock())
        return self.commit(walk)

    def _pass_on(self, walk: Walk, task: Task) -> None:
        """This worker lacks the step's task. Leave the step to a worker that has it, or had it lately."""
        known, move, now = self.engine.roster.known_task(task.name), walk.move, walk.clock()
        assert move
        if known is None or known.seen < now - _ABSENCE_MS:
            names = {name for worker in self.engine.router.workers() for name in worker.tasks}
            message = (
                f"no worker has the task {task.name!r}{did_you_mean(task.name, names)}{task.hint and f'; {task.hint}'}"
            )
            failure = Failure(message, kind="unknown task", status=StepStatus.FAILED_WITH_TERMINAL_ERROR)
            flow.advance(walk, (partial(failures.fail, walk, failure),))
            return
        walk.job, move.route = None, walk.prioritized(known.route)
        if queue_of(known.route) == self.queue:
            move.state, move.wake = "waiting", now + _BOUNCE_MS

    def _rest(self, walk: Walk) -> Reply:
        if walk.cursor.is_wide and walk.move:
            commit = self.ledger.commit
            overtime = time.monotonic() - self.slice_end
            commit.take = overtime < 0
            commit.take_if_alone = self.route if 0 <= overtime < _OVERTIME_SECONDS else ""
            route = walk.move.route if walk.move.state == "ready" else walk.held.route
            if route:
                commit.slots = (route, self.engine.router.slots(route))
        return self.commit(walk)

    def commit(self, walk: Walk) -> Reply:
        reply = super().commit(walk)
        if reply.dispossessed:
            self._release(reply.now)
        self._unrecorded = None
        return reply

    def publish(self, reply: Reply, walk: Walk | None) -> None:
        if not reply.sends:
            return
        is_last_act = not (reply.held or reply.turn)  # after which Celery goes on with the canvas
        if is_last_act:
            reply.sends = canvas.leave_to_celery(self.engine, self.request, self._chain, self._chord, reply.sends)
        super().publish(reply, walk)
