"""Finding one attempt of a step, by its task id or by its name."""

from collections.abc import Iterator
from contextlib import suppress

from orchestrator.engine.records.history import History
from orchestrator.engine.records.rows import Row, Rows
from orchestrator.engine.records.stored import StoredRun, open_run
from orchestrator.engine.runtime.engine import Engine
from orchestrator.engine.state import entries
from orchestrator.errors import NotFound
from orchestrator.record import LogLine, RunSummary, StepRecord
from orchestrator.store.format import fields, ids
from orchestrator.store.format.ids import MAIN_LANE, EntryKey, LaneId, Position
from orchestrator.store.format.records import Entry
from orchestrator.store.reader import RunReader
from orchestrator.store.transitions import chunks

_READ_AT_ONCE = 200


def find_attempt(engine: Engine, task_id: str) -> tuple[StoredRun, Row]:
    """The attempt with a task id, and the run or child run that it is in. Raises NotFound."""
    root, position = ids.split_id(task_id)
    for _ in range(2):  # a first step can be missed once, as its lane records it
        with suppress(NotFound):
            run = open_run(engine, root)
            key, in_run = _find(run.reader, task_id, position)
            run = StoredRun(engine, run.reader, in_run) if in_run else run
            row = Rows(run, -1).find(key)
            if entries.task_id(root, row.entry) == task_id:
                return run, row
    raise NotFound(f"there is no task {task_id!r}")


def _find(reader: RunReader, task_id: str, position: Position) -> tuple[EntryKey, Position]:
    """An entry's key and its run. The attempts that were not polled share an id, which means the newest of them."""
    parts, lane, in_run = position.split("."), MAIN_LANE, ids.ROOT
    if len(parts) % 2 or parts[0] != MAIN_LANE:
        raise NotFound
    # Such an id does not tell how often the blocks around its step were retried, so each fork is looked for.
    for depth in range(2, len(parts), 2):
        fork = Position(".".join(parts[:depth]))
        if task_id == ids.step_id(reader.root, position):
            wanted = ids.step_id(reader.root, fork)
            visits = (entry.position for _, entry in _newest_first(reader, lane))
            fork = next((one for one in visits if ids.step_id(reader.root, one) == wanted), fork)
        stored = reader.get(fields.FORK, fork)
        lane, in_run = LaneId(f"{fork}.{parts[depth]}"), stored.in_run if stored else in_run
    exact = ids.lane_of(position)
    found = [*_with_id(reader, exact, task_id), *(_with_id(reader, lane, task_id) if lane != exact else ())]
    if not found:
        return ids.entry_key(lane, 0), in_run  # it may be a first step, which only the plan knows of
    # A poller's id is its own attempt's, whatever has come after that.
    polled = [(key, entry) for key, entry in found if entry.polled]
    key, entry = polled[0] if polled else found[-1]
    return key, entry.run


def _with_id(reader: RunReader, lane: LaneId, task_id: str) -> list[tuple[EntryKey, Entry]]:
    """A lane's attempts with a task id, oldest first."""
    found: list[tuple[EntryKey, Entry]] = []
    for key, entry in _newest_first(reader, lane):
        if entries.task_id(reader.root, entry) == task_id:
            found.insert(0, (key, entry))
            if entry.polled or not entry.retries:
                break
    return found


def _newest_first(reader: RunReader, lane: LaneId) -> Iterator[tuple[EntryKey, Entry]]:
    stored = reader.get(fields.LANE, lane)
    keys = (ids.entry_key(lane, number) for number in reversed(range(stored.count if stored else 0)))
    for chunk in chunks(keys, _READ_AT_ONCE):
        yield from zip(chunk, reader.require_many(fields.ENTRY, chunk), strict=True)


def open_task_id(engine: Engine, run_id: str, name: str) -> str | None:
    """That of a run's open step with a name, which may lack the suffix of its loop."""
    run = open_run(engine, run_id)
    if not run.is_live:
        return None
    step = run.scope.step(name)
    if step and step.status.is_open:
        return step.record().task_id
    if step and step.stored.name == name and not step.stored.iteration:
        return None
    rows = (row for row in Rows(run, None).of_run() if row.entry.status.is_open)  # first steps too
    named = (row.entry for row in rows if name in (row.entry.name, row.entry.name.rpartition("__")[0]))
    return next((entries.task_id(run.reader.root, entry) for entry in named), None)


def read_attempt(engine: Engine, task_id: str) -> tuple[RunSummary, StepRecord]:
    """An attempt with its values, masked, and its run."""
    run, row = find_attempt(engine, task_id)
    history = History(run)
    return history.summary(), history.step(row.key, whole=True)


def read_log(engine: Engine, task_id: str) -> list[LogLine]:
    run, row = find_attempt(engine, task_id)
    return History(run).log(row.key)
