"""One typed wrapper for each Lua script that reads or moves a run."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from secrets import token_hex
from typing import TypeVar

import msgspec
import redis

from orchestrator.errors import StoreUnavailable
from orchestrator.store.connection import Connection
from orchestrator.store.shapes import Birth, Commit, Event, Lane, Reply, RunEnding

T = TypeVar("T")
Writes = Mapping[str, bytes]

CHUNK = 2000  # fields in one call, which Redis handles in a few milliseconds

_encode = msgspec.json.Encoder().encode
_decode_reply = msgspec.json.Decoder(Reply).decode


def chunks(items: Iterable[T], size: int = CHUNK) -> Iterator[list[T]]:
    remaining = iter(items)
    return iter(lambda: list(islice(remaining, size)), [])


def flatten(writes: Writes) -> list[bytes | str]:
    return list(chain.from_iterable(writes.items()))


class Transitions:
    def __init__(self, connection: Connection) -> None:
        self.connection = connection

    def call(self, script: str, request: object, payloads: Sequence[bytes | str] = ()) -> Reply:
        encoded, *returned = self.connection.script(script, _encode(request), payloads)
        reply = _decode_reply(encoded)
        reply.payloads = returned
        self.connection.set_clock(reply.now)
        return reply

    def read(self, run: str, fields: Sequence[str]) -> list[bytes | None]:
        key = f"{self.connection.prefix}run:{run}"
        return [value for chunk in chunks(fields) for value in self.connection.command(b"HMGET", key, *chunk)]

    def sizes(self, run: str, fields: Sequence[str]) -> list[int]:
        """The bytes that each of some fields holds, which is 0 for one that is not there."""
        pipeline = self.connection.client.pipeline(transaction=False)
        for field in fields:
            pipeline.hstrlen(f"{self.connection.prefix}run:{run}", field)
        try:
            return list(pipeline.execute())
        except redis.RedisError as error:
            raise StoreUnavailable(f"cannot use Redis at {self.connection.address}: {error}") from error

    def stopped_branches(self, run: str, fork: str, skip: int, most: int) -> list[int]:
        """The branches of a fork that failed or were cancelled, in order."""
        key = f"{self.connection.prefix}stopped:{run}"
        found = self.connection.command("ZRANGEBYLEX", key, f"({fork}!", f'({fork}"', "LIMIT", skip, most)
        return [int(member.rpartition(b"!")[2]) for member in found]

    def live_lanes(self, run: str, most: int) -> list[str]:
        found = self.connection.command("ZRANGE", f"{self.connection.prefix}live:{run}", 0, most - 1)
        return [lane.decode() for lane in found]

    def create(self, birth: Birth, writes: Writes) -> Reply:
        return self.call("create", birth, flatten(writes))

    def claim(self, run: str, lane: str, at: str, holder: str | None) -> Reply:
        request = {"run": run, "lane": lane, "at": at}
        return self.call("claim", request | {"holder": holder} if holder else request)

    def commit(self, commit: Commit, payloads: Sequence[bytes | str]) -> Reply:
        return self.call("commit", commit, payloads)

    def stage(self, run: str, lane: str, turn: int, writes: Writes) -> int:
        """Returns the number of parts."""
        part = 0
        for part, chunk in enumerate(chunks(writes.items()), 1):
            request = {"run": run, "lane": lane, "turn": turn, "part": part, "writes": len(chunk)}
            self.call("stage", request, list(chain.from_iterable(chunk)))
        return part

    def abort(self, run: str, lane: str, turn: int, ending: RunEnding, header: bytes, result: bytes | str) -> Reply:
        return self.call("abort", {"run": run, "lane": lane, "turn": turn, "ending": ending}, [header, result])

    def release(self, holder: str, run: str = "", writes: Writes | None = None, *, has_died: bool = False) -> Reply:
        late = {"run": run, "writes": len(writes)} if writes else {}
        return self.call("release", {"holder": holder, "has_died": has_died, **late}, flatten(writes or {}))

    def interrupt(self, run: str, lane: str, event: Event, guard: str, seen: bytes | None) -> Reply:
        return self.call("interrupt", {"run": run, "lane": lane, "event": event}, [guard, seen or b""])

    def signal(self, run: str, lane: str | None, field: str, output: bytes, seen: Writes) -> Reply:
        request = {"run": run, "field": field, "request": token_hex(8)}
        return self.call("signal", request | {"lane": lane} if lane else request, [output, *flatten(seen)])

    def retry(self, run: str, route: str, label: str, force: bool) -> Reply:
        return self.call("retry", {"run": run, "route": route, "label": label, "force": force, "request": token_hex(8)})

    def requeue(self, gate: str, before: int) -> Reply:
        return self.call("requeue", {"gate": gate, "before": before})

    def reap(self, run: str) -> Reply:
        return self.call("reap", {"run": run})

    def reserve(self, run: str, owner: str, fields: Sequence[str]) -> list[str]:
        replies = (self.call("reserve", {"run": run, "owner": owner}, chunk) for chunk in chunks(fields))
        return [field.decode() for reply in replies for field in reply.payloads]

    def inspect(self, run: str, lane: str) -> Lane | None:
        return self.call("inspect", {"run": run, "lane": lane}).held

    def tick(self) -> Reply:
        return self.call("tick", {})

    def patrol(self, lease: int, patience: int, routes: Sequence[str]) -> Reply:
        return self.call("patrol", {"lease": lease, "patience": patience, "routes": routes})

    def resend(self, route: str, sent: int, patience: int) -> Reply:
        return self.call("resend", {"route": route, "sent": sent, "patience": patience})
