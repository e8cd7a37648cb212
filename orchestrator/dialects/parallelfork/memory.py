"""A lane's own state, in `Scope.data`: its variables, and the node that it ran last.

The state is stored with every commit, so a variable is bound to the step that recorded its value, not to the value.
"""

from collections.abc import Callable, Mapping

from orchestrator.plan import Scope
from orchestrator.values import Json

Binding = tuple[str, Json]
Frame = dict[str, Binding]  # the outermost is the run's, and each open loop has another


def constant(value: Json) -> Binding:
    return ("constant", value)


def assigned_by(step: str) -> Binding:
    return ("assignment", step)


def lanes_of(join_step: str) -> Binding:
    return ("lanes", join_step)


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
    """A variable, or None. With `depth`, as the loop that is nested that deep sees it."""
    frames = _frames(scope)[: None if depth is None else depth + 1]
    kind, value = next((frame[name] for frame in reversed(frames) if name in frame), constant(None))
    if kind == "constant":
        return value
    step = scope.step(value)
    assert step
    return step.input.get("value") if kind == "assignment" else list(step.output["lane_outputs"].values())


def bind(scope: Scope, bindings: Mapping[str, Binding], *, local: bool = False) -> None:
    """Set variables for the rest of the lane, or with `local` until the innermost loop ends."""
    frames = _frames(scope)
    if local:
        _store(scope, [*frames[:-1], {**frames[-1], **bindings}])
    else:
        inner = ({name: frame[name] for name in frame if name not in bindings} for frame in frames[1:])
        _store(scope, [{**frames[0], **bindings}, *inner])


def assignments(scope: Scope) -> dict[str, str]:
    """The variables that nodes have assigned, each with the step that did."""
    return {name: step for frame in _frames(scope) for name, (kind, step) in frame.items() if kind == "assignment"}


def forget(scope: Scope, is_stale: Callable[[str], object]) -> None:
    _store(scope, [{name: frame[name] for name in frame if not is_stale(name)} for frame in _frames(scope)])


def open_loop(scope: Scope) -> None:
    _store(scope, [*_frames(scope), {}])


def close_loop(scope: Scope) -> None:
    _store(scope, _frames(scope)[:-1])
