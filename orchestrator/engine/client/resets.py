"""Restart and rerun. A run that has ended goes back to its start or to one of its steps, and keeps its id. What runs
from there has new positions, and so new idempotency keys."""

from contextlib import suppress
from typing import Any, NamedTuple

from msgspec.structs import replace

from orchestrator.engine.client import control, remedies
from orchestrator.engine.client.rewinding import beginnings, erasing, path
from orchestrator.engine.client.rewinding.beginnings import Latest
from orchestrator.engine.client.rewinding.cursors import Rewinder
from orchestrator.engine.execution.onward import OnwardDriver
from orchestrator.engine.records.attempts import find_attempt
from orchestrator.engine.records.history import History
from orchestrator.engine.records.rows import Row
from orchestrator.engine.records.steps import input_of
from orchestrator.engine.records.stored import StoredRun, no_such_run, open_run
from orchestrator.engine.runtime.engine import Engine
from orchestrator.engine.runtime.routing import with_priority
from orchestrator.engine.state import new_run
from orchestrator.errors import NotFound, Refused
from orchestrator.plan import Fault, RunStatus
from orchestrator.store import listing, migration
from orchestrator.store.draft import Draft
from orchestrator.store.format import fields, ids
from orchestrator.store.format.cursor import ProgramCounter
from orchestrator.store.format.fields import Field
from orchestrator.store.format.ids import MAIN_LANE, ROOT, Millis
from orchestrator.store.format.states import Counts, Lane
from orchestrator.store.reader import MissingState
from orchestrator.values import NOTHING, Json, NotJson, deserialize


class NotRestartable(Refused):
    """Its definition says so."""


class _Asked(NamedTuple):
    is_restart: bool = False
    use_latest: bool = False
    task_id: str | None = None
    task_input: Json = NOTHING
    input: Json = NOTHING
    correlation_id: str | None = None
    force: bool = False


def restart(engine: Engine, run_id: str, *, use_latest: bool = False, force: bool = False) -> None:
    """Start a run or a child run over, with its definitions or the latest. Its parents go on anew from its end."""
    _reset(engine, run_id, _Asked(is_restart=True, use_latest=use_latest, force=force))


def rerun(
    engine: Engine,
    run_id: str,
    *,
    task_id: str | None = None,
    task_input: Json = NOTHING,
    input: Json = NOTHING,
    correlation_id: str | None = None,
    force: bool = False,
) -> None:
    """Run again from the start or from a step, with any new input for that step or for the run."""
    if task_input is not NOTHING and task_id is None:
        raise Refused("a task's input needs the id of the task to rerun from")
    _reset(engine, run_id, _Asked(False, False, task_id, task_input, input, correlation_id, force))


def _reset(engine: Engine, run_id: str, asked: _Asked) -> None:
    root = ids.split_id(run_id)[0]
    main = engine.store.inspect(root, MAIN_LANE)
    if main is None:
        raise no_such_run(engine, run_id)
    if not main.is_over:
        run = open_run(engine, run_id)
        whose = f"run {run_id} is {run.header.status}" if run.is_live else f"the root run {root} is under way"
        raise control.WrongState(f"{whose}; only a run that has ended can be restarted or rerun")
    engine.store.finish_cancelling(root)
    while not _try(engine, run_id, main, asked):  # again only when a cancelled task has ended meanwhile
        pass


def _try(engine: Engine, run_id: str, main: Lane, asked: _Asked) -> bool:
    try:
        run = open_run(engine, run_id)
        is_new = not (run.position or asked.task_id)
        draft = _from_the_start(run, main, asked) if is_new else _from_inside(run, asked)
    except Exception as error:
        now = engine.store.inspect(main.run, MAIN_LANE)
        if now is None or now.turn != main.turn:  # which can make what was read look like anything
            raise control.overtaken(run_id) from None
        if isinstance(error, Fault | NotJson | MissingState):
            raise Refused(f"run {run_id} cannot be run again so: {error}") from None
        raise
    header, first = draft.require(fields.HEADER, ROOT), draft.require(fields.FIRST, ROOT)
    engine.store.unpack(main.run)  # for the names that it is listed under
    names = new_run.names_of(engine.plans.plan(header.plan, draft), header.correlation_id)
    names += listing.lasting_names(engine.connection, main.run)
    route = with_priority(engine.router.route(), first.run.priority)
    reply = draft.replace_run(main, names, route, header.name, is_new=is_new)
    if reply.result == "overtaken":
        raise control.overtaken(run_id)
    OnwardDriver(engine, main.run).take_up(reply.sends)
    return reply.result == "done"


