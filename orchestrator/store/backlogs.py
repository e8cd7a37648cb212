"""What waits on a route: lanes that are sent or parked, and the branches that wide forks have behind them."""

from collections.abc import Iterator
from itertools import count, islice
from operator import attrgetter
from typing import NamedTuple

from orchestrator.plan import RunStatus
from orchestrator.store.connection import Connection
from orchestrator.store.format import fields
from orchestrator.store.format.ids import LaneId, Millis, Position, fork_of, split_ref
from orchestrator.store.reader import RunReader
from orchestrator.store.transitions import CHUNK, Transitions

_FORKS_COMPARED = 100  # for the oldest lane. A backlog goes in rounds, so that one is near its front.


class Backlog(NamedTuple):
    route: str
    steps: int
    # The step that has waited longest.
    run: str
    label: str
    since: Millis


def backlog_of(store: Transitions, route: str) -> Backlog | None:
    firsts: dict[tuple[str, Position], LaneId] = {}
    steps = 0
    for run, lane in waiting_on(store.connection, route):
        firsts.setdefault((run, fork_of(lane)), lane)
        steps += 1
    steps += sum(_unadmitted(RunReader(store, run), fork, route) for run, fork in firsts if fork)
    lanes = (store.inspect(run, lane) for (run, _), lane in islice(firsts.items(), _FORKS_COMPARED))
    oldest = min((lane for lane in lanes if lane), key=attrgetter("since"), default=None)
    return Backlog(route, steps, oldest.run, oldest.label, oldest.since) if oldest else None


def waiting_on(connection: Connection, route: str) -> Iterator[tuple[str, LaneId]]:
    for part in ("ready", "backlog"):
        for first in count(step=CHUNK):
            refs = connection.command("ZRANGE", f"{connection.prefix}{part}:{route}", first, first + CHUNK - 1)
            yield from map(split_ref, refs)
            if len(refs) < CHUNK:
                break


def _unadmitted(reader: RunReader, position: Position, route: str) -> int:
    """The branches that a fork would admit to this route if it had the slots."""
    fork = reader.get(fields.FORK, position)
    if not fork or not fork.is_wide or fork.is_over or reader.get(fields.STATUS) is not RunStatus.RUNNING:
        return 0
    if (reader.get(fields.FIRST_ROUTES, position) or [[""]])[0][0] != route:
        return 0
    left = fork.width - fork.done - fork.failed - fork.active
    return min(left, fork.limit - fork.active) if fork.limit else left
