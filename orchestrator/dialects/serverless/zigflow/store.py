"""`$data`. Its slot holds a cell for each key, so that reading a small value never costs the large ones.
A key that stands for nothing has None."""

from collections.abc import Callable, Mapping
from functools import partial

from orchestrator.dialects.cells import Cell, pack, unpack, written_out
from orchestrator.dialects.serverless import state
from orchestrator.dialects.serverless.expressions import Keys
from orchestrator.plan import Scope
from orchestrator.values import NOTHING, Json, MissingKey, with_missing_keys

DATA = "data"
CALLED = "called"  # whether another Zigflow workflow started this one and waits for it

_SHARED = (state.VALUE, state.CONTEXT, DATA)


def read(scope: Scope, keys: Keys) -> dict[str, Json]:
    cells = state.read(scope, DATA) or {}
    wanted = {key: cell for key, cell in cells.items() if keys is None or key in keys}
    return with_missing_keys({key: unpack(scope, cell) if cell else NOTHING for key, cell in wanted.items()})


def _cells(values: Mapping[str, Json], pack: Callable[[Json], Cell]) -> dict[str, Cell | None]:
    return {
        str(key): None if value is None and type(key) is MissingKey else pack(value) for key, value in values.items()
    }


def merge(scope: Scope, values: Mapping[str, Json]) -> None:
    added = _cells(values, partial(pack, scope))
    state.write(scope, DATA, (state.read(scope, DATA) or {}) | added)


def snapshot(scope: Scope) -> dict[str, Cell]:
    return {slot: state.cell(scope, slot) for slot in _SHARED}


def for_child(scope: Scope) -> Json:
    return snapshot(scope) | {CALLED: [True]}


def for_independent_run(scope: Scope) -> Json:
    """With every value written out, since it cannot read what this run has kept."""
    flowing = {slot: written_out(state.read(scope, slot)) for slot in (state.VALUE, state.CONTEXT)}
    return {DATA: [_cells(read(scope, None), written_out)], **flowing}
