"""The workers of the fleet, and the work that waits for them."""

from collections.abc import Mapping

import msgspec
from msgspec import Struct

from orchestrator.settings import settings
from orchestrator.store import pipeline
from orchestrator.store.backlogs import Backlog, backlog_of
from orchestrator.store.format.ids import ClaimId, LaneId, Millis, split_ref
from orchestrator.store.transitions import Transitions, flatten


class Profile(Struct):
    name: str
    queues: list[str]
    slots: int
    tasks: list[str]
    bindings: list[tuple[str, str]] = []  # the exchanges and routing keys of its queues
    is_stopping: bool = False  # then its death is no step's fault
    is_cut_off: bool = False  # from its broker
    is_starved: bool = False  # it has had a free slot for a while, and begun nothing
    reserve: int = 0  # how many messages it prefetches when all its slots are busy


class KnownTask(Struct):
    route: str
    seen: Millis


class WorkerRegistry:
    def __init__(self, transitions: Transitions) -> None:
        self._transitions = transitions
        self._command = transitions.connection.command
        self._prefix = transitions.connection.prefix

    def heartbeat(self, worker: str, lease: int, profile: Profile | None = None) -> bool:
        """Returns whether the store has this worker's profile."""
        payloads = [msgspec.json.encode(profile)] if profile else []
        return bool(self._transitions.call("heartbeat", {"worker": worker, "lease": lease}, payloads, bool).result)

    def leave(self, worker: str) -> None:
        """Let the next recovery clear this worker away, with any claim that it still has."""
        self._command("ZADD", f"{self._prefix}workers", "XX", 0, worker)

    def live(self) -> list[Profile]:
        since = self._transitions.connection.now() - settings().lease_seconds * 1000
        workers = self._command("ZRANGEBYSCORE", f"{self._prefix}workers", since, "+inf")
        profiles = self._command("HMGET", f"{self._prefix}profiles", *workers) if workers else []
        return [msgspec.json.decode(profile, type=Profile) for profile in profiles if profile]

    def claims(self, worker: str) -> dict[ClaimId, tuple[str, LaneId]]:
        """The run and lane that each of a worker's claims was last given."""
        found = self._command("HGETALL", f"{self._prefix}claims:{worker}")
        return {ClaimId.parse(id.decode()): split_ref(ref) for id, ref in zip(found[::2], found[1::2], strict=True)}

    def claimed_lanes(self) -> dict[str, set[LaneId]]:
        """By run, the lanes that all the fleet's claims were last given. There are no more of them than slots."""
        workers = self._command("ZRANGE", f"{self._prefix}workers", 0, -1)
        asked = (("HVALS", f"{self._prefix}claims:{worker.decode()}") for worker in workers)
        found: dict[str, set[LaneId]] = {}
        for refs in pipeline.answers(self._transitions.connection, asked):
            for run, lane in map(split_ref, refs):
                found.setdefault(run, set()).add(lane)
        return found

    def advertise(self, routes: Mapping[str, str]) -> None:
        """Say where this worker's tasks are routed, for senders that do not have their code."""
        now = self._transitions.connection.now()
        known = {name: msgspec.json.encode(KnownTask(route, now)) for name, route in routes.items()}
        if known:
            self._command("HSET", f"{self._prefix}known-tasks", *flatten(known))

    def known_task(self, name: str) -> KnownTask | None:
        found = self._command("HGET", f"{self._prefix}known-tasks", name)
        return msgspec.json.decode(found, type=KnownTask) if found else None

    def may_be_polled(self, name: str) -> bool:
        """Whether the API is in use, or this task has had pollers, which outlasts any absence of the server."""
        return bool(self._command("EXISTS", f"{self._prefix}served", f"{self._prefix}pollers:{name}"))

    def routes(self) -> list[str]:
        return [route.decode() for route in self._command("HKEYS", f"{self._prefix}routes")]

    def backlogs(self) -> list[Backlog]:
        return list(filter(None, (backlog_of(self._transitions, route) for route in self.routes())))

    def activity(self, worker: str, route: str) -> tuple[bool, int, Millis]:
        """As of one moment: whether any lane is queued, how many claims a worker has, and the next timer."""
        asked = self._transitions.connection.client.pipeline()
        asked.hlen(f"{self._prefix}claims:{worker}")
        asked.exists(
            *(f"{self._prefix}{part}:{one}" for one in {route, *self.routes()} for part in ("ready", "backlog"))
        )
        for timers in ("timers", "gate-timers"):
            asked.zrange(self._prefix + timers, 0, 0, withscores=True)
        running, queued, *firsts = asked.execute()
        return bool(queued), running, Millis(int(min((first[0][1] for first in firsts if first), default=0)))
