"""One run as users may see it. Every masker is made after the reading, so that a run under way has nothing to
show that the masker has not seen."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from operator import attrgetter

from msgspec import UNSET
from msgspec.structs import replace

from orchestrator.engine.records import cancelling, diagnosis, fork_failures, passes
from orchestrator.engine.records.credentials import Credentials
from orchestrator.engine.records.rows import Row, Rows
from orchestrator.engine.records.steps import add_values, counts_of, mask, steps_of
from orchestrator.engine.records.stored import WIDEST, StoredRun, open_run
from orchestrator.engine.runtime.engine import Engine
from orchestrator.engine.state import entries
from orchestrator.engine.state.scope import RunScope
from orchestrator.errors import NotFound
from orchestrator.masking import Masker, without_credentials
from orchestrator.record import (
    FailureGroup,
    ForkRecord,
    LargeValue,
    LogLine,
    Outcome,
    RunRecord,
    RunSummary,
    Setback,
    StepRecord,
    Waiting,
)
from orchestrator.store.format import fields, ids
from orchestrator.store.format.ids import NEVER, EntryKey, Millis, Position
from orchestrator.store.format.states import StoredFork
from orchestrator.values import Json, deserialize

_PREVIEWED_BYTES = 4096
_WIDEST_FOR_A_STEP = 100
_BRANCHES_IN_DETAIL = 1000  # about as many as the start of a large value can have an item of


def open_history(engine: Engine, run_id: str, *, in_detail: bool = False) -> "History":
    """Find a run or a child run. To show large values, ask `in_detail`: more branches are searched for credentials."""
    return History(open_run(engine, run_id), _BRANCHES_IN_DETAIL if in_detail else WIDEST)


def run_masker(engine: Engine, run_id: str, branches: int = WIDEST) -> Masker:
    """Hides the credentials that a run knows, having searched some `branches` of each fork."""
    return Credentials(open_run(engine, run_id), branches).masker((), (), whole=False)


def record_so_far(scope: RunScope) -> RunRecord:
    """The record of a run, for one of its own steps."""
    run = StoredRun(scope.engine, scope.reader, scope.cursor.pc.run.position, is_read_by_itself=True)
    return History(run).record(_WIDEST_FOR_A_STEP)


class History:
    """Reads one run, masked. A run that is read from inside a step is for a workflow to work on, and is not masked.

    Where a method takes `whole`, it masks the credentials of every branch of every fork, and not only of a sample.
    """

    def __init__(self, run: StoredRun, branches_searched: int = WIDEST) -> None:
        self._run, self._branches_searched = run, branches_searched
        self.status, self.is_live = run.header.status, run.is_live
        self._reasons: dict[str, str] = {}  # of the steps that were outlined, for `preview` to mask
        self._items: dict[str, str] = {}  # and where the items of their passes are
        self._joins: dict[str, tuple[str, StoredFork, Millis]] = {}

    def summary(self) -> RunSummary:
        """The run without its steps and values."""
        return self._summary(self._masker() if self._run.header.reason else Masker())

    def record(self, widest: int | None = None, *, values: bool = True) -> RunRecord:
        """The run with its steps in the order that they were scheduled. A fork wider than `widest` is folded."""
        run, found = self._run, Rows(self._run, widest)
        ahead = {row.entry.name: row for row in found.skipped_ahead()}  # first, or one could be reached and missed
        rows = [row for row in found.of_run() if not (row.unrecorded and row.entry.name in ahead)]
        rows += (ahead[name] for name in sorted(ahead.keys() - {row.entry.name for row in rows})) if ahead else ()
        steps = steps_of(run, rows)
        if values:
            add_values(run, rows, steps)
        given, output, variables = (run.input(), run.output(), run.variables()) if values else (b"", b"", {})
        has_text = values or run.header.reason or any(step.reason for step in steps)
        masker = self._mask(steps, variables, whole=widest is None) if has_text else Masker()
        steps = [steps[index] for index in sorted(range(len(rows)), key=lambda index: rows[index].order)]
        last_attempts = {(ids.place_of(Position(step.position)), step.name): step for step in steps}
        for step in steps:
            step.is_retried = last_attempts[ids.place_of(Position(step.position)), step.name] is not step
        record = RunRecord(self._summary(masker), steps)
        if values:
            record.input, record.output = masker.stored(given), masker.stored(output)
            record.variables = masker.value(variables)
            record.definition = masker.value(run.definitions.document(run.header.plan) or {})
        if run.is_read_by_itself:
            self._credentials.survey.add_runs([run.position, *(step.position for step in steps if step.child_id)])
            record.masked_keys = self._credentials.masked_keys()
        return record

    def output(self, *, masked: bool = True) -> Json:
        """The run's output, which is `{}` until it ends."""
        stored = self._run.output()
        return self._masker(whole=True).stored(stored) if masked else deserialize(stored)

    def values(self, *, whole: bool = False) -> dict[str, Json]:
        """The run's "input", and its "output" and "variables" if it has them."""
        stored = {"input": self._run.input()} | ({} if self.is_live else {"output": self._run.output()})
        variables = self._run.variables()
        masker = self._masker(also=[variables], whole=whole)
        values = {part: masker.stored(value) for part, value in stored.items()}
        return values | {"variables": masker.value(variables)} if variables else values

    def step(self, key: str, *, whole: bool = False) -> StepRecord:
        """One attempt with its values. The output of a folded fork is put together only with `whole`."""
        row = Rows(self._run, WIDEST).find(EntryKey(key))
        row.is_folded &= not whole
        steps = steps_of(self._run, [row])
        add_values(self._run, [row], steps)
        self._credentials.survey.add([steps[0].lane])
        steps[0].item = item = passes.item_of(self._run, steps[0])
        self._mask(steps, *([] if item is UNSET else [item]), whole=whole)
        return steps[0]

    def attempts(self, rows: Sequence[Row]) -> list[StepRecord]:
        """Some rows of this run or of its children, with their values."""
        steps = steps_of(self._run, rows)
        add_values(self._run, rows, steps)
        self._mask(steps, whole=False)
        return steps

    def log(self, key: str) -> list[LogLine]:
        """What has been logged of an attempt through Conductor's API, oldest first."""
        lines = [line for field in (fields.LOG, fields.LAST_LOG) for line in self._run.reader.get(field, key) or ()]
        masker = self._masker([key.partition("#")[0]]) if lines else Masker()
        return [LogLine(time, masker.text(text)) for time, text in sorted(lines, key=attrgetter("time"))]

    def outline(self) -> list[StepRecord]:
        """The steps branch by branch, with wide forks folded. They lack their reasons and values; see `preview`."""
        return self._outlined(Rows(self._run, WIDEST).of_run(queued=self._run.header.started))

    def branch_outline(self, position: str, indexes: Sequence[int]) -> list[StepRecord]:
        """As `outline`, for some branches of the fork at a position."""
        _, fork, ended = self._join(position)
        stopped_at = (self._run.header.ended or ended or self._run.engine.connection.now()) if fork.is_over else NEVER
        return self._outlined(Rows(self._run, WIDEST).of_branches(fork, indexes, stopped_at))

    def preview(self, steps: Sequence[StepRecord]) -> RunRecord:
        """The run with some outlined steps, their reasons, and their stored values. A large one is a LargeValue."""
        run, reader = self._run, self._run.reader
        given, output = (fields.RUN_INPUT, str(run.position)), (fields.RUN_OUTPUT, str(run.position))
        wanted = [given, output, *((kind, step.key) for step in steps for kind in (fields.INPUT, fields.OUTPUT))]
        wanted += ((fields.ITEM, self._items[step.key]) for step in steps if step.key in self._items)
        sizes = zip(wanted, reader.sizes(wanted), strict=True)
        shown: dict[object, Json] = {field: LargeValue(size) for field, size in sizes if size > _PREVIEWED_BYTES}
        small = [field for field in wanted if field not in shown]
        values = {field: deserialize(one) for field, one in zip(small, reader.many_encoded(small), strict=True) if one}
        masker = self._masker({step.lane for step in steps}, values.values())
        shown |= {field: masker.value(value) for field, value in values.items()}
        previews = [replace(step, reason=masker.text(self._reasons[step.key])) for step in steps]
        for step in previews:
            step.input, step.output = (shown.get((kind, step.key), UNSET) for kind in (fields.INPUT, fields.OUTPUT))
            step.item = shown.get((fields.ITEM, self._items.get(step.key)), UNSET)
        returned = UNSET if self.is_live else shown.get(output, UNSET)
        return RunRecord(self._summary(masker), previews, shown.get(given, UNSET), returned)

    def fork(self, position: str) -> ForkRecord:
        """The fork at a position, or raise NotFound."""
        name, fork, _ = self._join(position)
        return ForkRecord(name, counts_of(fork, is_folded=True), self.failure_groups(position, Outcome))

    def failure_groups(self, position: str, outcomes: Iterable[Outcome]) -> list[FailureGroup]:
        """The branches of the fork at a position that had each outcome, by their error, commonest first."""
        reader, fork = self._run.reader, Position(position)
        return [group for outcome in outcomes for group in fork_failures.groups(reader, fork, outcome, self._masker)]

    def setbacks(self) -> list[Setback]:
        """How the run had ended before each of its retries."""
        return [replace(one, reason=self._masker().text(one.reason)) for one in self._run.header.setbacks]

    def takes_signal(self, step: StepRecord) -> bool:
        return diagnosis.takes_signal(self._run, step)

    def effect_of_cancelling(self) -> str:
        """What would become of the runs above this one."""
        return cancelling.effect_above(self._run)

    def waiting_for(self) -> list[Waiting]:
        """Why a run that is under way has not got further."""
        return diagnosis.waiting_for(self._run)

    def message_prefixes(self, step: StepRecord) -> tuple[str, ...]:
        """How the ids of the Celery messages for a step begin. A lane's first message names the lane."""
        positions = [step.position, step.lane] if step.is_first else [step.position]
        return tuple(ids.public_id(self._run.reader.root, Position(one)) + ids.SEPARATOR for one in positions)

    def _outlined(self, rows: Sequence[Row]) -> list[StepRecord]:
        steps = steps_of(self._run, rows)
        self._items |= passes.item_ids(self._run, steps)
        for step in steps:
            self._reasons[step.key], step.reason = step.reason, ""
        return steps

    def _join(self, position: str) -> tuple[str, StoredFork, Millis]:
        """A fork's name, its state, and when its join ended."""
        if position not in self._joins:
            is_there = self._run.reader.get(fields.FORK, position)
            rows = Rows(self._run, widest=-1).of_lane(ids.lane_of(Position(position))) if is_there else []
            own = [row for row in rows if row.entry.position == position]
            if not (own and own[-1].fork):
                raise NotFound(f"run {self._run.id!r} has no fork at {position!r}")
            self._joins[position] = own[0].entry.name, own[-1].fork, own[-1].entry.ended
        return self._joins[position]

    def _summary(self, masker: Masker) -> RunSummary:
        summary = entries.run_summary(self._run.reader, self._run.position, self._run.header)
        summary.reason, summary.updated = masker.text(summary.reason), self._run.updated()
        if not self._run.is_read_by_itself:
            summary.correlation_id = without_credentials(summary.correlation_id)
        return summary

    @cached_property
    def _credentials(self) -> Credentials:
        return Credentials(self._run, self._branches_searched)

    def _masker(self, lanes: Iterable[str] = (), also: Iterable[Json] = (), *, whole: bool = False) -> Masker:
        return (
            Masker(only_known=True)
            if self._run.is_read_by_itself
            else self._credentials.masker(lanes, also, whole=whole)
        )

    def _mask(self, steps: Sequence[StepRecord], *also: Json, whole: bool) -> Masker:
        unstored = [step.input for step in steps if step.is_unrecorded and step.input is not UNSET]
        masker = self._masker(() if whole else {step.lane for step in steps}, [*also, *unstored], whole=whole)
        mask(steps, masker)
        return masker
