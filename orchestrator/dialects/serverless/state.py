"""A lane's values, as cells in named slots of `Scope.data`."""

from collections.abc import Mapping

from orchestrator.dialects.cells import Cell, pack, unpack
from orchestrator.plan import Scope
from orchestrator.values import Json

VALUE = "value"  # what flows from task to task
CONTEXT = "context"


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
