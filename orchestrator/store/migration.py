"""The migration from format 1, with lua/lib/migration.lua. A field is upgraded when it fails to decode, and is stored
anew only when it next changes. So each call is bounded, and there is nothing to run, to wait for or to interrupt."""

import re
from typing import Any

from orchestrator.store.connection import Connection
from orchestrator.store.format import fields
from orchestrator.store.format.fields import Field
from orchestrator.values import Json, as_text, deserialize, serialize_struct

_STARTED_HANDLER = re.compile(rb'"conductor\.failure_workflow":"([0-9a-f-]{36})"')
_SCANNED = 2000
_RENAMED = {
    "place": "position",
    "awaits_signal": "has_worked",
    "lap": "loop_count",
    "highest_lap": "highest_loop_count",
}


def upgraded(connection: Connection, field: Field[Any], stored: bytes) -> bytes:
    """A field of format 1 as the current format would store it."""
    if field in (fields.LANE, fields.FORK):
        answer: list[bytes] = connection.script("upgrade", b"{}", [stored])
        return answer[1]
    found = deserialize(stored)
    if field is fields.CURSOR:
        _upgrade_cursor(found)
    elif field is fields.HEADER and isinstance(found, dict) and "correlation_id" in found:  # it could be any value
        found["correlation_id"] = as_text(found["correlation_id"])
    return serialize_struct(found)


def _upgrade_cursor(cursor: Json) -> None:
    for debt in cursor.get("debts", ()):
        _upgrade_cursor(debt["scene"])
    cursor["frames"] = [_frame(frame) if frame["type"] == "step" else frame for frame in cursor.get("frames", ())]


def _frame(old: Json) -> Json:
    """Format 1 had one frame for every kind of step, which only its fields tell apart."""
    has_fork, has_child = [*old.get("entry", ())[13:15], False, False][:2]
    kinds = {
        "loop": "loop" in old,
        "try": "guard" in old,
        "fork": has_fork,
        "child": has_child,
        "pause": old.keys() & {"awaits_signal", "wake", "output"},
        "call": "entry" in old,
        "open": True,
    }
    flat = old | old.get("loop", {}) | old.get("guard", {}) | {"type": next(filter(kinds.get, kinds))}
    return {_RENAMED.get(name, name): value for name, value in flat.items()}


def mark_handled_failure(connection: Connection, run: str) -> None:
    """Note on a run of format 1 that a failure workflow has started. Only its output, or a child run's, says so."""
    key, outputs = f"{connection.prefix}run:{run}", fields.RUN_OUTPUT.name("*")
    if any(connection.command("HMGET", key, "format", "handled")):
        return
    cursor = b"0"
    while True:
        cursor, found = connection.command("HSCAN", key, cursor, "MATCH", outputs, "COUNT", _SCANNED)
        if started := next(filter(None, map(_STARTED_HANDLER.search, found[1::2])), None):
            connection.command("HSET", key, "handled", started[1])
        if started or cursor == b"0":
            return
