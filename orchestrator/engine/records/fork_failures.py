"""How the branches of a fork have failed, grouped by error. Of each outcome the first 2,000 are read."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from orchestrator.engine.records import similar
from orchestrator.masking import Masker
from orchestrator.record import FailureGroup, Outcome, StepStatus
from orchestrator.store.format import fields, ids
from orchestrator.store.format.ids import LaneId, Position
from orchestrator.store.format.states import StoredFork
from orchestrator.store.reader import RunReader

_BRANCHES_READ = 2000
_STEPS_SEARCHED = 20  # of a branch, for the failure that it tolerated


class _Error(NamedTuple):
    message: str
    step: str


def groups(
    reader: RunReader, position: Position, outcome: Outcome, masker_of: Callable[[Iterable[LaneId]], Masker]
) -> list[FailureGroup]:
    """The branches with an outcome by their masked root error, commonest first."""
    fork = reader.get(fields.FORK, position)
    errors = _READERS[outcome](reader, fork) if fork else {}
    if not errors:
        return []
    examples = {error.message: ids.branch(position, index) for index, error in errors.items()}
    masker = masker_of(examples.values())
    shown = {message: masker.text(message) for message in examples}
    found = [
        FailureGroup(message, branches, [errors[index].step for index in branches], outcome)
        for message, branches in similar.grouped({index: shown[error.message] for index, error in errors.items()})
    ]
    return sorted(found, key=lambda group: -len(group.branches))


def _failed(reader: RunReader, fork: StoredFork) -> dict[int, _Error]:
    indexes = sorted({*fork.failures, *reader.stopped_branches(fork.position, _BRANCHES_READ)}) if fork.failed else []
    lanes = zip(indexes, reader.get_many(fields.LANE, _lanes(fork, indexes)), strict=True)
    return _last_errors(reader, fork, [index for index, lane in lanes if lane and lane.state in ("failed", "deferred")])


def _retried(reader: RunReader, fork: StoredFork) -> dict[int, _Error]:
    return _last_errors(reader, fork, _noted(reader, fork, Outcome.RETRIED, fork.retried))


def _tolerated(reader: RunReader, fork: StoredFork) -> dict[int, _Error]:
    indexes = _noted(reader, fork, Outcome.TOLERATED, fork.tolerated)
    names = _lanes(fork, indexes)
    keys = [
        (index, ids.entry_key(name, number))
        for index, name, lane in zip(indexes, names, reader.require_many(fields.LANE, names), strict=True)
        for number in range(lane.count)[-_STEPS_SEARCHED:]
    ]
    errors = dict.fromkeys(indexes, _Error("an optional step did not succeed", ""))
    for (index, _), entry in zip(keys, reader.get_many(fields.ENTRY, (key for _, key in keys)), strict=True):
        if entry and entry.reason and entry.status in (StepStatus.COMPLETED_WITH_ERRORS, StepStatus.CANCELED):
            errors[index] = _Error(entry.reason, entry.name)
    return errors


_READERS = {Outcome.FAILED: _failed, Outcome.TOLERATED: _tolerated, Outcome.RETRIED: _retried}


def _lanes(fork: StoredFork, indexes: Sequence[int]) -> list[LaneId]:
    return [ids.branch(fork.position, index) for index in indexes]


def _noted(reader: RunReader, fork: StoredFork, outcome: Outcome, count: int) -> list[int]:
    names = [f"{fork.position}:{outcome}{number + 1}" for number in range(min(count, _BRANCHES_READ))]
    return sorted(reader.require_many(fields.NOTED_BRANCH, names))


def _last_errors(reader: RunReader, fork: StoredFork, indexes: Sequence[int]) -> dict[int, _Error]:
    failures = zip(indexes, reader.get_many(fields.FAILURE, _lanes(fork, indexes)), strict=True)
    return {index: _Error(failure.message, " > ".join(failure.trail)) for index, failure in failures if failure}
