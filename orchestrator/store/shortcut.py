"""The commit of a wide fork's branch that was one step, by lua/shortcut.lua. That is most of all commits."""

from bisect import bisect_left
from collections.abc import Sequence

import msgspec

from orchestrator.store.connection import Connection
from orchestrator.store.format.ids import fork_of
from orchestrator.store.format.states import Lane
from orchestrator.store.metrics import BOUNDS
from orchestrator.store.requests import Claimed, Commit, Ended, Reply, Result

_DONE = Ended(outcome="done")
_BUCKETS = (*map(str, BOUNDS), "inf")
_MOST_WRITES = 100

_encode = msgspec.json.Encoder().encode


def applies(request: Commit) -> bool:
    """As far as the caller can tell. A lane has turn 1 only while it runs under the claim that it was handed to."""
    if not (request.turn == 1 and (request.take or request.take_if_alone) and request.move == _DONE):
        return False
    return (
        request.steps == request.count == len(request.ended_steps) == 1
        and request.ended_steps[0][1] == "COMPLETED"
        and request.ended_steps[0][2] >= 0
        and request.writes < _MOST_WRITES
        and not (request.variables or request.undos or request.starts or request.arrivals or request.staged)
    )


def commit(connection: Connection, request: Commit, payloads: Sequence[bytes | str]) -> Reply[Result] | None:
    """None if nothing was written, so that the commit is still to be made."""
    ((task, _, duration),), (in_run,), skew = request.ended_steps, request.progress, connection.skew
    run, lane, claim, bucket = request.run, request.lane, request.claim, _BUCKETS[bisect_left(BOUNDS, duration)]
    asked = _encode((run, fork_of(lane), lane, claim, in_run, task, bucket, duration, request.take_if_alone or False))
    if not (answer := connection.script("shortcut", asked, payloads, skew)):
        return None
    now, steps, taken, item = answer
    connection.set_clock(now - skew)
    id = taken.decode()
    running = Lane(state="running", turn=1, run=run, id=id, target=id, born=now, since=now, has_slot=True, claim=claim)
    return Reply(now, Claimed(running, steps, None, [b"", item, b""]))
