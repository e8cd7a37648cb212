"""What a poller is given, and how a server knows when to ask."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from typing import NamedTuple, NoReturn, cast

import redis

from orchestrator.engine.client import recent_polls
from orchestrator.engine.client.stranded import offer_stranded
from orchestrator.engine.client.watcher import OUTAGE, RECONNECT_SECONDS
from orchestrator.engine.execution.driver import dispatch
from orchestrator.engine.execution.onward import OnwardDriver
from orchestrator.engine.interpreter.advance import Action
from orchestrator.engine.interpreter.lane import ActiveLane
from orchestrator.engine.interpreter.nodes import calls, offers
from orchestrator.engine.runtime.engine import Engine
from orchestrator.engine.state import entries
from orchestrator.errors import StoreUnavailable
from orchestrator.record import StepRecord, StepStatus, TaskQueue
from orchestrator.store.format import fields
from orchestrator.store.format.cursor import CallFrame
from orchestrator.store.format.ids import ROOT
from orchestrator.store.offers import Taken, queue_named
from orchestrator.values import Json, deserialize

logger = logging.getLogger(__name__)

_ROUND_SECONDS = 5


class PolledTask(NamedTuple):
    step: StepRecord  # with its real input, secrets and all, and any output that it was handed back with
    workflow: str
    correlation_id: Json


class Poll(NamedTuple):
    tasks: list[PolledTask]
    has_more: bool  # the queue is not empty


def poll(engine: Engine, queue: TaskQueue, worker: str, count: int, *, is_noted: bool = True) -> Poll:
    """Claim up to `count` tasks for a worker. A poll that `is_noted` shows in the poll data."""
    taken, reply = engine.offers.poll(queue, worker, count, is_noted=is_noted)
    if reply.sends:
        dispatch(engine, reply.sends)
    return Poll([task for one in taken if (task := _prepare(engine, one))], reply.has_more)


def _prepare(engine: Engine, taken: Taken) -> PolledTask | None:
    """A step whose input cannot be made fails, as it would on a Celery worker."""
    driver = OnwardDriver(engine, taken.claimed.lane.run)
    try:
        task = _task(lane := driver.open(taken.claimed), taken.output)
        recent_polls.add(task.step.task_id, taken.claimed, lane)
        return task
    except StoreUnavailable:
        raise
    except Exception as raised:
        error = raised

    def fail() -> NoReturn:
        raise error

    def first(lane: ActiveLane) -> Iterator[Action]:
        offers.catch_up(lane)
        yield fail

    driver.go_on(taken.claimed, first)
    return None


def _task(lane: ActiveLane, output: bytes) -> PolledTask:
    offers.catch_up(lane)
    frame = cast(CallFrame, lane.step)
    given = calls.polled_input(lane, frame, [])
    step = entries.step_record(lane.reader.root, frame.key, frame.entry)
    step.kind = step.title  # which is its task's name, whatever its format calls such a step
    step.status, step.input, step.output = StepStatus.IN_PROGRESS, given, deserialize(output) if output else {}
    header = lane.reader.settled(fields.HEADER, ROOT, lane.cursor.pc.run.born)  # only for what never changes in it
    return PolledTask(step, lane.run_plan.name, header.correlation_id)


def serve(engine: Engine, on_offer: Callable[[TaskQueue | None], None]) -> None:
    """Start a server's background work, after which the API is in use.

    `on_offer` is told of each queue that was empty and is no longer, where None means any queue.
    """

    def listen() -> None:
        with closing(engine.connection.client.pubsub()) as listener:
            listener.subscribe(engine.offers.channel)
            while True:
                _listen(listener, on_offer)

    def tend() -> None:
        engine.offers.mark_served()
        offer_stranded(engine)
        time.sleep(_ROUND_SECONDS)

    with suppress(StoreUnavailable):  # it is marked once Redis is there
        engine.offers.mark_served()
    for duty in (listen, tend):
        threading.Thread(target=_repeat, args=(duty,), name=f"orchestrator-{duty.__name__}", daemon=True).start()


def _repeat(duty: Callable[[], None]) -> NoReturn:
    while True:
        try:
            duty()
        except OUTAGE:
            time.sleep(RECONNECT_SECONDS)
        except Exception:
            logger.exception("The server's background work failed, and will go on")
            time.sleep(_ROUND_SECONDS)


def _listen(listener: redis.client.PubSub, on_offer: Callable[[TaskQueue | None], None]) -> None:
    """For one round, in which the subscription must answer a ping."""
    until, has_answered = time.monotonic() + _ROUND_SECONDS, False
    listener.ping()
    while (left := until - time.monotonic()) > 0:
        if message := listener.get_message(timeout=left):
            has_answered = True
            if message["type"] != "pong":
                on_offer(queue_named(message["data"].decode()) if message["type"] == "message" else None)
    if not has_answered:
        raise redis.TimeoutError
