"""Where a run, its parents and its children keep their values, found without reading any."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

import msgspec

from orchestrator.engine.records.stored import WIDEST
from orchestrator.plan import StepStatus
from orchestrator.store.format import fields, ids
from orchestrator.store.format.fields import Field
from orchestrator.store.format.ids import ROOT, LaneId
from orchestrator.store.format.records import Entry, Header
from orchestrator.store.format.states import StoredFork
from orchestrator.store.reader import RunReader

T = TypeVar("T")


class Slot(NamedTuple):
    """A field. What it holds stays the same for as long as `version` does, unless that is None."""

    field: Field[Any]
    id: str
    version: int | None


class Survey:
    """Collects slots. Of the branches of wide forks it takes about `branches`, and those that failed first."""

    def __init__(self, reader: RunReader, branches: int) -> None:
        self.reader, self.branches = reader, branches
        self.headers: dict[str, Header] = {}
        self.slots: list[Slot] = []
        self._lanes: set[str] = set()
        self._sampled: list[StoredFork] = []
        self.add_runs([ROOT])

    def add(self, lanes: Iterable[str]) -> None:
        """Some lanes, those that hold them, and what they have forked."""
        pending = [outer for lane in lanes for outer in _enclosing(lane)]
        while pending := [lane for lane in dict.fromkeys(pending) if lane not in self._lanes]:
            self._lanes.update(pending)
            entries = self._entries(pending)
            self.slots += (slot for key, entry in entries.items() for slot in _slots_of(key, entry))
            self.add_runs([entry.position for entry in entries.values() if entry.has_child])
            positions = [entry.position for entry in entries.values() if entry.has_fork]
            forks = self._read(fields.FORK, positions).values()
            pending = [ids.branch(fork.position, index) for fork in forks for index in self._sample(fork)]

    def complete(self, run: str) -> None:
        """Every branch of a run and of its children."""
        inside = f"{run}_" if run else ""
        while forks := [fork for fork in self._sampled if fork.position.startswith(inside)]:
            self._sampled = [fork for fork in self._sampled if not fork.position.startswith(inside)]
            self.add(ids.branch(fork.position, index) for fork in forks for index in range(fork.admitted))

    def _sample(self, fork: StoredFork) -> Iterable[int]:
        if fork.admitted <= WIDEST:
            return range(fork.admitted)
        taken = min(fork.admitted, max(1, self.branches))
        self.branches -= taken
        self._sampled.append(fork)
        return [*range(taken), *fork.failures, fork.deciding_branch or 0]

    def _entries(self, lanes: Sequence[str]) -> dict[str, Entry]:
        found = self._read(fields.LANE, lanes)
        self.slots += (Slot(fields.ITEM, id, 0) for id in lanes if id not in found or found[id].state != "done")
        keys = [ids.entry_key(LaneId(id), number) for id, lane in found.items() for number in range(lane.count)]
        return self._read(fields.ENTRY, keys)

    def add_runs(self, positions: Sequence[str]) -> None:
        """The inputs and outputs of the runs at some positions."""
        for position, header in self._read(fields.HEADER, positions).items():
            self.headers[position] = header
            self.slots.append(Slot(fields.RUN_INPUT, position, header.started))
            self.slots.append(Slot(fields.RUN_OUTPUT, position, header.ended or None))

    def _read(self, field: Field[T], names: Sequence[str]) -> dict[str, T]:
        decoded = {}
        for name, stored in zip(names, self.reader.many_encoded((field, name) for name in names), strict=True):
            if stored:
                with suppress(msgspec.DecodeError):  # whoever shows it will say so
                    decoded[name] = self.reader.decode(field, stored)
        return decoded


def _enclosing(lane: str) -> Iterable[str]:
    while lane:
        yield lane
        lane = ids.lane_of(ids.fork_of(LaneId(lane)))


def _slots_of(key: str, entry: Entry) -> Iterable[Slot]:
    yield Slot(fields.INPUT, key, entry.ended)
    yield Slot(fields.OUTPUT, key, entry.ended or None)
    if entry.view:
        yield Slot(fields.MEMO, key, entry.ended or None)
    if entry.status.is_open or entry.status in (StepStatus.CANCELED, StepStatus.TIMED_OUT):
        yield Slot(fields.LATE, key, 0)
