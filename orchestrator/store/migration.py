"""What format 1 did not store, worked out from what it did."""

import re

from orchestrator.store import fields
from orchestrator.store.connection import Connection

_STARTED_HANDLER = re.compile(rb'"conductor\.failure_workflow":"([0-9a-f-]{36})"')
_SCANNED = 2000


def mark_handled_failure(connection: Connection, run: str) -> None:
    """Note on a run of format 1 that a failure workflow has started. Only its output, or a child run's, says so."""
    key = f"{connection.prefix}run:{run}"
    if any(connection.command("HMGET", key, "format", "handled")):
        return
    cursor = b"0"
    while True:
        cursor, found = connection.command("HSCAN", key, cursor, "MATCH", f"{fields.RUN_OUTPUT}*", "COUNT", _SCANNED)
        if started := next(filter(None, map(_STARTED_HANDLER.search, found[1::2])), None):
            connection.command("HSET", key, "handled", started[1])
        if started or cursor == b"0":
            return