def _from_the_start(run: StoredRun, main: Lane, asked: _Asked) -> Draft:
    """Of a root run. Nothing is read but what it started with."""
    engine, first, draft = run.engine, beginnings.of_root(run.engine, run.reader), Draft(run.engine.store, main.run)
    wanted: list[tuple[Field[Any], str]] = [(fields.SOURCE, first.plan), (fields.KEPT, first.arguments)]
    wanted += ((field, ROOT) for field in (fields.HEADER, fields.RUN_INPUT, fields.HEADERS, fields.RESETS))
    stored = zip(wanted, run.reader.many_encoded(wanted), strict=True)
    draft.fields = {field.name(id): value for (field, id), value in stored if value}
    draft.put(fields.COUNTS, ROOT, Counts())
    beginnings.start_over(draft, ROOT, engine.connection.now())
    first = beginnings.renew(engine, draft, _next_life(draft, first, asked), _latest(run, asked), _input(run, asked))
    Rewinder(engine, draft, path.Path([], None), first, {MAIN_LANE: main}).rewind()
    return draft


def _from_inside(run: StoredRun, asked: _Asked) -> Draft:
    """From a step, or from the start of a child run."""
    engine, draft = run.engine, Draft(run.engine.store, run.reader.root)
    if run.position and asked.correlation_id is not None:
        raise Refused(f"{run.id} is a child run, and has the correlation id of {draft.root}")
    owner, row = _attempt(run, asked.task_id) if asked.task_id else (run, None)
    migration.mark_handled_failure(engine.connection, draft.root)
    draft.copy_run()
    control.refuse_if_handled(draft.root, None if asked.force else draft.get(fields.HANDLED), "rerun")
    way = path.to_step(draft, row.entry) if row else path.to_child(draft, run.position)
    plans = {position: run.definitions.plan(draft.require(fields.HEADER, position).plan) for position in way.runs}
    for step in filter(None, [*way.steps, way.target]):
        if not (plan := plans[step.entry.run]).can_rewind:
            raise Refused(
                f"the steps of {plan.name!r} hand each other data that its record does not keep, so it cannot go back "
                f"to {step.entry.name!r}; run it again from its start, or retry it"
            )
    first = beginnings.of_root(engine, draft)
    erasing.erase(draft, way)
    for position, plan in plans.items():
        erasing.restore_names(draft, way, position, plan)
        erasing.restore_variables(draft, way, position, plan)
    first = _next_life(draft, first, asked)
    own = beginnings.of_child(engine, draft, run.position, first) if run.position else first
    beginnings.renew(engine, draft, own, _latest(run, asked), _input(run, asked))
    if row is None:
        beginnings.start_over(draft, run.position, engine.connection.now())
    rewinder = Rewinder(engine, draft, way, first, {id: draft.require(fields.LANE, id) for id in way.counts})
    rewinder.rewind(_task_input(owner, row, asked) if row else NOTHING)
    if row and asked.input is not NOTHING and rewinder.retried:
        raise Refused(
            f"{rewinder.retried[0]!r} has unfinished steps that would go on under their old ids, so the run cannot be "
            "given another input; give the task its own, or rerun from an earlier one"
        )
    for position in way.runs:
        erasing.count_again(StoredRun(engine, draft, position), draft, way)
    return draft


def _next_life(draft: Draft, first: ProgramCounter, asked: _Asked) -> ProgramCounter:
    """What processes have cached of a run goes by when it started, so that time is never the same again."""
    header = draft.require(fields.HEADER, ROOT)
    header.started = Millis(max(header.started, first.run.born + 1))
    header.correlation_id = header.correlation_id if asked.correlation_id is None else asked.correlation_id
    draft.put(fields.HEADER, ROOT, header)
    draft.put(fields.RESETS, "", (draft.get(fields.RESETS) or 0) + 1)
    draft.put(fields.FIRST, ROOT, first := replace(first, run=replace(first.run, born=header.started)))
    return first


def _attempt(run: StoredRun, task_id: str) -> tuple[StoredRun, Row]:
    with suppress(NotFound):
        if ids.split_id(task_id)[0] == run.reader.root:
            owner, row = find_attempt(run.engine, task_id)
            if not run.position or row.entry.position.startswith(f"{run.position}_"):
                return owner, row
    raise Refused(f"run {run.id} has no task {task_id!r}")


def _latest(run: StoredRun, asked: _Asked) -> Latest | None:
    plans, latest = run.engine.plans, None
    if asked.use_latest:
        generation = run.engine.catalog.generation()
        latest = Latest(plans.find(run.header.name, None, generation), generation)
        plans.require_children(latest.found.plan, generation)
    plan = latest.found.plan if latest else run.definitions.plan(run.header.plan)
    if asked.is_restart and run.header.status is RunStatus.COMPLETED and not plan.is_restartable:
        raise NotRestartable(f"run {run.id} has completed, and {plan.name!r} is not restartable")
    return latest


def _input(run: StoredRun, asked: _Asked) -> Json:
    if asked.input is NOTHING:
        return NOTHING
    return remedies.unmasked(run.header.name, deserialize(run.input()), History(run).values()["input"], asked.input)


def _task_input(run: StoredRun, row: Row, asked: _Asked) -> Json:
    if asked.task_input is NOTHING:
        return NOTHING
    return remedies.unmasked(
        row.entry.name, input_of(run, row), History(run).attempts([row])[0].input, asked.task_input
    )
