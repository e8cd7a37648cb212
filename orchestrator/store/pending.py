"""What a lane has done since its last commit."""

from collections.abc import Iterable
from itertools import chain
from secrets import token_hex
from typing import TypeVar

from orchestrator.store.format import fields
from orchestrator.store.format.cursor import Cursor
from orchestrator.store.format.fields import Field
from orchestrator.store.format.ids import EntryKey, LaneId, Position, entry_key, in_run
from orchestrator.store.format.records import Entry
from orchestrator.store.format.states import StoredFork
from orchestrator.store.requests import Commit, NewRun, Reply, Result, StillRunning, Unstaged
from orchestrator.store.staging import Staged
from orchestrator.store.transitions import CHUNK, Transitions, Writes, flatten
from orchestrator.store.value_cache import LARGE_BYTES
from orchestrator.values import Json, serialize

T = TypeVar("T")

_LARGE_VARIABLE_BYTES = 4096


class PendingCommit:
    def __init__(self, run: str, lane: LaneId, entry_count: int = 0) -> None:
        self.entry_count = entry_count  # of the lane, those here included
        self._begin(run, lane)

    def _begin(self, run: str, lane: LaneId) -> None:
        self.request = Commit(run=run, lane=lane)
        self._writes: dict[str, bytes] = {}
        self._entries: dict[EntryKey, Entry] = {}  # encoded at the commit, since a step may open and close before it
        self._staged: Staged | None = None
        self._payloads: list[bytes | str] = []

    @property
    def size(self) -> int:
        return len(self._writes)

    def find(self, name: str) -> bytes | None:
        return self._writes.get(name) or (self._staged.find(name) if self._staged else None)

    def over(self, names: list[str], stored: list[bytes | None]) -> list[bytes | None]:
        """What some fields will hold, given what they do."""
        if not self._staged and self._writes.keys().isdisjoint(names):
            return stored
        return [self.find(name) or one for name, one in zip(names, stored, strict=True)]

    def find_entry(self, key: EntryKey) -> Entry | None:
        return self._entries.get(key)

    def put(self, field: Field[T], id: str, value: T) -> None:
        self._writes[field.prefix + id] = field.encode(value)

    def put_encoded(self, field: Field[T], id: str, encoded: bytes) -> None:
        self._writes[field.prefix + id] = encoded

    def put_template(self, fork: Position, template: Cursor) -> None:
        encoded = fields.BRANCH_TEMPLATE.encode(template)
        if len(encoded) >= LARGE_BYTES:  # or it would come with the claim of every branch
            self.put_encoded(fields.LARGE_TEMPLATE, fork, encoded)
            encoded = fields.LARGE_VERSION + token_hex(8).encode()
        self.put_encoded(fields.BRANCH_TEMPLATE, fork, encoded)

    def put_all(self, writes: Writes) -> None:
        self._writes |= writes

    def put_items(self, position: Position, items: Iterable[Json]) -> None:
        """The items of a fork or a loop, of which there may be too many for one call."""
        self._staged = self._staged or Staged()
        self._staged.put_items(position, items)

    def put_source(self, digest: str, encoded: bytes) -> None:
        self._staged = self._staged or Staged()
        self._staged.put_source(digest, encoded)

    def add_entry(self, entry: Entry) -> EntryKey:
        key = entry_key(self.request.lane, self.entry_count)
        self._entries[key], self.entry_count = entry, self.entry_count + 1
        return key

    def put_entry(self, key: EntryKey, entry: Entry) -> None:
        self._entries[key] = entry

    def drop(self, field: Field[T], id: str) -> None:
        self.request.drops.append(field.prefix + id)

    def has_dropped(self, field: Field[T], id: str) -> bool:
        return field.prefix + id in self.request.drops

    def assign(self, run: Position, name: str, value: Json) -> None:
        field, encoded = fields.VARIABLE.name(in_run(run, name)), fields.VARIABLE.encode(value)
        if field not in self._writes:
            self.request.variables.append((fields.VARIABLE_NAMES.name(run), field, serialize(name).decode()))
        if len(encoded) >= _LARGE_VARIABLE_BYTES:  # so that a process which has it need only read its version
            self._writes[fields.LARGE_VARIABLE.name(in_run(run, name))] = encoded
            encoded = fields.LARGE_VERSION + token_hex(8).encode()
        self._writes[field] = encoded

    def assigned(self, run: Position) -> list[str]:
        names = (name for listing, _, name in self.request.variables if listing == fields.VARIABLE_NAMES.name(run))
        return fields.VARIABLE_NAMES.decode("\n".join(names).encode())

    def count(self, run: Position, name: str, number: int) -> None:
        counts = self.request.progress.setdefault(run, {})
        counts[name] = counts.get(name, 0) + number

    def open_fork(self, fork: StoredFork) -> None:
        self.request.opens = fork

    def reopen_forks(self, positions: Iterable[Position]) -> None:
        self.request.reopens += positions

    def cancel_forks(self, positions: Iterable[Position]) -> None:
        self.request.cancels += positions

    def tell_joins(self, forks: Iterable[Position], step: str, has_failed: bool) -> None:
        self.request.arrivals += [(fork, step, has_failed) for fork in forks]

    def list_undo(self, position: Position) -> None:
        self.request.undos.append(position)

    def start_run(self, new: NewRun, writes: Writes) -> None:
        self.request.starts.append(new)
        self._payloads += flatten(writes)

    def put_result(self, result: bytes | str) -> None:
        """Of the root run, as Celery's backend would store it. Nothing may be put after it."""
        self._payloads.append(result)

    def send(self, store: Transitions) -> Reply[Result]:
        """Commit all of this, once `request` has its move, and begin again if the caller keeps the lane."""
        request, writes, staged = self.request, self._writes, self._staged
        for key, entry in self._entries.items():
            writes[fields.ENTRY.prefix + key] = fields.ENTRY.encode(entry)
        payloads = flatten(writes)
        if staged and staged.count <= CHUNK:
            payloads += chain.from_iterable(staged.parts())
        request.count, request.writes = self.entry_count, len(payloads) // 2
        while True:
            if staged and staged.count > CHUNK:
                request.staged = store.stage(request, staged.parts())
            reply = store.commit(request, payloads + self._payloads)
            if type(reply.result) is StillRunning:
                self._begin(request.run, request.lane)
            if type(reply.result) is not Unstaged:
                return reply
