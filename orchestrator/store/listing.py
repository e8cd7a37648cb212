"""The lists of root runs, newest first: of all, by status, and by each name that a run is listed under."""

from collections.abc import Iterator
from typing import NamedTuple

from orchestrator.plan.source import digest
from orchestrator.store.connection import Connection
from orchestrator.store.format.ids import SEPARATOR
from orchestrator.values import deserialize, serialize

_PAGE = 500
_START_KEY = f"{SEPARATOR}key:"


class Filters(NamedTuple):
    """Which runs are meant. Times are those of their starts, from `since` and before `until`."""

    workflow: str | None = None
    status: str | None = None
    correlation_id: str | None = None
    since: int | None = None
    until: int | None = None


def correlation_names(correlation_id: str | None) -> list[str]:
    """What a run is listed under beside its workflow's names. An id may be long, and may hold a credential."""
    return [] if correlation_id is None else [SEPARATOR + digest(correlation_id.encode())]


def parent_name(workflow: str) -> str:
    """What a run is listed under once it has a child run of a workflow, or with "" of any."""
    return SEPARATOR * 2 + workflow


def start_key_name(workflow: str, key: str) -> str:
    """What the runs of a workflow that were started with a key are listed under."""
    return _START_KEY + digest(serialize([workflow, key]))


def lasting_names(connection: Connection, run: str) -> list[str]:
    """Those of a run that neither its definition nor its correlation id gives it."""
    names = deserialize(connection.command("HGET", f"{connection.prefix}run-names", run) or b"[]")
    return [name for name in names if name.startswith((_START_KEY, parent_name("")))]


def run_ids(connection: Connection, filters: Filters) -> Iterator[str]:
    return (run for run, _ in run_starts(connection, filters))


def run_starts(connection: Connection, filters: Filters) -> Iterator[tuple[str, int]]:
    """The runs that pass every filter, with their start times. The shortest list is read, and the others are only
    asked about its runs."""
    runs = f"{connection.prefix}runs"
    names = [*filter(None, [filters.workflow]), *correlation_names(filters.correlation_id)]
    keys = [f"{runs}:name:{name}" for name in names] + ([f"{runs}:status:{filters.status}"] if filters.status else [])
    earliest = "-inf" if filters.since is None else str(filters.since)
    latest = "+inf" if filters.until is None else f"({filters.until}"
    if keys[1:]:
        keys.sort(key=lambda key: connection.command("ZCOUNT", key, earliest, latest))
    for page in pages(connection, keys[0] if keys else runs, earliest, latest):
        found = list(page)
        for other in keys[1:]:
            scores = connection.command("ZMSCORE", other, *found) if found else []
            found = [run for run, score in zip(found, scores, strict=True) if score is not None]
        yield from ((run, page[run]) for run in found)


def pages(connection: Connection, key: str, earliest: str = "-inf", latest: str = "+inf") -> Iterator[dict[str, int]]:
    """A list's runs with their start times. A page begins at a time, so runs that come and go make it skip none."""
    seen: set[str] = set()  # at the time where the last page ended
    while True:
        most = _PAGE + len(seen)
        found = connection.command("ZREVRANGEBYSCORE", key, latest, earliest, "WITHSCORES", "LIMIT", 0, most)
        times = {run.decode(): int(score) for run, score in zip(found[::2], found[1::2], strict=True)}
        if page := {run: time for run, time in times.items() if run not in seen}:
            yield page
        if len(times) < most:
            return
        last = min(times.values())
        latest, seen = str(last), {run for run, time in times.items() if time == last}
