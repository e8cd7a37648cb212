"""The queues of steps that are offered to pollers, and who polls them. lua/lib/offers.lua keeps the queues."""

import os
import threading
from collections import Counter
from collections.abc import Iterator
from itertools import count
from secrets import token_hex
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct

from orchestrator.record import PollData, TaskQueue
from orchestrator.store import pipeline, retention
from orchestrator.store.format.ids import SEPARATOR, EntryKey, LaneId, Millis, split_ref
from orchestrator.store.format.states import Lane
from orchestrator.store.requests import Claimed, Reply, Result
from orchestrator.store.transitions import Transitions

ACTIVE_MS = 10_000  # a queue that was polled this lately has a poller
_SERVED_SECONDS = 3600  # the API counts as in use for this long after a server was last alive
_PAYLOADS_EACH = 3


class _LastPoll(Struct):
    time: Millis
    worker: str = ""


class Taken(NamedTuple):
    """A lane that a poll has claimed."""

    claimed: Claimed
    output: bytes  # that its step was handed back with, if any


class Report(Struct, omit_defaults=True, kw_only=True):
    """The request of report.lua."""

    run: str
    entry: EntryKey
    lane: LaneId | None = None
    turn: int | None = None
    stopped_at: int | None = None  # the turn at which its lane ended, with a late outcome
    receipt: str | None = None  # with an update that ends it, by which a repeated call knows that it has counted
    extends: bool = False  # its poller's time
    callback: int | None = None  # hands it back, to be offered again in this many milliseconds


def queue_name(queue: TaskQueue) -> str:
    return f"{queue.task}\n{queue.domain}" if queue.domain else queue.task


def queue_named(name: str) -> TaskQueue:
    task, _, domain = name.partition("\n")
    return TaskQueue(task, domain)


class Offers:
    def __init__(self, transitions: Transitions) -> None:
        self._transitions, self._connection = transitions, transitions.connection
        self._command, self._prefix = transitions.connection.command, transitions.connection.prefix
        self._name, self._polls = token_hex(8), count()
        self.channel = f"{self._prefix}offers"  # names each queue that was empty and is no longer

    def poll(self, queue: TaskQueue, worker: str, most: int, *, is_noted: bool) -> tuple[list[Taken], Reply[Any]]:
        """The reply `has_more` unless the queue is empty. A poll that `is_noted` becomes the queue's last."""
        caller = f"{self._name}.{os.getpid()}.{threading.get_ident()}"  # who makes one call at a time
        request = {"queue": queue_name(queue), "worker": worker, "count": most, "caller": caller}
        request["id"] = str(next(self._polls))
        if is_noted:
            request |= {"task": queue.task, "domain": queue.domain, "kept": retention.own()}
        reply = self._transitions.call("poll", request, (), list[Claimed])
        taken = []
        for index, claimed in enumerate(reply.result or ()):
            cursor, given, output = reply.payloads[index * _PAYLOADS_EACH : (index + 1) * _PAYLOADS_EACH]
            claimed.payloads = [cursor, given, b""]
            taken.append(Taken(claimed, output))
        return taken, reply

    def look(self, run: str, lane: LaneId) -> Claimed | None:
        """A live lane with its cursor. A commit under its turn counts, if it has not moved since."""
        found = self._transitions.call("look", {"run": run, "lane": lane}, (), Result).result
        return found if isinstance(found, Claimed) else None

    def report(
        self, report: Report, *, output: bytes = b"", log: bytes = b"", ending: bytes = b"", late: bytes = b""
    ) -> Reply[bool]:
        return self._transitions.call("report", report, [output, log, ending, late], bool)

    def recall(self, queue: TaskQueue, route: str, own_route: str) -> Iterator[Reply[int]]:
        """Make a queue's lanes ready on a Celery route, in batches. `own_route` is that of the engine's work."""
        request, skip, has_more = {"queue": queue_name(queue), "route": route, "own_route": own_route}, 0, True
        while has_more:
            yield (reply := self._transitions.call("recall", request | {"skip": skip}, (), int))
            skip, has_more = reply.result or 0, reply.has_more

    def mark_served(self) -> None:
        self._command("SET", f"{self._prefix}served", 1, "EX", _SERVED_SECONDS)
        oldest = self._connection.now() - retention.own()
        self._command("ZREMRANGEBYSCORE", f"{self._prefix}polled-tasks", "-inf", oldest)

    def queues(self) -> list[TaskQueue]:
        """Those that are not empty."""
        return sorted(queue_named(name.decode()) for name in self._command("SMEMBERS", f"{self._prefix}offer-queues"))

    def size(self, queue: TaskQueue) -> int:
        return int(self._command("ZCARD", self._key(queue)))

    def first(self, queue: TaskQueue) -> Lane | None:
        refs = self._command("ZRANGE", self._key(queue), 0, 0)
        return self._transitions.inspect(*split_ref(refs[0])) if refs else None

    def _key(self, queue: TaskQueue) -> str:
        return f"{self._prefix}offers:{queue_name(queue)}"

    def polled_lanes(self, run: str) -> set[LaneId]:
        """Those of a run that pollers have. There are no more of them than pollers have slots."""
        start = f"{run}{SEPARATOR}"
        found = self._command("ZRANGEBYLEX", f"{self._prefix}polled", f"[{start}", f"({start}~")
        return {split_ref(member)[1] for member in found}

    def polled_by_queue(self) -> Counter[TaskQueue]:
        found = self._command("ZRANGE", f"{self._prefix}polled", 0, -1)
        return Counter(queue_named(member.decode().partition("\n")[2]) for member in found)

    def has_poller(self, queue: TaskQueue) -> bool:
        """Whether one has polled lately, or is too busy to."""
        lately = self._connection.now() - ACTIVE_MS
        has_polled = any(poll.queue == queue and poll.time > lately for poll in self.poll_data(queue.task))
        return has_polled or queue in self.polled_by_queue()

    def poll_data(self, task: str | None = None) -> list[PollData]:
        """The last poll in each domain, of one task or of all."""
        if task is None:
            tasks = [name.decode() for name in self._command("ZRANGE", f"{self._prefix}polled-tasks", 0, -1)]
            asked = (("HGETALL", f"{self._prefix}pollers:{name}") for name in tasks)
            stored = list(pipeline.answers(self._connection, asked))
        else:
            flat = self._command("HGETALL", f"{self._prefix}pollers:{task}")
            tasks, stored = [task], [dict(zip(flat[::2], flat[1::2], strict=True))]
        polls = (
            (TaskQueue(name, domain.decode()), msgspec.json.decode(last, type=_LastPoll))
            for name, domains in zip(tasks, stored, strict=True)
            for domain, last in domains.items()
        )
        return sorted(PollData(queue, last.worker, last.time) for queue, last in polls)
