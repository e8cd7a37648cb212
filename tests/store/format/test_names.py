"""Renaming an attribute must not rename what is stored. Give the field `name=` with its old name instead."""

import json
from enum import Enum
from pathlib import Path

from msgspec import inspect

from orchestrator.plan import Failure
from orchestrator.store import catalog, workers
from orchestrator.store.format import cursor, fields, records, states

PINNED = Path(__file__).with_name("names.json")
STORED = [cursor.Cursor, records.Header, records.Entry, records.Late, states.Lane, states.StoredFork, Failure]
STORED += [records.Repair, states.Counts]
STORED += [workers.Profile, workers.KnownTask, catalog.Edition, records.Undo]


def collect(kind, found):
    if isinstance(kind, inspect.StructType | inspect.NamedTupleType) and kind.cls.__name__ not in found:
        tag = [f"type={kind.tag}"] if getattr(kind, "tag", None) else []
        found[kind.cls.__name__] = " ".join([*tag, *(field.encode_name for field in kind.fields)])
        for field in kind.fields:
            collect(field.type, found)
    elif isinstance(kind, inspect.EnumType) and issubclass(kind.cls, Enum):
        found[kind.cls.__name__] = " ".join(str(member.value) for member in kind.cls)
    for inner in (*getattr(kind, "types", ()), *filter(None, [getattr(kind, "item_type", None)])):
        collect(inner, found)


def stored_names():
    found = {"fields": " ".join(one.prefix for one in vars(fields).values() if isinstance(one, fields.Field))}
    for kind in inspect.multi_type_info(STORED):
        collect(kind, found)
    return found


def test_every_stored_name_is_pinned():
    assert stored_names() == json.loads(PINNED.read_text())
