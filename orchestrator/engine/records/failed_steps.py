"""The steps that a retry would run again, as users may see them."""

import csv
import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from io import StringIO
from itertools import chain, pairwise

from orchestrator.engine.records.history import History
from orchestrator.engine.records.stops import PAGE, Stop, Stops
from orchestrator.engine.records.stored import StoredRun, open_run
from orchestrator.engine.runtime.engine import Engine
from orchestrator.record import StepFailure, StepRecord, StepStatus
from orchestrator.store.format.ids import ROOT
from orchestrator.store.transitions import chunks
from orchestrator.values import dumps

_FORMULA = re.compile(r"\s*[-=+@\uff0d\uff1d\uff0b\uff20]")  # some spreadsheets take the full-width signs too
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def failures(engine: Engine, run_id: str) -> Iterator[StepFailure]:
    """Those that failed, or if none did, those that were cancelled. Only the search for the run is done at once."""
    return _failures(open_run(engine, run_id))


def _failures(run: StoredRun) -> Iterator[StepFailure]:
    root = StoredRun(run.engine, run.reader, ROOT) if run.position else run
    for are_cancelled in (False, True):
        stops = chain.from_iterable(Stops(root).pages())
        pages = chunks((stop for stop in stops if stop.was_cancelled == are_cancelled), PAGE)
        if first := next(pages, None):
            paths = Counter(stop.path for stop in first)
            for page, following in pairwise(chain([first], pages, [[]])):
                paths.update(stop.path for stop in following)  # since namesakes may lie on both sides of a page's end
                yield from _shown(run, page, paths, is_all=page is first and not following)
            return


def _shown(run: StoredRun, page: list[Stop], paths: Counter[str], *, is_all: bool) -> Iterator[StepFailure]:
    """Each under the shortest name that no other has. Among several pages, a step of a child run has its path."""
    names = Counter(stop.name for stop in page)
    own = [stop for stop in page if run.position in (ROOT, *(one.row.entry.position for one in stop.callers))]
    for stop, step in zip(own, History(run).attempts([stop.row for stop in own]) if own else [], strict=True):
        is_plain = not stop.name or (is_all and names[stop.name] == 1)
        name = stop.name if is_plain else stop.path if paths[stop.path] == 1 else step.id
        yield StepFailure(name, step.input, _error_of(step), step.traceback, step)


def _error_of(step: StepRecord) -> str:
    has_finished = step.late and step.late.status is StepStatus.COMPLETED
    return (step.reason or "cancelled") + (", but its task finished after all" if has_finished else "")


def failures_csv(found: Iterable[StepFailure]) -> Iterator[str]:
    """A heading and a line for each, in which no cell is a formula to a spreadsheet or a command to a terminal."""
    rows = ((one.step, one.attempt.status, one.error, dumps(one.input).decode(), one.attempt.id) for one in found)
    for row in chain([("step", "status", "error", "input", "id")], rows):
        line = StringIO()
        csv.writer(line, quoting=csv.QUOTE_ALL).writerow(map(_cell, row))
        yield line.getvalue()


def _cell(text: str) -> str:
    quoted = f"'{text}" if _FORMULA.match(text) else text
    return _CONTROL.sub(lambda found: json.dumps(found[0])[1:-1], quoted)
