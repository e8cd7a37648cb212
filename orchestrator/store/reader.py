"""Typed reads of one run's hash, as a process sees it: what is stored, under what it is about to commit."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any, TypeVar

from orchestrator.store import migration
from orchestrator.store.format import fields
from orchestrator.store.format.cursor import Cursor
from orchestrator.store.format.fields import Field
from orchestrator.store.format.ids import MAIN_LANE, EntryKey, LaneId, Position, branch, fork_of, in_run
from orchestrator.store.format.records import Entry
from orchestrator.store.format.states import Lane, StoredFork
from orchestrator.store.pending import PendingCommit
from orchestrator.store.requests import Claimed
from orchestrator.store.run_hash import MissingState as MissingState
from orchestrator.store.run_hash import RunHash
from orchestrator.store.transitions import CHUNK, Transitions, chunks
from orchestrator.store.value_cache import LARGE_BYTES, Loaded, cache
from orchestrator.values import NOTHING, Json, deserialize, deserialize_all

T = TypeVar("T")

_FEW = 100
_REQUIRED = object()


class RunReader:
    def __init__(self, store: Transitions, root: str) -> None:
        self.store = store
        self.root = root
        self.pending = PendingCommit(root, MAIN_LANE)
        self._command, self._prefix = store.connection.command, store.connection.prefix
        self._key = f"{self._prefix}run:{root}"
        self._hash = RunHash(store.connection, root)
        self._known: dict[str, bytes] = {}  # read or handed over already, and not about to change
        self.claimed: Lane | None = None  # as its last claim found it
        self._awaited: StoredFork | None = None
        self._template: tuple[Position, Cursor] | None = None
        self._branch: tuple[str, Json] = ("", None)

    def take(self, claimed: Claimed) -> bytes:
        """Begin on a lane with what its claim brought. Returns its cursor, which is empty before its first commit."""
        lane, (cursor, fetched, template) = claimed.lane, claimed.payloads
        self._known = {lane.fetch or fields.ITEM.prefix + lane.id: fetched}
        if template:
            self.remember(fields.BRANCH_TEMPLATE, fork_of(lane.id), template)
        self.pending = PendingCommit(self.root, lane.id, lane.count)
        self.claimed, self._awaited = lane, claimed.fork
        return cursor

    def take_item(self, lane: LaneId, item: bytes) -> bool:
        """Go on to a branch whose claim has brought nothing but its item. Returns whether it and the last are generated
        branches of one plan."""
        last, new = self._branch[1], tuple(deserialize(item)) if item else None
        self._known, self._branch = {}, (lane if new else "", new)
        return bool(last and new and last[0] == new[0] and ":" not in new[0])

    def remember(self, field: Field[T], id: str, encoded: bytes) -> None:
        self._known[field.prefix + id] = encoded

    def encoded(self, field: Field[T], id: str = "") -> bytes | None:
        name = field.prefix + id
        return self.pending.find(name) or self._known.get(name) or self._hash.get(name)

    def require_encoded(self, field: Field[T], id: str = "") -> bytes:
        if encoded := self.encoded(field, id):
            return encoded
        raise MissingState(field.name(id))

    def many_encoded(self, wanted: Iterable[tuple[Field[Any], str]]) -> list[bytes | None]:
        return self.read([field.prefix + id for field, id in wanted])

    def read(self, names: list[str]) -> list[bytes | None]:
        """Some fields by their whole names. Every read of several comes here."""
        if len(names) > CHUNK:
            return list(chain.from_iterable(map(self.read, chunks(names))))
        return self.pending.over(names, self._hash.get_many(names)) if names else []

    def values(self, field: Field[Json], ids: Iterable[str]) -> Iterator[Json]:
        """For the outputs of a wide fork, which are decoded many at once. Each must be there."""
        for chunk in chunks(ids):
            stored = self.read([field.prefix + id for id in chunk])
            if not all(stored):
                raise MissingState(field.name(next(id for id, one in zip(chunk, stored, strict=True) if not one)))
            yield from deserialize_all(stored)

    def sizes(self, wanted: Iterable[tuple[Field[Any], str]]) -> list[int]:
        """The bytes that each holds, which is 0 for one that is not there."""
        return self._hash.sizes([field.name(id) for field, id in wanted])

    def decode(self, field: Field[T], encoded: bytes) -> T:
        return migration.decode(self.store.connection, field, encoded)

    def get(self, field: Field[T], id: str = "") -> T | None:
        encoded = self.encoded(field, id)
        return self.decode(field, encoded) if encoded else None

    def require(self, field: Field[T], id: str = "") -> T:
        return self.decode(field, self.require_encoded(field, id))

    def get_many(self, field: Field[T], ids: Iterable[str]) -> list[T | None]:
        return [self.decode(field, one) if one else None for one in self.many_encoded((field, id) for id in ids)]

    def newest(self, run: Position, names: Sequence[str]) -> dict[str, EntryKey]:
        """The entries of those of some names that have one."""
        start = fields.NEWEST.name(in_run(run, ""))
        stored = zip(names, self.read([start + name for name in names]), strict=True)
        return {name: EntryKey(key.decode()) for name, key in stored if key}

    def require_many(self, field: Field[T], ids: Sequence[str]) -> list[T]:
        found = zip(ids, self.many_encoded((field, id) for id in ids), strict=True)
        return [self.decode(field, one or self.require_encoded(field, id)) for id, one in found]

    def settled(self, field: Field[Json], id: str, version: int, default: Json = _REQUIRED) -> Json:
        """A value that is the same for as long as `version` is, and so is read once in a process. The caller must not
        change it."""
        if self.pending.find(field.prefix + id):
            return self.require(field, id)
        if found := cache.find(key := (self._key, field.prefix, id, version)):
            return found[0]

        def load() -> Loaded:
            encoded = self.encoded(field, id) if default is not _REQUIRED else self.require_encoded(field, id)
            return (self.decode(field, encoded), encoded) if encoded else (default, None)

        return cache.get(key, load)

    def outputs(self, keys: Sequence[EntryKey]) -> list[Json]:
        """Those of some entries, with NOTHING where none is stored. Among a few, a large one is read once."""
        if len(keys) > _FEW:
            return deserialize_all(self.read([fields.OUTPUT.prefix + key for key in keys]))
        unknown = [key for key in keys if not cache.find((self._key, "is large", key))] if keys[1:] else []
        stored_pairs = self.many_encoded((field, key) for key in unknown for field in (fields.ENTRY, fields.OUTPUT))
        read = dict(zip(unknown, map(self._output_read, unknown, stored_pairs[::2], stored_pairs[1::2]), strict=True))
        return [read[key] if key in read else self._output(key) for key in keys]

    def _output(self, key: EntryKey) -> Json:
        if (entry := self.entry(key)) and entry.status.is_successful and not entry.view:
            return self.settled(fields.OUTPUT, key, entry.ended, NOTHING)
        return deserialize(stored) if (stored := self.encoded(fields.OUTPUT, key)) else NOTHING

    def _output_read(self, key: EntryKey, stored_entry: bytes | None, stored: bytes | None) -> Json:
        output = deserialize(stored) if stored else NOTHING
        is_large = len(stored or b"") >= LARGE_BYTES and not self.pending.find(fields.OUTPUT.name(key))
        if is_large and stored_entry and (entry := self.decode(fields.ENTRY, stored_entry)).status.is_successful:
            cache.put((self._key, fields.OUTPUT.prefix, key, entry.ended), output, stored)
            cache.put((self._key, "is large", key), True, b"")
        return output

    def variable(self, id: str, stored: bytes) -> Json:
        """The value of a variable whose field has been read. That of a large one holds only its version."""
        if not stored.startswith(fields.LARGE_VERSION):
            return fields.VARIABLE.decode(stored)

        def load() -> Loaded:
            now, encoded = self.many_encoded([(fields.VARIABLE, id), (fields.LARGE_VARIABLE, id)])
            if now and not now.startswith(fields.LARGE_VERSION):  # another branch has just assigned it
                return fields.VARIABLE.decode(now), None
            if not (now and encoded):
                raise MissingState(fields.LARGE_VARIABLE.name(id))
            return deserialize(encoded), encoded if now == stored else None

        return cache.get((self._key, stored), load)

    def entry(self, key: EntryKey) -> Entry | None:
        return self.pending.find_entry(key) or self.get(fields.ENTRY, key)

    def fork(self, position: Position) -> StoredFork | None:
        """A fork that the lane has opened. None if the coming commit reopens it, so that its state is not known."""
        awaited, self._awaited = self._awaited, None
        if position in self.pending.request.reopens:
            return None
        return awaited if awaited and awaited.position == position else self.require(fields.FORK, position)

    def template(self, fork: Position) -> Cursor:
        """The cursor that a fork's branches start from. The caller must not change it."""
        if self._template is None or self._template[0] != fork:
            self._template = fork, self._read_template(fork)
        return self._template[1]

    def _read_template(self, fork: Position) -> Cursor:
        stored = self.require_encoded(fields.BRANCH_TEMPLATE, fork)
        if not stored.startswith(fields.LARGE_VERSION):
            return self.decode(fields.BRANCH_TEMPLATE, stored)

        def load() -> Loaded:
            now, encoded = self.many_encoded([(fields.BRANCH_TEMPLATE, fork), (fields.LARGE_TEMPLATE, fork)])
            if not encoded:
                raise MissingState(fields.LARGE_TEMPLATE.name(fork))
            return fields.LARGE_TEMPLATE.decode(encoded), encoded if now == stored else None

        template: Cursor = cache.get((self._key, stored), load)
        return template

    def branch(self, lane: LaneId) -> tuple[str, str, Json]:
        """The plan, name and item of a generated branch."""
        if self._branch[0] != lane:
            self._branch = lane, tuple(deserialize(self.require_encoded(fields.ITEM, lane)))
        found: tuple[str, str, Json] = self._branch[1]
        return found

    def stopped_branches(self, fork: Position, most: int) -> list[int]:
        """The first branches of a fork that failed or were cancelled."""
        key = f"{self._prefix}stopped:{self.root}"
        found = self._command("ZRANGEBYLEX", key, f"({fork}!", f'({fork}"', "LIMIT", 0, most)
        return [int(member.rpartition(b"!")[2]) for member in found]

    def stopped_lanes(self, at_once: int) -> Iterator[list[LaneId]]:
        """Every branch that failed or was cancelled, fork by fork."""
        key, after = f"{self._prefix}stopped:{self.root}", b"-"
        while page := self._command("ZRANGEBYLEX", key, after, "+", "LIMIT", 0, at_once):
            after, members = b"(" + page[-1], (member.decode().partition("!") for member in page)
            yield [branch(Position(fork), int(index)) for fork, _, index in members]

    def live_lanes(self, start: str, most: int) -> tuple[list[LaneId], int]:
        """The first lanes that have not ended, of those whose ids start in some way, and how many there are."""
        within = f"{self._prefix}live:{self.root}", f"[{start}", f"({start}~"
        found = [LaneId(id.decode()) for id in self._command("ZRANGEBYLEX", *within, "LIMIT", 0, most)]
        return found, len(found) if len(found) < most else self._command("ZLEXCOUNT", *within)
