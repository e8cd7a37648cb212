"""A lane's own state, in `Scope.data`: its variables, and the node that it ran last."""

from collections.abc import Callable, Mapping

from orchestrator.dialects.cells import pack
from orchestrator.plan import Scope
from orchestrator.values import NOTHING, Json

# One of `value`, `kept` and `lanes_of`, or none if it stands for nothing; and `by`, the step of a VariableAssignment.
Binding = dict[str, Json]
Frame = dict[str, Binding]  # the outermost is the run's, and each open loop has another


def holding(scope: Scope, value: Json) -> Binding:
    if value is NOTHING:
        return {}
    cell = pack(scope, value, small_bytes=200)
    if isinstance(cell, str):
        return {"kept": cell}
    return {"value": value} if len(cell) == 1 else {"kept": scope.keep(cell[1].encode())}


def assigned(scope: Scope, value: Json, step: str) -> Binding:
    return holding(scope, value) | {"by": step}


def lanes_of(join_step: str) -> Binding:
    return {"lanes_of": join_step}


def _frames(scope: Scope) -> list[Frame]:
    frames: list[Frame] = scope.data["frames"] if scope.data else [{}]
    return frames


def _store(scope: Scope, frames: list[Frame], last: str | None = None) -> None:
    scope.data = {"frames": frames, "last": last or last_node(scope)}


def last_node(scope: Scope) -> str:
    return scope.data["last"] if scope.data else ""


def ran(scope: Scope, node_id: str) -> None:
    _store(scope, _frames(scope), node_id)


def read(scope: Scope, name: str, *, depth: int | None = None) -> Json:
    """A variable, or NOTHING. With `depth`, as the loop that is nested that deep sees it."""
    frames = _frames(scope)[: None if depth is None else depth + 1]
    binding = next((frame[name] for frame in reversed(frames) if name in frame), {})
    if "lanes_of" in binding and (join := scope.step(binding["lanes_of"])):
        return list(join.output["lane_outputs"].values())
    return scope.kept(binding["kept"]) if "kept" in binding else binding.get("value", NOTHING)


def bind(scope: Scope, bindings: Mapping[str, Binding], *, local: bool = False) -> None:
    """Set variables for the rest of the lane, or with `local` until the innermost loop ends."""
    frames = _frames(scope)
    if local:
        _store(scope, [*frames[:-1], {**frames[-1], **bindings}])
    else:
        inner = ({name: frame[name] for name in frame if name not in bindings} for frame in frames[1:])
        _store(scope, [{**frames[0], **bindings}, *inner])


def assignments(scope: Scope) -> Frame:
    """The variables that nodes have assigned."""
    return {name: binding for frame in _frames(scope) for name, binding in frame.items() if "by" in binding}


def forget(scope: Scope, is_stale: Callable[[str], object]) -> None:
    _store(scope, [{name: frame[name] for name in frame if not is_stale(name)} for frame in _frames(scope)])


def open_loop(scope: Scope) -> None:
    _store(scope, [*_frames(scope), {}])


def close_loop(scope: Scope) -> None:
    _store(scope, _frames(scope)[:-1])
