"""The driver of whoever starts a run or records an update through the API."""

import logging
import time
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import chain, count

from orchestrator.engine.execution.driver import Driver, dispatch
from orchestrator.engine.interpreter import interrupts
from orchestrator.engine.interpreter.advance import SLICE_SECONDS, Action, advance
from orchestrator.engine.interpreter.lane import ActiveLane, Forked, RunCall
from orchestrator.engine.runtime.engine import Engine
from orchestrator.engine.state.scope import LeftToWorker
from orchestrator.store.format import fields, ids
from orchestrator.store.format.ids import MAIN_LANE, LaneId, Position
from orchestrator.store.requests import Claimed, ClaimLost, Ready, Result, Send

logger = logging.getLogger(__name__)

First = Callable[[ActiveLane], Iterable[Action]]

_ALWAYS_DRIVEN = 8  # lanes, however slow the machine is
_overtime = ThreadPoolExecutor(1, "orchestrator-onward")


def drive_on(engine: Engine, run: str, target: LaneId | Position = MAIN_LANE) -> None:
    """Take a lane that is ready as far as it goes without a Celery worker. By default it is that of a new run."""
    driver = OnwardDriver(engine, run)
    driver.drive(target)
    driver.drive_others()


def _drive_later(engine: Engine, run: str, sends: list[Send]) -> bool:
    """Give some lanes another slice, once the caller has had its answer. Returns False if the process is ending."""

    def drive() -> None:
        try:
            OnwardDriver(engine, run).take_up(sends)
        except Exception as error:
            logger.warning("Could not go on with run %s, which the sweep will: %s", run, error)

    try:
        _overtime.submit(drive)
    except RuntimeError:
        return False
    return True


class OnwardDriver(Driver):
    """Enters new steps, and for one slice of time takes up the run's other lanes that become ready, so that a polled
    task is offered with no trip through Celery. After that they go to Celery if it has a free slot, and otherwise get
    another slice. They are recorded as ready, so the sweep sends any that it drops."""

    def __init__(self, engine: Engine, root: str) -> None:
        super().__init__(engine, root)
        self._first: First = interrupts.actions
        self._others: deque[Send] = deque()
        self._for_celery: set[str] = set()  # the lanes that the last commit leaves at a step that takes a slot
        self._ends = time.monotonic() + SLICE_SECONDS

    def go_on(self, claimed: Claimed, first: First) -> bool:
        """Carry a lane on from what comes `first`. Returns False, with nothing done, if it has moved since."""
        self._first = first
        is_done = not isinstance(self.follow(claimed), ClaimLost)
        self._first = interrupts.actions
        self.drive_others()
        return is_done

    def take_up(self, sends: list[Send]) -> None:
        dispatch(self.engine, self._keep_own(sends))
        self.drive_others()

    def drive_others(self) -> None:
        others = self._others
        for number in count():
            if not others or not (number < _ALWAYS_DRIVEN or others[0].is_urgent or time.monotonic() < self._ends):
                break
            self.drive(others.popleft().target)
        if others and not (self._is_celery_full() and _drive_later(self.engine, self.reader.root, list(others))):
            dispatch(self.engine, others)

    def _is_celery_full(self) -> bool:
        slots = sum(worker.slots for worker in self.engine.router.consumers(self._others[0].route))
        return sum(map(len, self.engine.workers.claimed_lanes().values())) >= slots

    def carry(self, lane: ActiveLane) -> Result:
        lane.scope.leaves_environment = True
        try:
            coming = advance(lane, self._first(lane), may_enter=not self.has_met_pause)
            self._for_celery = {lane.id} if isinstance(coming, RunCall) else set()
        except LeftToWorker:
            lane = self.open(self._claimed)
            coming = advance(lane, chain(self._first(lane), [partial(lane.move, Ready)]))
            self._for_celery = {lane.id}
        if isinstance(coming, Forked):
            self._for_celery = self._branches_for_celery(lane, coming.move.awaits)
        lane.pending.request.stops_short = self.has_met_pause
        return self.commit(lane, coming)

    def open(self, claimed: Claimed) -> ActiveLane:
        self._claimed = claimed
        return super().open(claimed)

    def _branches_for_celery(self, lane: ActiveLane, fork: Position) -> set[str]:
        """Those that begin with a worker's task. A wide fork has one beginning for all, and then stands for them."""
        firsts, tasks = lane.reader.require(fields.FIRST_ROUTES, fork), self.engine.router.live_tasks()
        found = [index for index, (_, _, *task) in enumerate(firsts) if task and task[0] in tasks]
        return {fork} if len(found) == len(firsts) else {ids.branch(fork, index) for index in found}

    def to_publish(self, sends: list[Send], result: Result) -> list[Send]:
        return self._keep_own(sends)

    def _keep_own(self, sends: list[Send]) -> list[Send]:
        published = []
        for send in sends:
            lane = ids.lane_of(send.target)
            is_celerys = not send.is_urgent and not self._for_celery.isdisjoint((lane, ids.fork_of(lane)))
            if send.run != self.reader.root or is_celerys:
                published.append(send)
            else:
                self._others.append(send)
        return published
