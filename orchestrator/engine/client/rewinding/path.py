"""The steps that lead from the root run to one of its steps, and what lies before and after them."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from orchestrator.errors import Refused
from orchestrator.store.draft import Draft
from orchestrator.store.format import fields, ids
from orchestrator.store.format.ids import MAIN_LANE, ROOT, EntryKey, LaneId, Position
from orchestrator.store.format.records import Entry


class Recorded(NamedTuple):
    """An attempt of a step, and where its lane has it."""

    lane: LaneId
    number: int
    entry: Entry

    @property
    def key(self) -> EntryKey:
        return ids.entry_key(self.lane, self.number)

    @property
    def place(self) -> str:
        return ids.place_of(self.entry.position)


def in_lane(draft: Draft, lane: LaneId) -> list[Recorded]:
    numbers = range(draft.require(fields.LANE, lane).count)
    return [Recorded(lane, number, draft.require(fields.ENTRY, ids.entry_key(lane, number))) for number in numbers]


@dataclass
class Path:
    """`steps` are forks and steps with child runs, outermost first. Then comes `target`, or else that child's start."""

    steps: list[Recorded]
    target: Recorded | None
    kept: list[Recorded] = field(default_factory=list)  # branch by branch
    erased: list[Recorded] = field(default_factory=list)

    @property
    def runs(self) -> list[Position]:
        return [ROOT, *(step.entry.position for step in self.steps if step.entry.has_child)]

    @property
    def counts(self) -> dict[LaneId, int]:
        """How many entries each lane on the way keeps."""
        ends = {MAIN_LANE: 0} | {step.lane: step.number + 1 for step in self.steps}
        return ends | {self.target.lane: self.target.number} if self.target else ends


def to_step(draft: Draft, entry: Entry) -> Path:
    """To before its first attempt. A fork and its join are one step."""
    lane, place = ids.lane_of(entry.position), ids.place_of(entry.position)
    if not draft.encoded(fields.LANE, lane):
        raise Refused(f"the step {entry.name!r} never began, so a retry runs it; a rerun needs a step that did")
    unrecorded = Recorded(lane, 0, entry)
    attempts = (one for one in in_lane(draft, lane) if one.place == place and one.entry.run == entry.run)
    target = next(attempts, unrecorded)
    return _divided(draft, Path(_around(draft, lane, entry.run), target))


def to_child(draft: Draft, run: Position) -> Path:
    return _divided(draft, Path(_around(draft, draft.require(fields.HEADER, run).lane, run), None))


def _around(draft: Draft, lane: LaneId, run: Position) -> list[Recorded]:
    if lane == MAIN_LANE and run == ROOT:
        return []
    position = run if draft.require(fields.HEADER, run).lane == lane else ids.fork_of(lane)
    outer = in_lane(draft, ids.lane_of(position))
    step = next(one for one in outer if one.entry.position == position and (one.entry.has_fork or one.entry.has_child))
    return [*_around(draft, step.lane, step.entry.run), step]


def _divided(draft: Draft, path: Path) -> Path:
    counts = path.counts

    def walk(lane: LaneId, is_erased: bool) -> None:
        for one in in_lane(draft, lane):
            is_erased = is_erased or one.number == counts.get(lane)
            (path.erased if is_erased else path.kept).append(one)
            for branch in _branches(draft, one.entry):
                walk(branch, is_erased)

    walk(MAIN_LANE, False)
    if name := next(_out_of_turn(path), None):
        raise Refused(
            f"the permissive step {name!r} was retried after the steps that follow it, so the run has no one point to "
            "go back to; rerun from that step, or from an earlier one"
        )
    return path


def _branches(draft: Draft, entry: Entry) -> Iterator[LaneId]:
    fork = draft.get(fields.FORK, entry.position) if entry.has_fork else None
    return (ids.branch(entry.position, index) for index in range(fork.next if fork else 0))


def _out_of_turn(path: Path) -> Iterator[str]:
    """The steps that have a part on each side of a later step."""
    own = {step.place for step in path.steps}
    later = {one.place for one in path.erased} | {ids.place_of(one.entry.run) for one in path.erased}
    yield from (one.entry.name for one in path.kept if one.place in later and one.place not in own)
    for step in path.steps:
        places = [one.place for one in path.kept if (one.lane, one.entry.run) == (step.lane, step.entry.run)]
        if len(set(places[places.index(step.place) :])) > 1:
            yield step.entry.name
