"""Rows as step records, and the values that go with them."""

from collections.abc import Sequence
from contextlib import suppress

from msgspec import UNSET

from orchestrator.engine.records.definitions import NO_PLAN
from orchestrator.engine.records.rows import Row
from orchestrator.engine.records.stored import StoredRun
from orchestrator.engine.state import entries
from orchestrator.engine.state.scope import RunScope, StoredStep
from orchestrator.masking import Masker
from orchestrator.plan import Call, Fault, Step, StepStatus
from orchestrator.record import ForkCounts, LateOutcome, StepRecord
from orchestrator.store.format import fields
from orchestrator.store.format.states import StoredFork
from orchestrator.store.reader import MissingState
from orchestrator.values import Json


def steps_of(run: StoredRun, rows: Sequence[Row]) -> list[StepRecord]:
    """A record of each row, without values. They are not fit to show before `mask`."""
    outline, steps = {row.key: number for number, row in enumerate(rows, 1)}, []
    for row in rows:
        step = entries.step_record(run.reader.root, row.key, row.entry)
        step.outline, step.is_unrecorded = outline[row.key], row.unrecorded is not None
        step.fork = counts_of(row.fork, row.is_folded) if row.fork else None
        steps.append(step)
    return steps


def counts_of(fork: StoredFork, is_folded: bool) -> ForkCounts:
    """The branches that a closed fork has left count as cancelled."""
    left = fork.width - fork.done - fork.failed
    return ForkCounts(
        position=fork.position,
        branches=fork.width,
        admitted=fork.admitted,
        completed=fork.done,
        tolerated=fork.tolerated,
        retried=fork.retried,
        failed=fork.failed,
        cancelled=left if fork.is_over else 0,
        under_way=0 if fork.is_over else fork.active,
        pending=0 if fork.is_over else left - fork.active,
        max_parallelism=fork.limit,
        is_race=fork.compete,
        is_folded=is_folded,
    )


def add_values(run: StoredRun, rows: Sequence[Row], steps: Sequence[StepRecord]) -> None:
    """Give the steps their inputs, outputs and late outcomes. What is stored stays bytes until `mask`."""
    inputs = run.reader.many_encoded((fields.INPUT, row.key) for row in rows)
    outputs = run.reader.many_encoded((fields.OUTPUT, row.key) for row in rows)
    for row, step, given, output in zip(rows, steps, inputs, outputs, strict=True):
        step.input = _static_input(*row.unrecorded) if row.unrecorded else given or b"{}"
        if output is not None or not row.entry.view:
            step.output = output or b"{}"
        elif not row.is_folded:
            with suppress(MissingState, *NO_PLAN):
                run.definitions.plan(row.entry.view.plan)  # which is quick to fail a second time
                step.output = StoredStep(run.scope, row.key, row.entry).output
    failed = [step for step in steps if step.reason]
    for step, traceback in zip(
        failed, run.reader.get_many(fields.TRACEBACK, (step.key for step in failed)), strict=True
    ):
        step.traceback = traceback or ""
    stopped = [step for step in steps if step.status in (StepStatus.CANCELED, StepStatus.TIMED_OUT)]
    for step, late in zip(stopped, run.reader.get_many(fields.LATE, (step.key for step in stopped)), strict=True):
        if late:
            step.late = LateOutcome(late.status, late.ended, late.output, late.reason)


def mask(steps: Sequence[StepRecord], masker: Masker) -> None:
    """Mask the steps' reasons and values, and decode those that are still as stored."""

    def masked(value: Json) -> Json:
        return masker.stored(value) if isinstance(value, bytes) else value if value is UNSET else masker.value(value)

    for step in steps:
        step.input, step.output, step.item = masked(step.input), masked(step.output), masked(step.item)
        step.reason = step.reason and masker.text(step.reason)
        step.traceback = step.traceback and masker.text(step.traceback)
        if step.late:
            step.late.output, step.late.reason = masker.value(step.late.output), masker.text(step.late.reason)


def input_of(run: StoredRun, row: Row) -> Json:
    """With nothing masked."""
    if row.unrecorded:
        return _static_input(*row.unrecorded)
    return fields.INPUT.decode(run.reader.encoded(fields.INPUT, row.key) or b"{}")


def _static_input(scope: RunScope, step: Step) -> Json:
    try:
        return step.input(scope) if isinstance(step, Call) and step.input_is_static else {}
    except (Fault, MissingState, *NO_PLAN):
        return {}
