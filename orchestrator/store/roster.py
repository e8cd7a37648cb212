"""The workers of the fleet, and the work that waits for them."""

from collections.abc import Mapping
from typing import NamedTuple

import msgspec
from msgspec import Struct

from orchestrator.settings import settings
from orchestrator.store.transitions import Transitions, flatten


class Profile(Struct):
    name: str
    queues: list[str]
    slots: int
    tasks: list[str]
    bindings: list[tuple[str, str]] = []  # the exchanges and routing keys of its queues
    is_stopping: bool = False  # then its death is no step's fault


class KnownTask(Struct):
    route: str
    seen: int


class Backlog(NamedTuple):
    route: str
    steps: int
    # The step that has waited longest.
    run: str
    label: str
    since: int


class Roster:
    def __init__(self, transitions: Transitions) -> None:
        self._transitions = transitions
        self._command = transitions.connection.command
        self._prefix = transitions.connection.prefix

    def heartbeat(self, worker: str, lease: int, profile: Profile | None = None) -> bool:
        """Returns whether the store lacks this worker's profile."""
        payloads = [msgspec.json.encode(profile)] if profile else []
        return self._transitions.call("heartbeat", {"worker": worker, "lease": lease}, payloads).more

    def leave(self, worker: str) -> None:
        """Let the next patrol clear this worker away, with any claim that it still has."""
        self._command("ZADD", f"{self._prefix}workers", "XX", 0, worker)

    def live(self) -> list[Profile]:
        since = self._transitions.connection.now() - settings().lease_seconds * 1000
        workers = self._command("ZRANGEBYSCORE", f"{self._prefix}workers", since, "+inf")
        profiles = self._command("HMGET", f"{self._prefix}profiles", *workers) if workers else []
        return [msgspec.json.decode(profile, type=Profile) for profile in profiles if profile]

    def claims(self, worker: str) -> dict[str, str]:
        """What each of a worker's holders runs, as `<run>~<lane>`."""
        found = self._command("HGETALL", f"{self._prefix}claims:{worker}")
        return {holder.decode(): claim.decode().partition("\n")[0] for holder, claim in _pairs(found)}

    def suspects(self, worker: str) -> list[str]:
        """The holders for whom a worker is kept emptier, whether or not they have their lanes yet."""
        return [holder.decode() for holder in self._command("ZRANGE", f"{self._prefix}suspects:{worker}", 0, -1)]

    def advertise(self, routes: Mapping[str, str]) -> None:
        """Say where this worker's tasks are routed, for senders that do not have their code."""
        now = self._transitions.connection.now()
        known = {name: msgspec.json.encode(KnownTask(route, now)) for name, route in routes.items()}
        if known:
            self._command("HSET", f"{self._prefix}known-tasks", *flatten(known))

    def known_task(self, name: str) -> KnownTask | None:
        found = self._command("HGET", f"{self._prefix}known-tasks", name)
        return msgspec.json.decode(found, type=KnownTask) if found else None

    def routes(self) -> list[str]:
        return [route.decode() for route in self._command("HKEYS", f"{self._prefix}routes")]

    def backlogs(self) -> list[Backlog]:
        found = []
        for route in self.routes():
            key = f"{self._prefix}ready:{route}"
            oldest = self._command("ZRANGE", key, 0, 0)
            if oldest and (lane := self._transitions.inspect(*oldest[0].decode().split("~"))):
                found.append(Backlog(route, self._command("ZCARD", key), lane.run, lane.label, lane.since))
        return found


def _pairs(flat: list[bytes]) -> list[tuple[bytes, bytes]]:
    return list(zip(flat[::2], flat[1::2], strict=True))
