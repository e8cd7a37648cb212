"""The migration from format 1, with lua/lib/migration.lua. A field is upgraded when it fails to decode, and is stored
anew only when it next changes. So each call is bounded, and there is nothing to run, to wait for or to interrupt."""

import re
from contextlib import suppress
from typing import Any, TypeVar

import msgspec

from orchestrator.store import listing, pipeline
from orchestrator.store.connection import Connection
from orchestrator.store.format import fields
from orchestrator.store.format.fields import Field
from orchestrator.store.format.ids import ROOT
from orchestrator.store.run_hash import RunHash
from orchestrator.values import Json, as_text, deserialize, serialize_struct

T = TypeVar("T")

_STARTED_HANDLER = re.compile(rb'"conductor\.failure_workflow":"([0-9a-f-]{36})"')
_INDEXED_AT_ONCE = 200
_RENAMED = {
    "place": "position",
    "awaits_signal": "has_worked",
    "lap": "loop_count",
    "highest_lap": "highest_loop_count",
}


def decode(connection: Connection, field: Field[T], stored: bytes) -> T:
    """A field of any format."""
    try:
        return field.decode(stored)
    except msgspec.ValidationError:
        return field.decode(_upgraded(connection, field, stored))


def _upgraded(connection: Connection, field: Field[Any], stored: bytes) -> bytes:
    """A field of format 1 as the current format would store it."""
    if field in (fields.LANE, fields.FORK):
        answer: list[bytes] = connection.script("upgrade", (b"{}", 0, stored))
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
    stored = RunHash(connection, run)
    if any(stored.get_many(["format", "handled"])):
        return
    stored.unpack()
    searched = (_STARTED_HANDLER.search(output) for _, output in pipeline.scan_hash(connection, key, outputs))
    if started := next(filter(None, searched), None):
        connection.command("HSET", key, "handled", started[1])


def index_correlation_ids(connection: Connection) -> None:
    """List the runs of format 1 by their correlation ids, oldest first, going on from wherever this last stopped.

    An older release starts no run once a newer has, so the first run of a later format is the end of the work.
    """
    runs, mark = f"{connection.prefix}runs", f"{connection.prefix}runs:indexed"
    reached, skip = connection.command("GET", mark) or b"-inf", 0
    while reached != b"+inf":
        found = connection.command(
            "ZRANGEBYSCORE", runs, reached, "+inf", "WITHSCORES", "LIMIT", skip, _INDEXED_AT_ONCE
        )
        if not found:
            return
        ids, times = [run.decode() for run in found[::2]], found[1::2]
        wanted = (("HMGET", f"{connection.prefix}run:{run}", "format", fields.HEADER.name(ROOT)) for run in ids)
        stored = dict(zip(ids, pipeline.answers(connection, wanted), strict=True))
        names = {run: name for run, (later, header) in stored.items() if not later for name in _names_in(header)}
        connection.script("index", (serialize_struct({"names": names}), 0))
        skip = times.count(times[-1]) + (skip if times[-1] == reached else 0)
        reached = b"+inf" if any(later for later, _ in stored.values()) else times[-1]
        connection.command("SET", mark, reached)


def _names_in(header: bytes | None) -> list[str]:
    with suppress(msgspec.DecodeError):  # whoever shows the run will say so
        given = deserialize(header or b"{}").get("correlation_id")
        return listing.correlation_names(None if given is None else as_text(given))
    return []
