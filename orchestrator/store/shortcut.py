"""The commit of a wide fork's branch that was one step, by lua/shortcut.lua. That is most of all commits."""

from bisect import bisect_left

import msgspec

from orchestrator.store.connection import Connection
from orchestrator.store.format import brief
from orchestrator.store.format.fields import ENTRY, INPUT, LANE, NEWEST, OUTPUT
from orchestrator.store.format.ids import LaneId, entry_key, fork_of, in_run
from orchestrator.store.format.records import Entry
from orchestrator.store.format.states import Lane
from orchestrator.store.metrics import BOUNDS

_BUCKETS = (*map(str, BOUNDS), "inf")

_encode = msgspec.json.Encoder().encode


class Done(msgspec.Struct):
    """A branch's one step, with its values as they are stored."""

    entry: Entry
    name: str  # without the suffix of any loop
    input: bytes
    output: bytes
    result: bytes  # the branch's own, if its fork gathers one


class Next(msgspec.Struct):
    """The branch that the claim has now. It began as the last one ended."""

    steps: int  # of the whole run
    lane: LaneId
    item: bytes


def commit(connection: Connection, lane: Lane, done: Done) -> Next | None:
    """Returns None if nothing was written."""
    entry, key = done.entry, entry_key(lane.id, 0)
    values = ENTRY.encode(entry), done.input, done.output, done.result
    is_small = len(done.input) + len(done.output) + len(done.result) <= brief.MOST_BYTES
    ended = brief.encode(lane.born, entry.ended, values if is_small else ())
    writes: list[bytes | str] = [LANE.prefix + lane.id, ended, NEWEST.prefix + in_run(entry.run, done.name), key]
    if done.name != entry.name:
        writes += NEWEST.prefix + in_run(entry.run, entry.name), key
    if not is_small:
        names = ENTRY.prefix + key, INPUT.prefix + key, OUTPUT.prefix + key, OUTPUT.prefix + lane.id
        writes += (one for pair in zip(names, values, strict=True) if pair[1] for one in pair)
    run, claim, now, duration = lane.run, lane.claim, entry.ended, max(0, entry.ended - entry.started)
    series = f"step COMPLETED {_BUCKETS[bisect_left(BOUNDS, duration)]} {entry.kind}"
    request = (run, fork_of(lane.id), lane.id, claim, entry.run, series, str(now))
    answer = connection.script("shortcut", _encode((*request, entry.kind, duration) if duration else request), writes)
    return Next(answer[0], answer[1].decode(), answer[2]) if answer else None
