"""Values, times and statuses as the pages show them, cut to size. What comes here is masked already, as a cut
would leave the start of a credential."""

from datetime import UTC, datetime
from typing import NamedTuple

import msgspec
from tornado.escape import xhtml_escape

from orchestrator.record import LargeValue, RunStatus, RunSummary, StepRecord, Waiting
from orchestrator.values import Json
from orchestrator.values.json_form import encode

_SHOWN_CHARACTERS = 20_000
_SHOWN_DEPTH = 40
_NODE_COST = 12
_MORE = "…"

_WORDS = {
    "SCHEDULED": ("queued", "queued"),
    "RETRYING": ("retrying", "retrying"),
    "IN_PROGRESS": ("running", "running"),
    "RUNNING": ("running", "running"),
    "COMPLETED": ("completed", "completed"),
    "COMPLETED_WITH_ERRORS": ("tolerated", "tolerated"),
    "SKIPPED": ("skipped", "skipped"),
    "PAUSED": ("paused", "paused"),
    "CANCELED": ("cancelled", "cancelled"),
    "TERMINATED": ("terminated", "cancelled"),
    "TIMED_OUT": ("timed out", "failed"),
}


class Excerpt(NamedTuple):
    text: str
    is_cut: bool


def word(status: str) -> str:
    """A status in plain words."""
    return _WORDS.get(status, ("failed",))[0]


def tone(status: str) -> str:
    """The class that gives a status its colour."""
    return _WORDS.get(status, ("failed",))[-1]


def text(given: str, most: int) -> str:
    """At most the start of a text."""
    return given if len(given) <= most else given[:most] + _MORE


def whole(value: Json) -> str:
    """A value as indented JSON."""
    return msgspec.json.format(encode(value), indent=2).decode()


def excerpt(value: Json) -> Excerpt:
    """The start of a value, as indented JSON."""
    cutter = _Cutter(_SHOWN_CHARACTERS)
    return Excerpt(whole(cutter.cut(value)), cutter.has_cut)


def one_line(value: Json, most: int = 160) -> str:
    """The start of a value in a preview, or the size of a large one, or nothing if there is none."""
    if isinstance(value, LargeValue | msgspec.UnsetType):
        return size(value.size) if value else ""
    return msgspec.json.format(encode(_Cutter(most).cut(value)), indent=0).decode()


def input_line(step: StepRecord) -> str:
    """The start of a step's input. One that has none of its own, in a loop, works on the pass's item."""
    line = one_line(step.input)
    return f"item: {one_line(step.item)}" if line in ("", "{}") and step.item is not msgspec.UNSET else line


def loop_pass(step: StepRecord) -> str:
    """Which pass of a loop a step is in, unless its name says so."""
    return f"pass {step.iteration:,}" if step.iteration and not step.name.endswith(f"_{step.iteration}") else ""


def pace(run: RunSummary) -> int:
    """The seconds between a page's looks at a run. One that did not complete may yet be retried."""
    return 1 if run.is_live else 0 if run.status is RunStatus.COMPLETED else 3


def cause(waiting: Waiting) -> str:
    """As HTML, with its times as `moment` gives them."""
    if waiting.until:
        return waiting.cause.format(" to ".join(map(moment, waiting.until)))
    return xhtml_escape(waiting.cause.format(waiting.subject))


class _Cutter:
    """Copies the start of a value, so that showing a large one costs no more than showing a small one."""

    def __init__(self, budget: int) -> None:
        self.budget, self.has_cut = budget, False

    def cut(self, value: Json, depth: int = 0) -> Json:
        self.budget -= _NODE_COST
        if isinstance(value, str):
            return self._cut_text(value)
        if not isinstance(value, dict | list):
            return value
        kept: dict[Json, Json] = {}
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            if self.budget <= 0 or depth >= _SHOWN_DEPTH:
                self.has_cut = True
                kept[_MORE] = f"{_MORE} {len(value) - len(kept):,} more"
                break
            name = self._cut_text(key) if isinstance(key, str) else key
            kept[name] = self.cut(item, depth + 1)
        return kept if isinstance(value, dict) else list(kept.values())

    def _cut_text(self, value: str) -> str:
        room = max(self.budget, 200)
        self.budget -= len(value)
        if len(value) <= room:
            return value
        self.has_cut = True
        return f"{value[:room]}{_MORE} ({len(value):,} characters)"


def size(count: int) -> str:
    """A number of bytes in KB or MB."""
    return f"{count / 2**20:,.1f} MB" if count >= 2**20 else f"{count / 2**10:,.0f} KB"


def span(milliseconds: float) -> str:
    """A length of time in the units that suit it."""
    seconds = max(0, milliseconds) / 1000
    if seconds < 60:
        return f"{seconds * 1000:.0f} ms" if seconds < 1 else f"{seconds:.2f} s"
    minutes, hours, days = int(seconds // 60), int(seconds // 3600), int(seconds // 86400)
    if not hours:
        return f"{minutes} min {int(seconds % 60)} s"
    return f"{days} d {hours % 24} h" if days else f"{hours} h {minutes % 60} min"


def moment(milliseconds: int) -> str:
    """A <time> element in UTC, which the page's script turns to local time."""
    try:
        at = datetime.fromtimestamp(milliseconds / 1000, UTC)
    except (ValueError, OverflowError, OSError):
        return "after the year 9999"
    return f'<time datetime="{at.isoformat(timespec="milliseconds")}">{at:%Y-%m-%d %H:%M:%S} UTC</time>'
