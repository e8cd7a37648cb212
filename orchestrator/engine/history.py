"""A run's record, in Conductor's shape, read back from its lanes."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from msgspec.structs import replace

from orchestrator.engine import entries, forks
from orchestrator.engine.core import Engine
from orchestrator.engine.credentials import Credentials
from orchestrator.engine.cursor import Cursor, RunRef, Spot
from orchestrator.engine.definitions import NO_PLAN, Definitions
from orchestrator.engine.ledger import Ledger, MissingState
from orchestrator.engine.scope import RunScope, StoredStep
from orchestrator.engine.stretches import upcoming
from orchestrator.engine.survey import WIDEST, admitted
from orchestrator.errors import NotFound
from orchestrator.masking import Masker, without_credentials
from orchestrator.plan import BRANCH_NAME, Call, Fault, Fork, RunStatus, Step, StepStatus
from orchestrator.store import fields, records
from orchestrator.store.records import Entry
from orchestrator.store.shapes import ForkState, Lane
from orchestrator.values import Json, loads

_INTERRUPTED = (StepStatus.CANCELED, StepStatus.TIMED_OUT)
_FAILED = (StepStatus.FAILED, StepStatus.FAILED_WITH_TERMINAL_ERROR)


@dataclass(slots=True)
class Row:
    key: str
    entry: Entry
    order: int  # when it was scheduled, but never before what came before it
    fork: ForkState | None = None
    is_folded: bool = False
    implied: tuple[RunScope, Step] | None = None  # a first step that its lane has not recorded yet


def open_history(engine: Engine, run_id: str) -> "History":
    root, place = fields.split_id(str(run_id))  # which a result handle gives too
    engine.store.inspect(root, fields.MAIN_LANE)  # refuses a newer format, and sets the clock
    return History(engine, Ledger(engine.store, root), place)


class History:
    branches_surveyed = WIDEST  # of wide forks, for credentials, where not all of them are shown

    def __init__(self, engine: Engine, ledger: Ledger, place: str, counts: Mapping[str, int] | None = None) -> None:
        """`counts` has the entries of a lane that is being walked, which are more than are stored. Such a record
        is for a workflow to work on, so nothing in it is masked."""
        self.engine, self.ledger, self.place, self.counts = engine, ledger, place, counts or {}
        self.definitions = Definitions(engine.library, ledger)
        self.id = fields.public_id(ledger.root, place)
        header = ledger.header(place)
        if header is None:
            raise NotFound(f"there is no run {self.id!r} in the Redis at {engine.connection.address}")
        self.header = header
        self.lane = self._lanes([header.lane])[0]
        if place and header.status is RunStatus.RUNNING and self.lane and self.lane.is_over:
            header.status, header.ended, header.reason = RunStatus.TERMINATED, self.lane.ended, "its parent stopped it"
        elif not place and not counts and self.lane and not self.lane.is_over:  # a retry may be on its way
            header.status, header.ended, header.reason = RunStatus.RUNNING, 0, ""

    @cached_property
    def scope(self) -> RunScope:
        born = (self.ledger.header("") or self.header).started if self.place else self.header.started
        spot = Spot(RunRef(self.place, self.header.plan, 0, born), self.header.plan, f"{self.header.lane}.")
        return RunScope(self.engine, self.ledger, self.header.lane, Cursor(spot))

    @cached_property
    def credentials(self) -> Credentials:
        return Credentials(self.ledger, self.definitions, self.header.lane, self.branches_surveyed)

    def masker(self, lanes: Iterable[str] = (), also: Iterable[Json] = (), *, whole: bool = False) -> Masker:
        """For showing some lanes and values of this run. With `whole`, it knows of every branch of every fork."""
        if self.counts:
            return Masker(only_known=True)
        self.credentials.survey.add(lanes)
        return self.credentials.masker(also, all_of=self.place if whole else None)

    def reason(self) -> str:
        return self.header.reason and self.masker().text(self.header.reason)

    def output(self) -> Json:
        stored = self._stored_output()
        return self.masker(whole=True).stored(stored)

    def _stored_output(self) -> bytes:
        is_over = self.header.status is not RunStatus.RUNNING
        return (is_over and self.ledger.read(fields.RUN_OUTPUT + self.place)) or b"{}"

    def summary(self) -> dict[str, Json]:
        return self._summary(self.reason())

    def _summary(self, reason: str) -> dict[str, Json]:
        header, root = self.header, self.ledger.root
        is_child = header.parent is not None
        correlation_id = ((is_child and self.ledger.header("")) or header).correlation_id
        summary = {
            "workflowId": self.id,
            "workflowName": header.name,
            "workflowVersion": int(header.version) if header.version.isdecimal() else header.version,
            "status": header.status.value,
            "createTime": header.started,
            "startTime": header.started,
            "updateTime": header.ended or header.started,
            "endTime": header.ended,
            "reasonForIncompletion": reason or None,
            "correlationId": correlation_id if self.counts else without_credentials(correlation_id),
            "parentWorkflowId": fields.public_id(root, header.parent or "") if is_child else None,
            "parentWorkflowTaskId": fields.step_id(root, self.place) if is_child else None,
        }
        return {key: value for key, value in summary.items() if value is not None}

    def record(self, widest: int | None = None, *, payloads: bool = True) -> dict[str, Json]:
        """The whole record. A fork wider than `widest` is folded: its join has its counts, and no branch is listed."""
        header = self.header
        is_over = header.status is not RunStatus.RUNNING
        last = header.end_entry if is_over and header.end_entry is not None else None
        rows = self._rows([header.lane], [self.lane], header.ended, widest, span=(header.first_entry, last))
        tasks = self._tasks(rows, payloads)
        given = self.ledger.read(fields.RUN_INPUT + self.place) if payloads else None
        output, variables = (self._stored_output(), self._variables()) if payloads else (b"", {})
        has_text = header.reason or any("reasonForIncompletion" in task or "lateOutcome" in task for task in tasks)
        masker = self._mask(rows, tasks, [variables], whole=widest is None) if payloads or has_text else Masker()
        failed = [task for task in tasks if task["status"] in _FAILED]
        record = self._summary(masker.text(header.reason)) | {
            "tasks": tasks,
            "failedReferenceTaskNames": list(dict.fromkeys(task["referenceTaskName"] for task in failed)),
            "failedTaskNames": list(dict.fromkeys(task["taskDefName"] for task in failed)),
        }
        if payloads:
            record |= {
                "input": masker.stored(given or b"{}"),
                "output": masker.stored(output),
                "variables": masker.value(variables),
                "workflowDefinition": masker.value(self.definitions.document(header.plan) or {}),
            }
        if self.counts:
            self.credentials.survey.add_runs([self.place, *(row.entry.place for row in rows if row.entry.has_child)])
            if keys := self.credentials.masked_keys():
                record["maskedFields"] = sorted(keys)  # for the run that is given this to hide in turn
        return record

    def _variables(self) -> dict[str, Json]:
        with suppress(*NO_PLAN):
            return self.scope.variables()
        listed = (self.ledger.read(fields.VARIABLE_NAMES + self.place) or b"").split(b"\n")[:-1]
        return {name: self.ledger.value(self.scope.field(fields.VARIABLE, name)) for name in map(loads, listed)}

    def _lanes(self, ids: Sequence[str]) -> list[Lane | None]:
        stored = self.ledger.read_many([fields.LANE + lane for lane in ids])
        return [records.decode_lane(one) if one else None for one in stored]

    def _rows(
        self,
        ids: Sequence[str],
        lanes: Sequence[Lane | None],
        stopped_at: int,
        widest: int | None,
        span: tuple[int, int | None] = (0, None),
        opened: int = 0,
    ) -> list[Row]:
        """The entries of some lanes, each followed by those of its forks."""
        first, last = span
        counts = [self.counts.get(id, lane.count if lane else 0) for id, lane in zip(ids, lanes, strict=True)]
        keys = [
            [f"{id}#{n}" for n in range(first, count if last is None else last)]
            for id, count in zip(ids, counts, strict=True)
        ]
        stored = iter(self.ledger.read_many([fields.ENTRY + key for lane_keys in keys for key in lane_keys]))
        rows: list[Row] = []
        for id, lane, lane_keys, count in zip(ids, lanes, keys, counts, strict=True):
            if not count:
                with suppress(MissingState, *NO_PLAN):  # a branch that has just ended has dropped its item
                    rows += filter(None, [self._implied_row(id, lane, stopped_at, opened)])
            order = 0
            for key, encoded in zip(lane_keys, stored, strict=False):
                entry = self.ledger.entries.get(key) or records.decode_entry(
                    encoded or self.ledger.require(fields.ENTRY + key)
                )
                if entry.run != self.place:
                    continue
                entry = entries.as_it_stands(entry, lane, stopped_at)
                if opened and not order:
                    entry = replace(entry, scheduled=min(opened, entry.scheduled))
                order = max(order, entry.scheduled)
                if entry.has_fork and (fork := self.ledger.fork(entry.place)):
                    rows += self._fork_rows(Row(key, entry, max(order, fork.opened), fork), stopped_at, widest)
                    order = max(order, entry.ended)
                else:
                    rows.append(Row(key, entry, order))
        return rows

    def _fork_rows(self, join: Row, stopped_at: int, widest: int | None) -> list[Row]:
        fork = join.fork
        assert fork
        if fork.closed or not (join.entry.status.is_open or join.entry.status.is_successful):
            stopped_at = join.entry.ended or stopped_at or self.engine.connection.now()
        if stopped_at:
            fork.closed = True
        join.is_folded = widest is not None and fork.width > widest
        return [join] if join.is_folded else [*self._branch_rows(fork, range(admitted(fork)), stopped_at, widest), join]

    def _branch_rows(self, fork: ForkState, indexes: Sequence[int], stopped_at: int, widest: int | None) -> list[Row]:
        ids = [f"{fork.place}.{index}" for index in indexes]
        self._prefetch_items(ids)  # before the lanes, since a branch drops its item as it ends
        rows = self._rows(ids, self._lanes(ids), stopped_at, widest, opened=0 if fork.limit else fork.opened)
        for row in rows:
            row.order = max(row.order, fork.opened)
        return rows

    def _prefetch_items(self, lanes: Sequence[str]) -> None:
        wanted = [fields.ITEM + lane for lane in lanes]
        self.ledger.known |= {
            field: item for field, item in zip(wanted, self.ledger.read_many(wanted), strict=True) if item
        }

    def _implied_row(self, id: str, lane: Lane | None, stopped_at: int, opened: int) -> Row | None:
        if lane and lane.state in ("done", "failed") and not lane.interrupted:
            return None
        cursor = self.scope.cursor if id == fields.MAIN_LANE else forks.sprout(self.ledger, id, self.definitions.plan)
        scope, spot = RunScope(self.engine, self.ledger, id, cursor), cursor.spot
        plan = self.definitions.plan(spot.plan)
        ahead = upcoming(plan.body if id == fields.MAIN_LANE else plan.nodes[spot.node])
        step = next((node for node in ahead if isinstance(node, Step) and node.name), None)
        if step is None or isinstance(step, Fork):
            return None
        name = scope.branch.name if step.name == BRANCH_NAME else step.name or ""
        scheduled = opened or (lane.born if lane else self.header.started)
        entry = Entry(name + spot.suffix, step.kind, spot.place_of(step.id), StepStatus.SCHEDULED, scheduled)
        entry.title, entry.run, entry.iteration = step.title, self.place, spot.iteration
        return Row(f"{id}#0", entries.as_it_stands(entry, lane, stopped_at), scheduled, implied=(scope, step))

    def _tasks(self, rows: list[Row], payloads: bool) -> list[dict[str, Json]]:
        """They are not fit to show before `_mask`, which also decodes the payloads that are still as stored."""
        outline = {row.key: position for position, row in enumerate(rows, 1)}  # branch by branch, then the join
        rows.sort(key=lambda row: row.order)
        tasks = []
        for seq, row in enumerate(rows, 1):
            task = entries.describe(self.ledger.root, row.entry)
            task |= {"seq": seq, "outline": outline[row.key], "workflowType": self.header.name}
            if row.fork:
                task["fork"] = describe_fork(row.fork) | {"folded": row.is_folded}
            tasks.append(task)
        last_attempts = {(task["taskId"], task["referenceTaskName"]): task for task in tasks}
        for task in tasks:
            task["retried"] = last_attempts[task["taskId"], task["referenceTaskName"]] is not task
        if payloads:
            self._add_payloads(rows, tasks)
        interrupted = [(row, task) for row, task in zip(rows, tasks, strict=True) if row.entry.status in _INTERRUPTED]
        lates = self.ledger.read_many([fields.LATE + row.key for row, _ in interrupted])
        for (_, task), stored in zip(interrupted, lates, strict=True):
            if stored:
                late = records.decode_late(stored)
                task["lateOutcome"] = {"status": late.status.value, "endTime": late.ended}
                task["lateOutcome"] |= {"reason": late.reason} if late.reason else {"outputData": late.output}
        return tasks

    def _add_payloads(self, rows: list[Row], tasks: list[dict[str, Json]]) -> None:
        inputs = self.ledger.read_many([fields.INPUT + row.key for row in rows])
        outputs = self.ledger.read_many([fields.OUTPUT + row.key for row in rows])
        for row, task, given, output in zip(rows, tasks, inputs, outputs, strict=True):
            task["inputData"] = _implied_input(*row.implied) if row.implied else given or b"{}"
            if output is not None or not row.entry.view:
                task["outputData"] = output or b"{}"
            elif not row.is_folded:
                with suppress(MissingState, *NO_PLAN):
                    self.definitions.plan(row.entry.view.plan)  # which is quick to fail a second time
                    task["outputData"] = StoredStep(self.scope, row.key, row.entry).output

    def _mask(self, rows: list[Row], tasks: list[dict[str, Json]], also: list[Json], *, whole: bool) -> Masker:
        """It comes after all reading, so that a run under way has nothing to show that the masker has not seen."""
        implied = [task.get("inputData") for row, task in zip(rows, tasks, strict=True) if row.implied]
        masker = self.masker(() if whole else lanes_of(rows), also + implied, whole=whole)
        for task in tasks:
            _mask_parts(task, masker)
            _mask_parts(task.get("lateOutcome", {}), masker)
        return masker


def lanes_of(rows: Iterable[Row]) -> set[str]:
    return {row.key.partition("#")[0] for row in rows}


def _mask_parts(task: dict[str, Json], masker: Masker) -> None:
    for part in ("inputData", "outputData"):
        if part in task:
            task[part] = masker.stored(task[part]) if isinstance(task[part], bytes) else masker.value(task[part])
    for part in ("reasonForIncompletion", "reason"):
        if part in task:
            task[part] = masker.text(task[part])


def describe_fork(fork: ForkState) -> dict[str, Json]:
    left = fork.width - fork.done - fork.failed
    return {
        "place": fork.place,
        "branches": fork.width,
        "completed": fork.done,
        "failed": fork.failed,
        "cancelled": left if fork.closed else 0,
        "underWay": 0 if fork.closed else fork.active,
        "pending": 0 if fork.closed else left - fork.active,
        "maxParallelism": fork.limit,
    }


def _implied_input(scope: RunScope, step: Step) -> Json:
    try:
        return step.input(scope) if isinstance(step, Call) and step.steady else {}
    except (Fault, MissingState, *NO_PLAN):
        return {}
