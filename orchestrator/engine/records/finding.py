"""What a search is made of: child runs, which are in no list, and runs read without their values."""

from typing import NamedTuple

import msgspec

from orchestrator.engine.records.stored import StoredRun
from orchestrator.engine.records.survey import Survey
from orchestrator.engine.runtime.engine import Engine
from orchestrator.engine.state import entries
from orchestrator.errors import NotFound
from orchestrator.masking import without_credentials
from orchestrator.record import RunStatus, RunSummary
from orchestrator.store.format import fields, ids
from orchestrator.store.format.ids import MAIN_LANE, ROOT, Position
from orchestrator.store.format.records import Header
from orchestrator.store.reader import RunReader

_BRANCHES_READ = 20_000


class Children(NamedTuple):
    runs: list[RunSummary]
    cost: int  # about three for each step that was read
    is_whole: bool


def glance(engine: Engine, run_id: str) -> RunSummary | None:
    """A run or a child run, if it can be read. It lacks its reason, which would cost far more to mask."""
    root, position = ids.split_id(run_id)
    return _glance(engine, RunReader(engine.store, root), position)


def child_runs(engine: Engine, run_id: str) -> Children:
    """As `glance`, all those at any depth under a run's root."""
    reader = RunReader(engine.store, ids.split_id(run_id)[0])
    if not (root := reader.encoded(fields.HEADER, ROOT)):
        return Children([], 0, True)
    reader.remember(fields.HEADER, ROOT, root)
    survey = Survey(reader, _BRANCHES_READ)
    survey.add([MAIN_LANE])
    found = (
        _glance(engine, reader, Position(position))  # what is above it may have stopped or paused it
        if header.status is RunStatus.RUNNING
        else _summary(reader, Position(position), header)
        for position, header in survey.headers.items()
        if position
    )
    return Children(list(filter(None, found)), len(survey.slots), survey.branches > 0)


def _glance(engine: Engine, reader: RunReader, position: Position) -> RunSummary | None:
    try:
        run = StoredRun(engine, reader, position)
    except (NotFound, msgspec.DecodeError):
        return None
    return msgspec.structs.replace(_summary(reader, position, run.header), updated=run.updated())


def _summary(reader: RunReader, position: Position, header: Header) -> RunSummary:
    summary = entries.run_summary(reader, position, header)
    summary.reason, summary.correlation_id = "", without_credentials(summary.correlation_id)
    return summary
