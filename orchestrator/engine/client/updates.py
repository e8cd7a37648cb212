"""What is said of a step from outside: a poller's result, its sign of life, a line for its log."""

import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from secrets import token_hex
from typing import NamedTuple

from msgspec.structs import replace

from orchestrator.engine.client import recent_polls
from orchestrator.engine.execution.onward import OnwardDriver, drive_on
from orchestrator.engine.interpreter import interrupts, updates
from orchestrator.engine.interpreter.advance import Action
from orchestrator.engine.interpreter.lane import ActiveLane
from orchestrator.engine.interpreter.nodes import calls, offers
from orchestrator.engine.records.attempts import find_attempt, open_task_id
from orchestrator.engine.records.blocking import standing
from orchestrator.engine.runtime.engine import Engine
from orchestrator.errors import NotFound, Refused, shortened
from orchestrator.masking import output_without_secrets, without_secrets
from orchestrator.plan import Call, Fault
from orchestrator.record import LogLine, StepStatus, TaskQueue
from orchestrator.store.format import fields, ids
from orchestrator.store.format.cursor import CallFrame, ChildFrame
from orchestrator.store.format.ids import EntryKey
from orchestrator.store.format.records import Entry, Late, Update
from orchestrator.store.format.states import Lane, Offer
from orchestrator.store.offers import Report, queue_named
from orchestrator.store.reader import RunReader
from orchestrator.store.requests import Claimed
from orchestrator.values import Json, serialize

__all__ = ["Update", "Updated", "add_log", "extend_lease", "update", "update_by_name"]

_LINES_AN_UPDATE = 10
_LINE_LENGTH = 16_000
_LONGEST_CALLBACK_SECONDS = 10**10
_PATIENCE_SECONDS = 2  # for a step that the record lists to be taken up by its lane
_PAUSE_SECONDS = 0.005
_STOPPED = (StepStatus.CANCELED, StepStatus.TIMED_OUT)


class Updated(NamedTuple):
    has_ended: bool  # by this update, or before it
    queue: TaskQueue | None  # of a step that was offered to pollers
    is_applied: bool = False  # it found its step open


class _Open(NamedTuple):
    """An attempt that has not ended, and its lane as it was just now."""

    driver: OnwardDriver
    claimed: Claimed
    lane: ActiveLane  # only to read
    key: EntryKey

    @property
    def offer(self) -> Offer | None:
        """Its own, and not that of a step in its child run."""
        return self.claimed.lane.offer if ids.number_of(self.key) == self.claimed.lane.count - 1 else None

    def report(self, *, extends: bool = False, callback: int | None = None) -> Report:
        lane = self.claimed.lane
        report = Report(run=lane.run, entry=self.key, lane=lane.id, turn=lane.turn)
        return replace(report, extends=extends, callback=callback) if self.offer else report


def update(engine: Engine, task_id: str, said: Update, callback_seconds: float = 0) -> Updated:
    """End an attempt, or with IN_PROGRESS store its output so far, which hands a polled one back to its queue.

    An attempt that has ended keeps its status and its output. Raises NotFound for an unknown id.
    """
    callback = int(max(0, min(callback_seconds, _LONGEST_CALLBACK_SECONDS)) * 1000)
    while isinstance(found := _just_polled(engine, task_id) or _find(engine, task_id), _Open):
        safe, offer = _fit_to_store(found, said), found.offer
        ends = not said.status.is_open or bool(updates.overrun(updates.open_frame(found.lane, found.key), said))
        if _end(found, safe) if ends else _hand_back(found, safe, callback):
            return Updated(ends, queue_named(offer.queue) if offer and offer.queue else None, is_applied=True)
    if not (found and found.polled):
        return Updated(True, None)
    if said.status is StepStatus.COMPLETED and found.status in _STOPPED and found.polled.polls:
        _keep_late(engine, task_id, found, said)
    return Updated(True, TaskQueue(found.title, found.polled.domain))


def update_by_name(engine: Engine, run_id: str, name: str, said: Update) -> str | None:
    """Update a run's open step of that name, adding to the output that it has. Returns its id, if there is one."""
    patience, is_moving = time.monotonic() + _PATIENCE_SECONDS, True
    while not (task_id := open_task_id(engine, run_id, name)) and is_moving:  # it may be about to open
        if is_moving := standing(engine, run_id).is_moving and time.monotonic() < patience:
            time.sleep(4 * _PAUSE_SECONDS)
    if task_id:
        run, row = find_attempt(engine, task_id)
        so_far = run.reader.get(fields.OUTPUT, row.key)
        is_merged = isinstance(so_far, dict) and isinstance(said.output, dict)
        update(engine, task_id, replace(said, output=so_far | said.output) if is_merged else said)
    return task_id


def extend_lease(engine: Engine, task_id: str) -> None:
    """Give a task's poller its whole response time again."""
    while isinstance(found := _find(engine, task_id), _Open):
        if engine.offers.report(found.report(extends=True)).result:
            return


def add_log(engine: Engine, task_id: str, text: str) -> None:
    """Once an attempt has ended nothing tells what its secrets were, so one that had any takes no more lines."""
    lines, found = [LogLine(engine.connection.now(), text)], _find(engine, task_id)
    if isinstance(found, _Open):
        key, lines = found.key, _fit_to_store(found, Update(StepStatus.IN_PROGRESS, log=lines)).log
    elif found is None or (found.polled and found.polled.has_secret):
        return
    else:
        key, lines = find_attempt(engine, task_id)[1].key, _cut(lines)
    engine.offers.report(Report(run=ids.split_id(task_id)[0], entry=key), log=fields.LOG.encode(lines))


