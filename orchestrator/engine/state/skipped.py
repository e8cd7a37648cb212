"""The steps that an operator has skipped before they were reached. Each waits as an entry that is in no lane."""

from orchestrator.store.format import fields, ids
from orchestrator.store.format.ids import EntryKey, Position
from orchestrator.store.format.records import Entry
from orchestrator.store.reader import RunReader


def ahead(reader: RunReader, run: Position, count: int) -> list[tuple[EntryKey, Entry]]:
    """Of a root run's first `count` skips, those in one run whose steps have still not been reached."""
    keys = ids.skip_keys(count)
    own = [
        (key, one) for key, one in zip(keys, reader.get_many(fields.ENTRY, keys), strict=True) if one and one.run == run
    ]
    reached = reader.get_many(fields.NEWEST, (ids.in_run(run, entry.name) for _, entry in own))
    return [skip for skip, newest in zip(own, reached, strict=True) if not newest]
