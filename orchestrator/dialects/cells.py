"""Values for `Scope.data`, which is stored with every commit.

A cell is `[value]` if the value is small, or else the key that it is kept by. `Scope.data` forgets which keys are
missing ones, so a small value that has any is `[None, its serialized text]`.
"""

from orchestrator.plan import Scope
from orchestrator.values import Json, deserialize, serialize, serialize_struct

Cell = list[Json] | str


def pack(scope: Scope, value: Json, small_bytes: int = 1024) -> Cell:
    encoded = serialize(value)
    return written_out(value, encoded) if len(encoded) <= small_bytes else scope.keep(encoded)


def written_out(value: Json, encoded: bytes = b"") -> Cell:
    """A cell that any run can read. `encoded` is the value serialized, if that is at hand."""
    encoded = encoded or serialize(value)
    has_missing_keys = b'":null' in encoded and encoded != serialize_struct(value)
    return [None, encoded.decode()] if has_missing_keys else [value]


def unpack(scope: Scope, cell: Cell) -> Json:
    if isinstance(cell, str):
        return scope.kept(cell)
    return cell[0] if len(cell) == 1 else deserialize(cell[1].encode())
