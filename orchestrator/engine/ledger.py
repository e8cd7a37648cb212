"""One run's hash as a process sees it: what is stored, under what is about to be committed."""

import threading
from collections import OrderedDict
from collections.abc import Hashable, Sequence
from typing import cast

from orchestrator.store import fields, records
from orchestrator.store.records import Entry, Header
from orchestrator.store.shapes import Commit, ForkState
from orchestrator.store.transitions import Transitions
from orchestrator.values import NOTHING, Json, deserialize

_CACHE_BYTES = 8 * 1024 * 1024
_ITEM_OVERHEAD = 200


class MissingState(Exception):
    """Something that was stored is not there, as after a failover. It must never be read as empty."""

    def __init__(self, field: str) -> None:
        super().__init__(f"Redis has lost a part of it ({field})")


class _Settled:
    """Decoded values that never change, so that many steps can read one large input at the cost of one."""

    def __init__(self) -> None:
        self._values: OrderedDict[Hashable, tuple[Json, int]] = OrderedDict()
        self._bytes = 0
        self._lock = threading.Lock()

    def get(self, key: Hashable) -> tuple[Json, int] | None:
        return self._values.get(key)

    def put(self, key: Hashable, value: Json, size: int) -> None:
        if not self._lock.acquire(blocking=False):  # never waited for, since a fork may have copied it held
            return
        try:
            if key not in self._values:
                self._values[key] = value, size + _ITEM_OVERHEAD
                self._bytes += size + _ITEM_OVERHEAD
            while self._bytes - size > _CACHE_BYTES:
                self._bytes -= self._values.popitem(last=False)[1][1]
        finally:
            self._lock.release()


_settled = _Settled()


class Ledger:
    def __init__(self, store: Transitions, root: str) -> None:
        self.store = store
        self.root = root
        self.known: dict[str, bytes | None] = {}  # read or handed over already, and not about to change
        self._item: tuple[str, tuple[str, str, Json]] = "", ("", "", None)
        self.views: dict[str, Json] = {}
        self.start_over()

    def start_over(self) -> None:
        """Begin an empty commit."""
        self.commit = Commit(run=self.root)
        self.writes: dict[str, bytes] = {}
        self.entries: dict[str, Entry] = {}  # encoded at the commit, since a step may open and close before it
        self.staged: dict[str, bytes] = {}  # unreachable until the commit, so they may be stored ahead of it
        self.payloads: list[bytes | str] = []  # follow the writes

    def read(self, field: str) -> bytes | None:
        return self._at_hand(field) or self.store.read(self.root, (field,))[0]

    def read_many(self, wanted: Sequence[str]) -> list[bytes | None]:
        stored = self.store.read(self.root, wanted)
        if not (self.writes or self.staged):
            return stored
        return [self._at_hand(field) or found for field, found in zip(wanted, stored, strict=True)]

    def _at_hand(self, field: str) -> bytes | None:
        return self.writes.get(field) or self.known.get(field) or self.staged.get(field)

    def require(self, field: str) -> bytes:
        if (found := self.read(field)) is None:
            raise MissingState(field)
        return found

    def require_many(self, wanted: Sequence[str]) -> list[bytes]:
        found = self.read_many(wanted)
        if None in found:
            raise MissingState(wanted[found.index(None)])
        return cast(list[bytes], found)

    def value(self, field: str, default: Json = NOTHING) -> Json:
        """With no default, it is required."""
        found = self.require(field) if default is NOTHING else self.read(field)
        return default if found is None else deserialize(found)

    def settled_value(self, field: str, version: int, default: Json = NOTHING) -> Json:
        """A value that is the same for as long as `version` is. The caller must not change it."""
        if field in self.writes:
            return deserialize(self.writes[field])
        key = (self.root, field, version)
        if cached := _settled.get(key):
            return cached[0]
        found = self.require(field) if default is NOTHING else self.read(field)
        if found is None:
            return default
        value = deserialize(found)
        _settled.put(key, value, len(found))
        return value

    def entry(self, key: str) -> Entry | None:
        if key in self.entries:
            return self.entries[key]
        found = self.read(fields.ENTRY + key)
        return records.decode_entry(found) if found else None

    def item(self, lane: str) -> tuple[str, str, Json]:
        """The plan, name and item of a generated branch."""
        if self._item[0] != lane:
            self._item = lane, self.value(fields.ITEM + lane)
        return self._item[1]

    def source(self, digest: str) -> bytes | None:
        return self.read(fields.SOURCE + digest)

    def header(self, run: str) -> Header | None:
        found = self.read(fields.HEADER + run)
        return records.decode_header(found) if found else None

    def fork(self, place: str) -> ForkState | None:
        found = self.read(fields.FORK + place)
        return records.decode_fork(found) if found else None
