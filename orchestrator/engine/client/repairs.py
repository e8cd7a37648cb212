"""Finding the steps that a retry's `skip`, `outputs` and `inputs` name."""

import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, islice
from typing import Any

from orchestrator.engine.client import arguments, remedies
from orchestrator.engine.records.history import History
from orchestrator.engine.records.stops import PAGE, Stop, Stops
from orchestrator.engine.records.stored import StoredRun
from orchestrator.errors import NotFound, Refused, did_you_mean
from orchestrator.record import Remedy
from orchestrator.store.format import ids
from orchestrator.store.format.ids import EntryKey
from orchestrator.store.format.records import Repair
from orchestrator.store.transitions import chunks

_NAMES_COMPARED = 2000  # for a suggestion
_NAMES_SHOWN = 3
_NUMBER = re.compile(r"\d+")


def asked_for(skip: Any, outputs: Any, inputs: Any) -> dict[str, Repair]:
    """A caller's arguments, by the names that it gave."""
    if isinstance(skip, bytes | Mapping) or not isinstance(skip, Iterable):
        raise Refused("skip should be a list of steps' names")
    names = dict.fromkeys(arguments.text(one, "a step's name") for one in ([skip] if isinstance(skip, str) else skip))
    asked = dict.fromkeys(names, Repair(Remedy.SKIPPED))
    for remedy, what, values in ((Remedy.SETTLED, "output", outputs), (Remedy.CORRECTED, "input", inputs)):
        if not isinstance(values, Mapping):
            raise Refused(f"{what}s should be a dict from a step's name to its {what}")
        for given, value in values.items():
            if (name := arguments.text(given, "a step's name")) in asked:
                raise Refused(f"the step {name!r} cannot be both {asked[name].remedy} and {remedy}")
            asked[name] = Repair(remedy, arguments.value(value, f"the {what} of {name!r}"))
    return asked


def resolve(run: StoredRun, asked: Mapping[str, Repair], force: bool) -> dict[EntryKey, Repair]:
    """The repairs by the attempt that each is for. Raises NotFound or Refused unless all of them can be made."""
    stops = _find(run, asked)
    named: dict[EntryKey, str] = {}
    for name, stop in stops.items():
        if (other := named.setdefault(stop.row.key, name)) != name:
            raise Refused(f"{other!r} and {name!r} are the same step")
    for name, stop in stops.items():
        if outer := next((named[one.row.key] for one in stop.callers if one.row.key in named), None):
            raise Refused(f"the step {name!r} is inside {outer!r}; repair one or the other")
        remedies.check_kind(run, name, stop, asked[name].remedy)
    unforced = {name: stop for name, stop in stops.items() if not force or asked[name].remedy is Remedy.CORRECTED}
    remedies.check_outcomes(run, unforced)
    repairs, settlements = {}, remedies.Settlements(run)
    for name, stop in stops.items():
        is_settled = asked[name].remedy is Remedy.SETTLED
        repairs[stop.row.key] = settlements.typed(stop, asked[name].value) if is_settled else asked[name]
    for page in chunks((name for name in stops if asked[name].remedy is Remedy.CORRECTED), PAGE):
        for name, shown in zip(page, History(run).attempts([stops[name].row for name in page]), strict=True):
            key = stops[name].row.key
            repairs[key] = remedies.correction(run, name, stops[name], shown.input, asked[name].value)
            if repairs[key].remedy and not force:
                remedies.check_child(run, name, stops[name])
    return repairs


def _candidates(run: StoredRun) -> Iterator[tuple[tuple[bool, bool], Stop]]:
    """Each with its rank where names collide: what failed before what was cancelled, and a step before its callers."""
    for stop in chain.from_iterable(Stops(run).pages()):
        if stop.row.key:
            yield (stop.was_cancelled, False), stop
        yield from (((stop.was_cancelled, True), caller) for caller in stop.callers)


def _id(run: StoredRun, stop: Stop) -> str:
    return ids.step_id(run.reader.root, stop.row.entry.position)


def _find(run: StoredRun, asked: Mapping[str, Repair]) -> dict[str, Stop]:
    found: dict[str, tuple[tuple[bool, ...], dict[EntryKey, Stop]]] = {}
    for own_rank, stop in _candidates(run):
        for name in asked.keys() & {stop.name, stop.path, _id(run, stop)}:
            rank = (*own_rank, name != stop.path)  # a step of the root run has no longer name than its own
            if name not in found or rank < found[name][0]:
                found[name] = rank, {}
            if rank == found[name][0] and len(found[name][1]) < _NAMES_SHOWN:
                found[name][1][stop.row.key] = stop
    for name in asked:
        if name not in found:
            raise NotFound(f"run {run.id} has no failed step {name!r}{_hint(run, name)}")
        if len(stops := list(found[name][1].values())) > 1:
            paths = {stop.path for stop in stops}
            better = sorted(paths) if len(paths) == len(stops) else [_id(run, stop) for stop in stops]
            raise Refused(f"several failed steps are named {name!r}; say which, as in {', '.join(map(repr, better))}")
    return {name: next(iter(found[name][1].values())) for name in asked}


def _hint(run: StoredRun, name: str) -> str:
    ranked = sorted(islice(_candidates(run), _NAMES_COMPARED), key=lambda one: one[0])
    paths = list(dict.fromkeys(stop.path for _, stop in ranked))
    passes = (stop.name for _, stop in ranked if stop.row.entry.iteration and stop.name.startswith(name))
    if meant := next(passes, None):
        return f"; did you mean {meant!r}?"
    some = ", ".join(map(repr, paths[:_NAMES_SHOWN])) + (", ..." if paths[_NAMES_SHOWN:] else "")
    # A name with other numbers is another item, and no misspelling.
    alike = [
        one for one in (*paths, *(stop.name for _, stop in ranked)) if _NUMBER.findall(one) == _NUMBER.findall(name)
    ]
    return did_you_mean(name, alike) or (some and f"; it stopped at {some}")
