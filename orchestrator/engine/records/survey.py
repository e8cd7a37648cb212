"""Where a run, its parents and its children keep their values, found without reading any."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple, TypeVar

import msgspec

from orchestrator.engine.ledger import Ledger
from orchestrator.engine.records.stored import WIDEST, admitted
from orchestrator.plan import StepStatus
from orchestrator.store import fields, records
from orchestrator.store.records import Entry, Header
from orchestrator.store.shapes import ForkState

T = TypeVar("T")


class Slot(NamedTuple):
    """A field. What it holds stays the same for as long as `version` does, unless that is None."""

    field: str
    version: int | None


class Survey:
    """Collects slots. Of the branches of wide forks it takes about `branches`, and those that failed first."""

    def __init__(self, ledger: Ledger, branches: int) -> None:
        self.ledger, self.branches = ledger, branches
        self.headers: dict[str, Header] = {}
        self.slots: list[Slot] = []
        self._lanes: set[str] = set()
        self._sampled: list[ForkState] = []
        self.add_runs([""])

    def add(self, lanes: Iterable[str]) -> None:
        """Some lanes, those that hold them, and what they have forked."""
        pending = [outer for lane in lanes for outer in _enclosing(lane)]
        while pending := [lane for lane in dict.fromkeys(pending) if lane not in self._lanes]:
            self._lanes.update(pending)
            entries = self._entries(pending)
            self.slots += (slot for key, entry in entries.items() for slot in _slots_of(key, entry))
            self.add_runs([entry.place for entry in entries.values() if entry.has_child])
            positions = [entry.place for entry in entries.values() if entry.has_fork]
            forks = self._read(fields.FORK, positions, records.decode_fork).values()
            pending = [f"{fork.place}.{index}" for fork in forks for index in self._sample(fork)]

    def complete(self, run: str) -> None:
        """Every branch of a run and of its children."""
        inside = f"{run}_" if run else ""
        while forks := [fork for fork in self._sampled if fork.place.startswith(inside)]:
            self._sampled = [fork for fork in self._sampled if not fork.place.startswith(inside)]
            self.add(f"{fork.place}.{index}" for fork in forks for index in range(admitted(fork)))

    def _sample(self, fork: ForkState) -> Iterable[int]:
        if admitted(fork) <= WIDEST:
            return range(admitted(fork))
        taken = min(admitted(fork), max(1, self.branches))
        self.branches -= taken
        self._sampled.append(fork)
        return [*range(taken), *fork.failures, fork.decider or 0]

    def _entries(self, lanes: Sequence[str]) -> dict[str, Entry]:
        found = self._read(fields.LANE, lanes, records.decode_lane)
        self.slots += (Slot(fields.ITEM + id, 0) for id in lanes if id not in found or found[id].state != "done")
        keys = [f"{id}#{number}" for id, lane in found.items() for number in range(lane.count)]
        return self._read(fields.ENTRY, keys, records.decode_entry)

    def add_runs(self, positions: Sequence[str]) -> None:
        """The inputs and outputs of the runs at some positions."""
        for position, header in self._read(fields.HEADER, positions, records.decode_header).items():
            self.headers[position] = header
            self.slots.append(Slot(fields.RUN_INPUT + position, header.started))
            self.slots.append(Slot(fields.RUN_OUTPUT + position, header.ended or None))

    def _read(self, kind: str, names: Sequence[str], decode: Callable[[bytes], T]) -> dict[str, T]:
        decoded = {}
        for name, stored in zip(names, self.ledger.read_many([kind + name for name in names]), strict=True):
            if stored:
                with suppress(msgspec.DecodeError):  # whoever shows it will say so
                    decoded[name] = decode(stored)
        return decoded


def _enclosing(lane: str) -> Iterable[str]:
    while lane:
        yield lane
        lane = fields.parent_of(fields.parent_of(lane))


def _slots_of(key: str, entry: Entry) -> Iterable[Slot]:
    yield Slot(fields.INPUT + key, entry.ended)
    yield Slot(fields.OUTPUT + key, entry.ended or None)
    if entry.view:
        yield Slot(fields.MEMO + key, entry.ended or None)
    if entry.status.is_open or entry.status in (StepStatus.CANCELED, StepStatus.TIMED_OUT):
        yield Slot(fields.LATE + key, 0)
