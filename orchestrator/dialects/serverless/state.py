"""A lane's values, in named slots of `Scope.data`.

That is stored with every commit, so a slot holds a cell: `[value]` if it is small, or else the key that it is kept by.
"""

from collections.abc import Mapping

from orchestrator.plan import Scope
from orchestrator.values import Json, serialize

VALUE = "value"  # what flows from task to task
CONTEXT = "context"

Cell = list[Json] | str

_SMALL_BYTES = 1024


def pack(scope: Scope, value: Json) -> Cell:
    encoded = serialize(value)
    return [value] if len(encoded) <= _SMALL_BYTES else scope.keep(encoded)


def unpack(scope: Scope, cell: Cell) -> Json:
    return scope.kept(cell) if isinstance(cell, str) else cell[0]


def cell(scope: Scope, slot: str) -> Cell:
    """A slot that was never written holds null."""
    found: Cell = (scope.data or {}).get(slot, [None])
    return found


def read(scope: Scope, slot: str) -> Json:
    return unpack(scope, cell(scope, slot))


def place(scope: Scope, cells: Mapping[str, Cell]) -> None:
    scope.data = {**(scope.data or {}), **cells}


def write(scope: Scope, slot: str, value: Json) -> None:
    place(scope, {slot: pack(scope, value)})


def copy(scope: Scope, source: str, target: str) -> None:
    place(scope, {target: cell(scope, source)})


def flowing(scope: Scope) -> Json:
    return read(scope, VALUE)


def hand_on(scope: Scope, value: Json) -> None:
    write(scope, VALUE, value)
