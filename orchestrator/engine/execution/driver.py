"""Claim, advance, commit, publish: the one loop behind every message, and behind every interrupt."""

import logging
from collections.abc import Iterable
from operator import attrgetter

from orchestrator.engine.execution import canvas
from orchestrator.engine.execution.abort import abort
from orchestrator.engine.execution.bad_ends import fail_results, log_bad_end, masker_before_end, revoke_results
from orchestrator.engine.execution.canvas import Chains
from orchestrator.engine.interpreter import counting, interrupts
from orchestrator.engine.interpreter.advance import Action, advance
from orchestrator.engine.interpreter.alerts import alerts_of
from orchestrator.engine.interpreter.chains import chain_from
from orchestrator.engine.interpreter.lane import ActiveLane, Forked, Next, RunCall
from orchestrator.engine.runtime.engine import Engine
from orchestrator.engine.runtime.plans import RunPlans
from orchestrator.errors import Refused, StoreUnavailable
from orchestrator.settings import past_limit, settings
from orchestrator.store.format import fields
from orchestrator.store.format.ids import MAIN_LANE, ROOT, LaneId, Position
from orchestrator.store.format.states import Lane
from orchestrator.store.reader import RunReader
from orchestrator.store.requests import (
    Claimed,
    ClaimLost,
    Ended,
    Finished,
    Ready,
    Reply,
    Result,
    Running,
    Send,
    StillRunning,
)

logger = logging.getLogger(__name__)


def dispatch(engine: Engine, sends: Iterable[Send], chains: Chains | None = None) -> None:
    """Publish what a transition has recorded. What is urgent is dealt with here, so that it needs no free slot."""
    sends = list(sends)
    sends += size_routes(engine, sends)
    canvas.publish(engine, [send for send in sends if not (send.is_urgent or send.is_parked)], chains or {})
    for send in sends:
        if send.is_urgent:
            Driver(engine, send.run).drive(send.target)


def size_routes(engine: Engine, sends: list[Send]) -> list[Send]:
    """Tell the store the windows that it lacked for some sends, and return those that it then has room for."""
    routes = {send.route for send in sends if send.is_unsized}
    for send in sends if routes else ():
        send.is_unsized = False
    return engine.store.resize(engine.router.windows(routes)).sends if routes else []


def fire_timers(engine: Engine) -> Reply[list[tuple[str, str]]]:
    """One round of whatever is due. The caller dispatches what it sends."""
    reply = engine.store.tick()
    for run, text in reply.result or ():
        logger.error("Run %s: %s", run, text if text.isprintable() else ascii(text))
    return reply


class Driver:
    """Moves lanes without running their work, so any process can be one, and may vanish at any point."""

    claim = ""

    def __init__(self, engine: Engine, root: str) -> None:
        self.engine = engine
        self._turn = 0
        self._open(root)
        self.has_met_pause = False  # which refused the last commit

    def _open(self, root: str) -> None:
        self.reader = RunReader(self.engine.store, root)
        self._plans = RunPlans(self.engine.plans, self.reader)

    def turn_to(self, claimed: Lane) -> None:
        """Begin on a lane, which may be any run's."""
        self._turn = claimed.turn
        if claimed.run != self.reader.root:
            self._open(claimed.run)

    def drive(self, target: LaneId | Position) -> Result:
        """Claim the lane that is ready at a target, and carry it and any that a commit hands over next."""
        return self.follow(self._follow_up(self.engine.store.claim(self.reader.root, target, self.claim), {}))

    def follow(self, result: Result) -> Result:
        while isinstance(result, Claimed):
            self.turn_to(claimed := result.lane)
            try:
                if (
                    claimed.alone and claimed.alone > settings().max_deaths
                ):  # so not even failing its step can be survived
                    cause = f"reading {claimed.label} ended a process {claimed.alone} times, which"
                    raise Refused(past_limit(cause, "max_deaths"))
                result = self.carry(self.open(result))
            except StoreUnavailable:
                raise
            except Exception as error:
                abort(self.engine, claimed, self._turn, error)
                return ClaimLost()
        return result

    def open(self, claimed: Claimed) -> ActiveLane:
        return ActiveLane(self.engine, self.reader, self._plans, claimed)

    def carry(self, lane: ActiveLane) -> Result:
        """Take a lane as far as this driver can."""
        return self.stop_short(lane, interrupts.actions(lane))

    def stop_short(self, lane: ActiveLane, first: Iterable[Action]) -> Result:
        """Do what comes `first`, and commit the lane before any new step."""
        lane.pending.request.stops_short = True
        return self.commit(lane, advance(lane, first, may_enter=False))

    def commit(self, lane: ActiveLane, coming: Next | Running) -> Result:
        """Record all that the lane has done, and send what follows from that."""
        pending, cursor = lane.pending, lane.cursor
        request, move = pending.request, coming.move if isinstance(coming, (RunCall, Forked)) else coming
        request.turn, request.claim, request.move, request.skips = self._turn, self.claim, move, lane.skips
        if not isinstance(move, Ended):
            pending.put(fields.CURSOR, lane.id, cursor)
            request.deaths, request.permits = lane.deaths, cursor.limiters()
            if not (isinstance(move, Ready) and move.keeps_events):  # or its times are those of the attempt that failed
                request.deadline, request.open_steps = cursor.deadline(), counting.open_steps(cursor)
                request.alerts = sorted(alerts_of(cursor, lane.now()), key=attrgetter("at"))
        elif move.outcome == "done":
            pending.drop(fields.CURSOR, lane.id)
            pending.drop(fields.ITEM, lane.id)
        ends_badly = isinstance(move, Ended) and move.outcome != "done" and lane.id == MAIN_LANE
        masker = masker_before_end(self.engine, self.reader.root) if ends_badly else None
        if lane.lost_ids:  # first, so that a crash repeats it; the race is over whatever becomes of this commit
            revoke_results(self.engine, lane.lost_ids)
            lane.lost_ids = []
        reply = pending.send(self.engine.store)
        self.has_met_pause = reply.is_paused
        if reply.has_ended and ends_badly:
            # As the commit had it, since a retry may have changed what is stored.
            header = self.reader.require(fields.HEADER, ROOT)
            log_bad_end(self.engine, self.reader.root, header, masker)
            if task_ids := lane.run_plan.task_ids:
                fail_results(self.engine, self.reader.root, header, task_ids(lane.scope))
        if isinstance(reply.result, StillRunning):
            self._turn, lane.run_steps = reply.result.turn, reply.result.steps
        return self._follow_up(reply, self._chains(lane, coming) if reply.sends else {})

    def _chains(self, lane: ActiveLane, coming: Next | Running) -> Chains:
        chains = coming.chains if isinstance(coming, Forked) else {}
        if isinstance(coming, RunCall) and not lane.cursor.is_wide:
            chains = {coming.move.target: chain_from(self.engine.router, lane.label(), lane.cursor.pc, coming.node)}
        return {(self.reader.root, target): chain for target, chain in chains.items()}

    def _follow_up(self, reply: Reply[Result], chains: Chains) -> Result:
        result = reply.result or Finished()
        if reply.sends:
            sends = reply.sends + size_routes(self.engine, reply.sends)
            dispatch(self.engine, self.to_publish(sends, result), chains)
        if reply.has_more:
            self.engine.store.finish_cancelling(self.reader.root)
        return result

    def to_publish(self, sends: list[Send], result: Result) -> list[Send]:
        return sends
