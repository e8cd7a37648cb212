"""A run's record as rows of bars on one time axis."""

from rich.console import Group
from rich.table import Table
from rich.text import Text

from orchestrator.cli import terminal
from orchestrator.values import Json

WIDEST = 24  # a fork with more branches is one row of counts

_OTHER_COLUMNS = 24
_NAME_WIDTH = 34
_WORDS = {"COMPLETED": "ok", "COMPLETED_WITH_ERRORS": "tolerated", "IN_PROGRESS": "running", "SCHEDULED": "queued"}
_WORDS |= {"CANCELED": "cancelled", "TIMED_OUT": "timed out"}


def draw(record: dict[str, Json], now: int, width: int, most_rows: int) -> Group:
    start = record["startTime"]
    end = max(record["endTime"] or now, start + 1)
    tasks = sorted((task for task in record["tasks"] if task["taskType"] != "FORK"), key=lambda task: task["outline"])
    hidden = len(tasks) - most_rows
    shown = tasks if hidden <= 1 else [*tasks[: most_rows // 3], None, *tasks[hidden + most_rows // 3 :]]
    names = [_name(task) if task else Text(f"... {hidden:,} more", "dim") for task in shown]
    name_width = min(_NAME_WIDTH, max((name.cell_len for name in names), default=0))
    cells = max(10, width - name_width - _OTHER_COLUMNS)
    table = Table.grid(padding=(0, 1))
    table.add_column(width=name_width, no_wrap=True)
    for justify in ("left", "right", "left"):
        table.add_column(justify=justify, no_wrap=True)
    for name, task in zip(names, shown, strict=True):
        if task is None:
            table.add_row(name)
            continue
        style = terminal.STATUS_STYLES.get(task["status"], "red")
        took = terminal.duration((task["endTime"] or end) - task["startTime"]) if task["startTime"] else ""
        is_folded = task.get("fork", {}).get("folded")
        bar = _counts(task["fork"], cells, style) if is_folded else _bar(task, start, end, cells, style)
        table.add_row(name, bar, took, Text(_WORDS.get(task["status"], "failed"), style))
    name = terminal.safe(record["workflowName"], "bold")
    heading = Text.assemble(name, "  ", terminal.status(record["status"]), f"  {terminal.duration(end - start)}  ")
    return Group(heading + terminal.safe(record["workflowId"], "dim"), table)


def _name(task: dict[str, Json]) -> Text:
    retry = f" (retry {task['retryCount']})" if task["retryCount"] else ""
    return terminal.safe("  " * (task["lane"].count(".") // 2) + task["referenceTaskName"] + retry)


def _bar(task: dict[str, Json], start: int, end: int, cells: int, style: str) -> Text:
    def cell(moment: int) -> int:
        return min(cells, max(0, round((moment - start) / (end - start) * cells)))

    stop = cell(task["endTime"] or end)
    began = min(cells - 1, cell(task["startTime"])) if task["startTime"] else stop
    queued = min(began, cell(task["scheduledTime"]))
    ran = max(1, stop - began) if task["startTime"] else 0
    bar = Text.assemble(" " * queued, ("·" * (began - queued), "dim"), (("─" if "fork" in task else "█") * ran, style))
    bar.pad_right(cells - bar.cell_len)
    return bar


def _counts(fork: dict[str, Json], cells: int, style: str) -> Text:
    parts = {
        "completed": "ok",
        "failed": "failed",
        "cancelled": "cancelled",
        "underWay": "under way",
        "pending": "to go",
    }
    counts = ", ".join(f"{fork[key]:,} {word}" for key, word in parts.items() if fork[key])
    return Text(f"{fork['branches']:,} branches: {counts}".ljust(cells), style)
