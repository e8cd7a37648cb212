"""Claim, walk, commit, publish: the one loop behind every message, and behind every interrupt."""

from collections.abc import Callable, Iterable
from functools import partial
from itertools import chain
from operator import attrgetter
from typing import Any

from orchestrator.engine import aborting, alerts, canvas, flow, forks, interrupts, run_limits
from orchestrator.engine.core import Engine
from orchestrator.engine.cursor import decode_cursor
from orchestrator.engine.ledger import Ledger
from orchestrator.engine.stretches import stretch
from orchestrator.engine.walk import Walk
from orchestrator.errors import Refused, StoreUnavailable
from orchestrator.settings import past_limit, settings
from orchestrator.store import fields, records
from orchestrator.store.shapes import Lane, Reply, Send
from orchestrator.store.transitions import CHUNK, flatten


def dispatch(engine: Engine, sends: Iterable[Send], **context: Any) -> None:
    """Publish what a transition has recorded. What is urgent is dealt with here, so that it needs no free slot."""
    sends = list(sends)
    canvas.publish(engine, [send for send in sends if not send.urgent], **context)
    for send in sends:
        if send.urgent:
            Driver(engine, send.run).drive(send.at)


class Driver:
    """Moves lanes without running their work, so any process can be one, and may vanish at any point."""

    holder = ""

    def __init__(self, engine: Engine, root: str) -> None:
        self.engine = engine
        self.ledger = Ledger(engine.store, root)
        self.turn = 0
        self._plan_of = partial(engine.library.plan, inline=self.ledger.source)

    def drive(self, at: str) -> None:
        reply = self.claim(at)
        while held := reply.held:
            try:
                reply = self.carry(self._walk_from(reply))
            except StoreUnavailable:
                raise
            except Exception as error:
                self.give_up(held, error)
                return

    def claim(self, at: str) -> Reply:
        reply = self.engine.store.claim(self.ledger.root, fields.lane_of(at), at, self.holder)
        self.publish(reply, None)
        return reply

    def give_up(self, held: Lane, error: Exception) -> None:
        aborting.abort(self.engine, self.ledger.root, held, self.turn, error)

    def _walk_from(self, reply: Reply) -> Walk:
        held, ledger = reply.held, self.ledger
        assert held
        stored, fetched, seed = reply.payloads
        self.turn = held.turn
        if held.alone > settings().max_deaths:  # so not even failing its step can be survived
            raise Refused(past_limit(f"reading {held.label} ended a process {held.alone} times, which", "max_deaths"))
        seed_field = fields.SEED + fields.parent_of(held.id)
        ledger.known = {held.fetch or fields.ITEM + held.id: fetched, seed_field: seed or ledger.known.get(seed_field)}
        cursor = decode_cursor(stored) if stored else forks.sprout(ledger, held.id, self._plan_of)
        walk = Walk(self.engine, ledger, held, cursor, reply.steps)
        walk.awaited = reply.fork
        return walk

    def carry(self, walk: Walk) -> Reply:
        self.begin(walk, may_enter=False)
        return self.commit(walk)

    def begin(self, walk: Walk, *, may_enter: bool) -> None:
        events = walk.held.events
        if events and all(event.kind == "retry" for event in events) and run_limits.lacks_permit(walk):
            walk.rest("ready", keeps_events=True)
            return
        first: Iterable[Callable[[], None]] = interrupts.handlers(walk) if interrupts.is_troubled(walk) else ()
        if walk.lane == fields.MAIN_LANE and not walk.count:
            first = chain(first, run_limits.first_actions(walk))
        flow.advance(walk, first, may_enter=may_enter)

    def commit(self, walk: Walk) -> Reply:
        ledger, move, store = self.ledger, walk.move, self.engine.store
        commit, writes = ledger.commit, ledger.writes
        assert move
        move.count = walk.count
        if move.state == "done":
            commit.drops += (fields.CURSOR + walk.lane, fields.ITEM + walk.lane)
        else:
            writes[fields.CURSOR + walk.lane] = walk.scene or records.encode(walk.cursor)
            move.deaths, move.permits = walk.deaths, run_limits.permits(walk.cursor)
            if not move.keeps_events:  # or its times are those of the attempt that failed
                move.deadline = walk.next_deadline()
                move.alerts = sorted(move.alerts + alerts.pending(walk.cursor), key=attrgetter("at"))
        for key, entry in ledger.entries.items():
            writes[fields.ENTRY + key] = records.encode(entry)
        if len(ledger.staged) <= CHUNK:
            writes |= ledger.staged
        commit.lane, commit.turn, commit.holder = walk.lane, self.turn, self.holder
        commit.move, commit.writes = move, len(writes)
        while True:
            if len(ledger.staged) > CHUNK:
                commit.staged = store.stage(ledger.root, walk.lane, self.turn, ledger.staged)
            reply = store.commit(commit, flatten(writes) + ledger.payloads)
            if not reply.must_stage:
                break
        ledger.start_over()
        self.turn, walk.steps = reply.turn, reply.steps
        self.publish(reply, walk)
        is_reaping = reply.reaping
        while is_reaping:
            is_reaping = store.reap(ledger.root).reaping
        return reply

    def publish(self, reply: Reply, walk: Walk | None) -> None:
        if reply.sends:
            dispatch(self.engine, reply.sends, **self.stretches(walk))

    def stretches(self, walk: Walk | None) -> dict[str, Any]:
        """What the canvas needs to know to send whole chains for the lanes that this walk has made ready."""
        if walk is None:
            return {}
        chains = walk.members
        if walk.job and walk.move and not walk.cursor.is_wide:
            links = stretch(self.engine.router, walk.label(), walk.spot, walk.job.node)
            chains = {walk.move.at: links}
        return {"root": self.ledger.root, "chains": chains}
