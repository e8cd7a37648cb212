"""A lane's values, in named slots of `Scope.data`.

That is stored with every commit, so a slot holds a cell: `[value]` if it is small, or else the key that it is kept by.
`Scope.data` forgets which keys are missing ones, so a small value that has any is `[None, its serialized text]`.
"""

from collections.abc import Mapping

from orchestrator.plan import Scope
from orchestrator.values import Json, deserialize, serialize, serialize_struct

VALUE = "value"  # what flows from task to task
CONTEXT = "context"

Cell = list[Json] | str

_SMALL_BYTES = 1024


def pack(scope: Scope, value: Json) -> Cell:
    encoded = serialize(value)
    return _inline(value, encoded) if len(encoded) <= _SMALL_BYTES else scope.keep(encoded)


def written_out(value: Json) -> Cell:
    """A cell that any run can read."""
    return _inline(value, serialize(value))


def _inline(value: Json, encoded: bytes) -> Cell:
    has_missing_keys = b'":null' in encoded and encoded != serialize_struct(value)
    return [None, encoded.decode()] if has_missing_keys else [value]


def unpack(scope: Scope, cell: Cell) -> Json:
    if isinstance(cell, str):
        return scope.kept(cell)
    return cell[0] if len(cell) == 1 else deserialize(cell[1].encode())


def cell(scope: Scope, slot: str) -> Cell:
    """A slot that was never written holds null."""
    found: Cell = (scope.data or {}).get(slot, [None])
    return found


def read(scope: Scope, slot: str) -> Json:
    return unpack(scope, cell(scope, slot))


def put(scope: Scope, cells: Mapping[str, Cell]) -> None:
    scope.data = {**(scope.data or {}), **cells}


def write(scope: Scope, slot: str, value: Json) -> None:
    put(scope, {slot: pack(scope, value)})


def copy(scope: Scope, source: str, target: str) -> None:
    put(scope, {target: cell(scope, source)})


def flowing(scope: Scope) -> Json:
    return read(scope, VALUE)


def hand_on(scope: Scope, value: Json) -> None:
    write(scope, VALUE, value)
