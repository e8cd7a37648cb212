"""One typed wrapper for each Lua script that reads or moves a run."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import chain, islice
from secrets import token_hex
from typing import Any, Literal, NamedTuple, TypeVar

import msgspec
import redis

from orchestrator.errors import KeyInUse, Refused
from orchestrator.store import migration
from orchestrator.store.connection import Connection
from orchestrator.store.format import fields
from orchestrator.store.format.ids import ClaimId, EntryKey, LaneId, Millis, Position, lane_of, repair_id
from orchestrator.store.format.records import Header, Late, Repair
from orchestrator.store.format.states import Event, Lane
from orchestrator.store.requests import Claimed, Commit, Findings, NewRun, Reply, Result, RunEnding
from orchestrator.store.run_hash import RunHash

T = TypeVar("T")
Writes = Mapping[str, bytes]  # by the name of a field

CHUNK = 2000  # fields in one call, which Redis handles in a few milliseconds

_encode = msgspec.json.Encoder().encode


@cache
def _decoder(result: Any) -> Any:
    return msgspec.json.Decoder(Reply[result]).decode


_decode_result = _decoder(Result)  # since a union is slow to look up


def chunks(items: Iterable[T], size: int = CHUNK) -> Iterator[list[T]]:
    remaining = iter(items)
    return iter(lambda: list(islice(remaining, size)), [])


def flatten(writes: Writes) -> list[bytes | str]:
    return list(chain.from_iterable(writes.items()))


class Repairs(NamedTuple):
    turn: int  # of the main lane, before anything that they rest on was read
    by_entry: Mapping[EntryKey, Repair]


class Transitions:
    """Each is safe to repeat, as the connection does when an answer is lost."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection

    def call(
        self, script: str, request: object, payloads: Sequence[bytes | str] = (), result: Any = None
    ) -> Reply[Any]:
        """`result` is the type of the script's result."""
        skew = self.connection.skew  # read once, or an answer from before a skipped wait would turn the clock back
        try:
            encoded, *returned = self.connection.script(script, (_encode(request), skew, *payloads))
        except redis.ResponseError as error:
            if "RUNPACKED" not in str(error):
                raise
            self.unpack(msgspec.to_builtins(request)["run"])
            return self.call(script, request, payloads, result)
        reply: Reply[Any] = (_decode_result if result is Result else _decoder(result))(encoded)
        if type(reply.result) is Claimed:
            reply.result.payloads = returned
        elif returned:
            reply.payloads = returned
        self.connection.set_clock(reply.now - skew)
        return reply

    def unpack(self, run: str) -> None:
        """Have a run's hash be a plain one for the next ten minutes."""
        RunHash(self.connection, run).unpack()

    def create(self, new: NewRun, writes: Writes) -> Reply[str]:
        """Record a run. If its id is taken, the result is the fingerprint of the run that has it."""
        reply = self.call("create", new, flatten(writes), str | list[str])
        if isinstance(reply.result, list):
            raise KeyInUse(reply.result[0])
        if reply.result == "" and (packed := RunHash(self.connection, new.run).get("fingerprint")):
            reply.result = packed.decode()
        if reply.result == "":
            raise Refused(f"the run {new.run!r} was deleted, and its id stays used until it would have expired")
        return reply

    def delete(self, run: str) -> Literal["ended", "live", "deleted", "nothing"]:
        """Erase a run if it has ended, and return what was there."""
        request = {"run": run, "id": token_hex(8)}
        while (reply := self.call("delete", request, (), str)).result is None:
            pass
        found: Literal["ended", "live", "deleted", "nothing"] = reply.result
        return found

    def was_deleted(self, run: str) -> bool:
        return bool(self.connection.command("EXISTS", f"{self.connection.prefix}deleted:{run}"))

    def claim(self, run: str, target: LaneId | Position, claim: str) -> Reply[Result]:
        request = {"run": run, "lane": lane_of(target), "target": target}
        return self.call("claim", request | {"claim": claim} if claim else request, (), Result)

    def commit(self, commit: Commit, payloads: Sequence[bytes | str]) -> Reply[Result]:
        return self.call("commit", commit, payloads, Result)

    def stage(self, commit: Commit, parts: Iterable[Sequence[bytes | str]]) -> int:
        """Store some of a commit's writes ahead of it, and return the number of parts."""
        part, request = 0, {"run": commit.run, "lane": commit.lane, "turn": commit.turn}
        for part, payloads in enumerate(parts, 1):
            self.call("stage", request | {"part": part, "writes": len(payloads) // 2}, payloads)
        return part

    def abandon(self, claim: ClaimId, *, has_died: bool = False) -> Reply[None]:
        return self.call("abandon", {"claim": str(claim), "has_died": has_died})

    def abandon_with_outcome(self, claim: ClaimId, had: Lane, key: EntryKey, late: Late) -> Reply[None]:
        request = {"claim": str(claim), "run": had.run, "lane": had.id, "turn": had.turn}
        return self.call("abandon", request, [fields.LATE.name(key), fields.LATE.encode(late)])

    def abort(self, lane: Lane, turn: int, ending: RunEnding, header: Header, result: bytes | str) -> Reply[bool]:
        request = {"run": lane.run, "lane": lane.id, "turn": turn, "ending": ending}
        return self.call("abort", request, [fields.HEADER.encode(header), result], bool)

    def interrupt(self, run: str, lane: LaneId, event: Event, expected: Writes) -> Reply[None]:
        return self.call("interrupt", {"run": run, "lane": lane, "event": event}, flatten(expected))

    def signal(self, run: str, lane: LaneId | None, field: str, output: bytes, expected: Writes) -> Reply[bool]:
        request = {"run": run, "field": field, "id": token_hex(8)} | ({"lane": lane} if lane else {})
        return self.call("signal", request, [output, *flatten(expected)], bool)

    def retry(self, run: str, route: str, label: str, force: bool, repairs: Repairs | None = None) -> Reply[bool | str]:
        id, written = token_hex(8), list[str]()
        request = {"run": run, "route": route, "label": label, "force": force, "id": id}
        if repairs:
            request["turn"] = repairs.turn
            for chunk in chunks(repairs.by_entry.items()):
                writes = {fields.REPAIR.name(repair_id(id, key)): fields.REPAIR.encode(one) for key, one in chunk}
                self.call("repair", {"run": run, "writes": len(writes)}, flatten(writes))
                written += writes
        while (reply := self.call("retry", request, (), bool | str)).has_more:
            pass
        for names in chunks(written if reply.result is not True else ()):
            self.connection.command("HDEL", f"{self.connection.prefix}run:{run}", *names)
        return reply

    def skip(self, run: str, number: int, writes: Writes, absent: Sequence[str]) -> bool:
        """Add a run's next skip, unless another has come first or one of some fields is there."""
        request = {"run": run, "number": number, "writes": len(writes), "id": token_hex(8)}
        return bool(self.call("skip", request, [*flatten(writes), *absent], bool).result)

    def switch(self, run: str, status: Literal["PAUSED", "RUNNING"]) -> Reply[bool]:
        """Pause a run, or resume it."""
        return self.call("pause", {"run": run, "status": status, "id": token_hex(8)}, (), bool)

    def finish_cancelling(self, run: str) -> None:
        while self.call("cancel_batch", {"run": run}).has_more:
            pass

    def requeue(self, limiter: str, before: Millis) -> Reply[None]:
        return self.call("requeue", {"limiter": limiter, "before": before})

    def reserve(self, had: Lane, owner: str, ids: Sequence[str]) -> list[str]:
        """Take some names for an owner, and return those that another took first."""
        request, field = {"run": had.run, "lane": had.id, "turn": had.turn, "owner": owner}, fields.RESERVED
        replies = (self.call("reserve", request, chunk, list[str]) for chunk in chunks(map(field.name, ids)))
        return [name.removeprefix(field.prefix) for reply in replies for name in reply.result or ()]

    def inspect(self, run: str, lane: LaneId) -> Lane | None:
        found: Lane | None = self.call("inspect", {"run": run, "lane": lane}, (), Lane).result
        if found is None and (packed := RunHash(self.connection, run).get(fields.LANE.name(lane))):
            found = migration.decode(self.connection, fields.LANE, packed)
            found.run, found.id = run, lane
        return found

    def tick(self) -> Reply[list[tuple[str, str]]]:
        return self.call("tick", {}, (), list[tuple[str, str]])

    def await_alarm(self, seconds: int) -> None:
        """Return early if a timer is set that is due soon."""
        self.connection.ask("BZPOPMIN", f"{self.connection.prefix}alarm", seconds)

    def recover(self, worker: str, lease: int) -> Reply[Findings]:
        return self.call("recover", {"worker": worker, "lease": lease}, (), Findings)

    def resize(self, windows: Mapping[str, int], patience: int = 0) -> Reply[list[str]]:
        """Without `patience`, this only gives a window to routes that have none."""
        return self.call("resize", {"windows": windows} | ({"patience": patience} if patience else {}), (), list[str])

    def resend(self, route: str, sent: Millis, patience: int) -> Reply[None]:
        return self.call("resend", {"route": route, "sent": sent, "patience": patience})