def _just_polled(engine: Engine, task_id: str) -> _Open | None:
    recent = recent_polls.take(task_id)
    if recent is None or recent.lane.engine is not engine:
        return None
    return _Open(OnwardDriver(engine, recent.claimed.lane.run), recent.claimed, recent.lane, recent.lane.step.key)


def _find(engine: Engine, task_id: str) -> _Open | Entry | None:
    """An attempt that is open, the entry of one that has ended, or None if a restart or a rerun may have erased it."""
    try:
        return _find_kept(engine, task_id)
    except NotFound:
        if RunReader(engine.store, ids.split_id(task_id)[0]).get(fields.RESETS):
            return None
        raise


def _find_kept(engine: Engine, task_id: str) -> _Open | Entry:
    (root, position), patience = ids.split_id(task_id), time.monotonic() + _PATIENCE_SECONDS
    claimed, driver = engine.offers.look(root, ids.lane_of(position)), OnwardDriver(engine, root)
    if claimed and _is_on_offer(claimed.lane, task_id):
        return _Open(driver, claimed, driver.open(claimed), ids.entry_key(claimed.lane.id, claimed.lane.count - 1))
    while (row := find_attempt(engine, task_id)[1]).entry.status.is_open:
        if claimed := engine.offers.look(root, ids.lane_of(row.entry.position)):
            lane, active = claimed.lane, driver.open(claimed)
            if lane.state == "ready" and (lane.events or not lane.count):
                drive_on(engine, root, ids.Position(lane.target))
            elif not lane.events and (updates.open_frame(active, row.key) or interrupts.unrecorded_first_step(active)):
                return _Open(driver, claimed, active, row.key)
        if time.monotonic() > patience:
            raise Refused(f"the step {row.entry.name!r} has not been reached yet")
        time.sleep(_PAUSE_SECONDS)
    return row.entry


def _is_on_offer(lane: Lane, task_id: str) -> bool:
    offer = None if lane.events else lane.offer
    return offer is not None and ids.polled_id(lane.run, ids.Position(lane.target), offer.retries) == task_id


def _fit_to_store(found: _Open, said: Update) -> Update:
    """The update without the secrets that its step was given."""
    lane, secrets = found.lane, list[str]()
    frame = updates.open_frame(lane, found.key)
    if frame and frame.entry and frame.has_own_positions and not isinstance(frame, ChildFrame):
        raise Refused(f"the step {frame.entry.name!r} ends with the steps inside it, so it cannot be updated")
    if isinstance(frame, CallFrame) and frame.has_secret:
        with suppress(Fault):  # which has read them by then
            calls.polled_input(lane, frame, secrets)
    output: Json = output_without_secrets(said.output, secrets)
    texts = without_secrets([said.reason, *(line.text for line in said.log[:_LINES_AN_UPDATE])], secrets)
    log = _cut([LogLine(line.time, text) for line, text in zip(said.log, texts[1:], strict=False)])
    return replace(said, output=output, reason=shortened(texts[0]), worker=shortened(said.worker, 1000), log=log)


def _cut(lines: Sequence[LogLine]) -> list[LogLine]:
    return [LogLine(line.time, shortened(line.text, _LINE_LENGTH)) for line in lines]


def _hand_back(found: _Open, said: Update, callback: int) -> bool:
    output, log = serialize(said.output), fields.LOG.encode(said.log)
    reply = found.driver.engine.offers.report(found.report(callback=callback), output=output, log=log)
    found.driver.take_up(reply.sends)
    return bool(reply.result)


def _keep_late(engine: Engine, task_id: str, entry: Entry, said: Update) -> None:
    """A poller has done the work of a step that was stopped meanwhile, so a retry must not have it done again."""
    root = ids.split_id(task_id)[0]
    driver, stopped = OnwardDriver(engine, root), engine.store.inspect(root, ids.lane_of(entry.position))
    if not (stopped and stopped.is_over and (cursor := driver.reader.encoded(fields.CURSOR, stopped.id))):
        return
    stopped.fetch = fields.CURSOR.name(stopped.id)  # the one field that has been read
    claimed = Claimed(stopped, payloads=[cursor, cursor, b""])
    frame = (lane := driver.open(claimed)).cursor.top
    if not (isinstance(frame, CallFrame) and (frame.position, frame.entry.retries) == (entry.position, entry.retries)):
        return  # a later attempt has taken its place
    output = _fit_to_store(_Open(driver, claimed, lane, frame.key), said).output
    shape, report = lane.plan.node(frame.node, Call).output, Report(run=root, entry=frame.key, lane=lane.id)
    with suppress(Fault):  # an output that would have failed the step
        late = Late(StepStatus.COMPLETED, lane.now(), shape(output) if shape else output)
        engine.offers.report(replace(report, stopped_at=stopped.turn), late=fields.LATE.encode(late))


def _end(found: _Open, said: Update) -> bool:
    """A lane that waits for its poller is committed from there. Any other must be taken from whatever it is doing."""

    def first(lane: ActiveLane) -> Iterator[Action]:
        offers.catch_up(lane)
        yield partial(updates.apply, lane, found.key, said)

    if found.claimed.lane.state in ("offered", "polled"):
        return found.driver.go_on(found.claimed, first)
    report = replace(found.report(), receipt=token_hex(8))
    reply = found.driver.engine.offers.report(report, ending=fields.UPDATE.encode(said))
    found.driver.take_up(reply.sends)
    return bool(reply.result)
