"""A run's record as rows of bars on one time axis."""

from rich.console import Group
from rich.table import Table
from rich.text import Text

from orchestrator.cli import terminal
from orchestrator.record import ForkCounts, RunRecord, StepRecord

_OTHER_COLUMNS = 24
_NAME_WIDTH = 34
_WORDS = {"COMPLETED": "ok", "COMPLETED_WITH_ERRORS": "tolerated", "IN_PROGRESS": "running", "SCHEDULED": "queued"}
_WORDS |= {"CANCELED": "cancelled", "TIMED_OUT": "timed out", "SKIPPED": "skipped"}


def draw(record: RunRecord, now: int, width: int, most_rows: int) -> Group:
    """A heading, and a row for each attempt. A fork has one row, that of its join."""
    run, start = record.summary, record.summary.started
    end = max(run.ended or now, start + 1)
    joins = {step.position: step.name for step in record.steps if step.fork}
    steps = [step for step in record.steps if joins.get(step.position, step.name) == step.name]
    steps.sort(key=lambda step: step.outline)
    hidden = len(steps) - most_rows
    shown = steps if hidden <= 1 else [*steps[: most_rows // 3], None, *steps[hidden + most_rows // 3 :]]
    names = [_name(step) if step else Text(f"... {hidden:,} more", "dim") for step in shown]
    name_width = min(_NAME_WIDTH, max((name.cell_len for name in names), default=0))
    cells = max(10, width - name_width - _OTHER_COLUMNS)
    table = Table.grid(padding=(0, 1))
    table.add_column(width=name_width, no_wrap=True)
    for justify in ("left", "right", "left"):
        table.add_column(justify=justify, no_wrap=True)
    for name, step in zip(names, shown, strict=True):
        if step is None:
            table.add_row(name)
            continue
        style = terminal.STATUS_STYLES.get(step.status, "red")
        took = terminal.duration((step.ended or end) - step.started) if step.started else ""
        folded = step.fork if step.fork and step.fork.is_folded else None
        bar = _counts(folded, cells, style) if folded else _bar(step, start, end, cells, style)
        table.add_row(name, bar, took, Text(_WORDS.get(step.status, "failed"), style))
    name = terminal.safe(run.name, "bold")
    heading = Text.assemble(name, "  ", terminal.status(run.status), f"  {terminal.duration(end - start)}  ")
    return Group(heading + terminal.safe(run.id, "dim"), table)


def _name(step: StepRecord) -> Text:
    retry = f" ({step.repair or f'retry {step.retries}'})" if step.retries else ""
    return terminal.safe("  " * (step.lane.count(".") // 2) + step.name + retry)


def _bar(step: StepRecord, start: int, end: int, cells: int, style: str) -> Text:
    def cell(moment: int) -> int:
        return min(cells, max(0, round((moment - start) / (end - start) * cells)))

    stop = cell(step.ended or end)
    began = min(cells - 1, cell(step.started)) if step.started else stop
    queued = min(began, cell(step.scheduled))
    ran = max(1, stop - began) if step.started else 0
    bar = Text.assemble(" " * queued, ("·" * (began - queued), "dim"), (("─" if step.fork else "█") * ran, style))
    bar.pad_right(cells - bar.cell_len)
    return bar


def _counts(fork: ForkCounts, cells: int, style: str) -> Text:
    ended = {
        "ok": fork.completed - fork.tolerated,
        "tolerated": fork.tolerated,
        "failed": fork.failed,
        "cancelled": fork.cancelled,
    }
    parts = ended | {"under way": fork.under_way, "to go": fork.pending}
    counts = ", ".join(f"{count:,} {word}" for word, count in parts.items() if count)
    counts += f"; {fork.retried:,} retried or repaired" if fork.retried else ""
    return Text(f"{fork.branches:,} branches: {counts}".ljust(cells), style)
