"""`$data`. Its slot holds a cell for each key, so that reading a small value never costs the large ones."""

from collections.abc import Mapping

from orchestrator.dialects.serverless import state
from orchestrator.dialects.serverless.expressions import Keys
from orchestrator.plan import Scope
from orchestrator.values import Json

DATA = "data"
CALLED = "called"  # whether another Zigflow workflow started this one and waits for it

_SHARED = (state.VALUE, state.CONTEXT, DATA)


def read(scope: Scope, keys: Keys) -> dict[str, Json]:
    cells = state.read(scope, DATA) or {}
    return {key: state.unpack(scope, cell) for key, cell in cells.items() if keys is None or key in keys}


def merge(scope: Scope, values: Mapping[str, Json]) -> None:
    added = {key: state.pack(scope, value) for key, value in values.items()}
    state.write(scope, DATA, (state.read(scope, DATA) or {}) | added)


def snapshot(scope: Scope) -> dict[str, state.Cell]:
    return {slot: state.cell(scope, slot) for slot in _SHARED}


def for_child(scope: Scope) -> Json:
    return snapshot(scope) | {CALLED: [True]}


def for_independent_run(scope: Scope) -> Json:
    """With every value written out, since it cannot read what this run has kept."""
    data = {key: [value] for key, value in read(scope, None).items()}
    return {DATA: [data], **{slot: [state.read(scope, slot)] for slot in (state.VALUE, state.CONTEXT)}}
