"""What an ended run is to become. It is made in memory and stored beside the run in parts, and one call then puts it
in the run's place. So however large the run is, no call is long, and nobody sees it half changed."""

from collections.abc import Iterable, Iterator
from itertools import chain
from secrets import token_hex
from typing import Any, Literal, TypeVar

import msgspec

from orchestrator.store import pipeline
from orchestrator.store.format import brief, fields, ids, pack
from orchestrator.store.format.fields import Field
from orchestrator.store.format.ids import MAIN_LANE, LaneId
from orchestrator.store.format.states import Lane, StoredFork
from orchestrator.store.reader import RunReader
from orchestrator.store.requests import Reply
from orchestrator.store.transitions import Transitions, chunks
from orchestrator.values import NOTHING, Json, serialize_struct

T = TypeVar("T")
Outcome = Literal["done", "overtaken", "stale"]  # somebody else has changed the run; or it must be drafted again

_AT_ONCE = 500
_LIFETIME_MS = 600_000
_COUNTERS = dict.fromkeys(("next", "active", "held_up", "done", "failed"), 0)  # which Lua expects even at 0


class Draft(RunReader):
    """It reads as the run would. It begins empty, and every lane in it has ended."""

    def __init__(self, store: Transitions, root: str) -> None:
        super().__init__(store, root)
        self.fields: dict[str, bytes] = {}

    def copy_run(self) -> None:
        """Take all that the run has."""
        connection, orphans = self.store.connection, fields.ORPHANED_CLAIM
        while True:
            self.store.unpack(self.root)
            # In this order, since a claim leaves its outcome as it ends. reset.lua checks that they are still there.
            running = dict(pipeline.scan_hash(connection, self._key, orphans.name("*")))
            stored = dict(pipeline.scan_hash(connection, self._key)) | running
            if not self._command("HEXISTS", self._key, pack.FIELD):
                break
        self.fields = brief.spread({name.decode(): value for name, value in stored.items()})

    def encoded(self, field: Field[T], id: str = "") -> bytes | None:
        return self.fields.get(field.prefix + id)

    def read(self, names: list[str]) -> list[bytes | None]:
        return list(map(self.fields.get, names))

    def settled(self, field: Field[Json], id: str, version: int, default: Json = NOTHING) -> Json:
        """A draft may never become its run, so nothing of it is cached."""
        return self.require(field, id) if self.encoded(field, id) else default

    def ids(self, field: Field[T], start: str = "") -> list[str]:
        """Those under which it has a field, of those that start in some way."""
        wanted = field.prefix + start
        return [name.removeprefix(field.prefix) for name in self.fields if name.startswith(wanted)]

    def put(self, field: Field[T], id: str, value: T) -> None:
        self.fields[field.prefix + id] = field.encode(value)

    def put_fork(self, fork: StoredFork) -> None:
        self.fields[fields.FORK.name(fork.position)] = serialize_struct(_COUNTERS | msgspec.to_builtins(fork))

    def drop(self, field: Field[Any], *ids: str) -> None:
        for id in ids:
            self.fields.pop(field.prefix + id, None)

    def replace_run(self, main: Lane, names: list[str], route: str, label: str, *, is_new: bool) -> Reply[Outcome]:
        """Become the run, if its `main` lane is still as it ended. One that `is_new` is listed as starting now."""
        id, stopped = token_hex(8), list(self._stopped())
        orphans = [fields.ORPHANED_CLAIM.name(lane) for lane in self.ids(fields.ORPHANED_CLAIM)]
        request = {"run": self.root, "id": id, "turn": main.turn, "ended": main.ended, "is_new": is_new, "names": names}
        request |= {"fields": len(self.fields), "stopped": len(stopped), "route": route, "label": label}
        try:
            self._store(id, self.fields.items(), are_stopped=False)
            self._store(id, (("0", member) for member in stopped), are_stopped=True)
            return self.store.call("reset", request, [one for x in orphans for one in (x, self.fields[x])], Outcome)
        finally:
            self._command("UNLINK", f"{self._prefix}draft:{id}", f"{self._prefix}draft:{id}:stopped")

    def _store(self, id: str, pairs: Iterable[tuple[str, bytes | str]], *, are_stopped: bool) -> None:
        request = {"id": id, "are_stopped": are_stopped, "lifetime": _LIFETIME_MS}
        for chunk in chunks(pairs, _AT_ONCE):
            self.store.call("draft", request, list(chain.from_iterable(chunk)))

    def _stopped(self) -> Iterator[str]:
        for lane in map(LaneId, self.ids(fields.LANE)):
            if lane != MAIN_LANE and self.require(fields.LANE, lane).state != "done":
                yield f"{ids.fork_of(lane)}!{ids.index_of(lane):09}"
