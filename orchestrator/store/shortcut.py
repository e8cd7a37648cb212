"""The commit of a wide fork's branch that was one step, by lua/shortcut.lua. That is most of all commits."""

from bisect import bisect_left

from orchestrator.store.connection import Connection
from orchestrator.store.format import brief
from orchestrator.store.format.fields import ENTRY, INPUT, NEWEST, OUTPUT
from orchestrator.store.format.ids import LaneId, entry_key, in_run
from orchestrator.store.format.records import Entry
from orchestrator.store.format.states import Lane
from orchestrator.store.metrics import BOUNDS

_BUCKETS = (*(b"%d" % bound for bound in BOUNDS), b"inf")

Values = tuple[bytes, bytes, bytes]  # as they are stored: the step's input and output, and any result of its branch
Taken = tuple[LaneId, bytes, int]  # the branch that the claim has now, its item, and the steps of the whole run


def commit(connection: Connection, lane: Lane, entry: Entry, suffix: str, values: Values) -> Taken | None:
    """Returns None if nothing was written. `suffix` is what loops have added to the step's name."""
    stored, duration = ENTRY.encode(entry), max(0, entry.ended - entry.started)
    fields: list[bytes | str] = []
    if len(ended := brief.encode(lane.born, entry.ended, stored, *values)) > brief.MOST_BYTES:
        ended, key = brief.encode_times(lane.born, entry.ended), entry_key(lane.id, 0)
        names = ENTRY.name(key), INPUT.name(key), OUTPUT.name(key), OUTPUT.name(lane.id)
        fields += (one for pair in zip(names, (stored, *values), strict=True) if pair[1] for one in pair)
    if suffix:
        fields += NEWEST.name(in_run(entry.run, entry.name.removesuffix(suffix))), entry_key(lane.id, 0)
    bucket = _BUCKETS[bisect_left(BOUNDS, duration)]
    step = lane.run, lane.id, lane.claim, entry.run, entry.kind, entry.name, entry.ended, bucket, duration, ended
    answer = connection.script("shortcut", (*step, *fields) if fields else step)
    return (answer[0].decode(), answer[1], answer[2]) if answer else None
