"""Writing to the two streams. Users' text stays text: it cannot move the cursor or be read as markup."""

import re
import sys
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cache

import msgspec
from rich.console import Console
from rich.table import Table
from rich.text import Text

from orchestrator.values import Json, json_form

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_RAW_IN_JSON = re.compile("[\x7f-\x9f]")
_PIPED_WIDTH = 110
_PIPED_TABLE_WIDTH = 20_000

STATUS_STYLES = {
    "COMPLETED": "green",
    "COMPLETED_WITH_ERRORS": "yellow",
    "RUNNING": "cyan",
    "PAUSED": "yellow",
    "SKIPPED": "yellow",
    "IN_PROGRESS": "cyan",
    "SCHEDULED": "dim",
    "CANCELED": "magenta",
    "TERMINATED": "magenta",
}


@cache
def console(*, stderr: bool = True) -> Console:
    """The console of standard error, or else of standard output."""
    is_terminal = (sys.stderr if stderr else sys.stdout).isatty()
    width = None if is_terminal else _PIPED_WIDTH
    return Console(stderr=stderr, force_terminal=is_terminal, width=width, highlight=False, markup=False, emoji=False)


def safe(text: object, style: str = "") -> Text:
    """Text with its control characters spelled out."""
    return Text(_CONTROL.sub(lambda found: ascii(found[0])[1:-1], str(text)), style)


def status(name: str) -> Text:
    """A status in its colour."""
    return Text(name, STATUS_STYLES.get(name, "red"))


def say(text: object, style: str = "") -> None:
    """Print a line on standard error."""
    console().print(safe(text, style), soft_wrap=True)


def table(columns: Sequence[str], rows: Iterable[Sequence[object]], *, stderr: bool = False) -> None:
    """A pipe gets each row on one line."""
    drawn, target = Table(box=None, pad_edge=False), console(stderr=stderr)
    for column in columns:
        drawn.add_column(column, overflow="fold")
    for row in rows:
        drawn.add_row(*(cell if isinstance(cell, Text) else safe(cell) for cell in row))
    target.width = target.width if target.is_terminal else _PIPED_TABLE_WIDTH
    target.print(drawn)


def busy(text: str) -> AbstractContextManager[object]:
    """A spinner, on a terminal."""
    return console().status(text) if console().is_terminal else nullcontext()


def emit(value: Json, *, most_lines: int | None = None) -> None:
    """`most_lines` applies to a terminal alone."""
    encoded = json_form.encode(value)
    if sys.stdout.isatty():
        lines = msgspec.json.format(encoded, indent=2).split(b"\n")
        if most_lines and len(lines) > most_lines:
            lines[most_lines:] = [f"... {len(lines) - most_lines:,} more lines; pipe the output to get them".encode()]
        encoded = b"\n".join(lines)
    escaped = _RAW_IN_JSON.sub(lambda found: f"\\u{ord(found[0]):04x}", encoded.decode())
    sys.stdout.buffer.write(f"{escaped}\n".encode())
    sys.stdout.flush()


def duration(milliseconds: float) -> str:
    """A length of time in the unit that suits it."""
    seconds = max(0, milliseconds) / 1000
    if seconds < 60:
        return f"{seconds * 1000:.0f} ms" if seconds < 1 else f"{seconds:.2f} s"
    return f"{seconds / 60:.1f} min" if seconds < 3600 else f"{seconds / 3600:.1f} h"
