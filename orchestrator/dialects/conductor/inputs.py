"""Inputs that come in layers, and those that a dynamic fork shares among its branches."""

from orchestrator.plan import Scope
from orchestrator.spelling import Slip, misspellings
from orchestrator.values import Json, MissingKey, serialize

_LARGE_BYTES = 2048


def layered(under: dict[str, Json], over: dict[str, Json]) -> dict[str, Json]:
    """The keys of both. Those of `over` win, unless they stand for nothing."""
    if not under:
        return over
    merged = dict(under)
    for key, value in over.items():
        if value is None and type(key) is MissingKey and key in merged:
            continue
        if merged.get(key) is None:
            merged.pop(key, None)  # or the old key would keep its mark
        merged[key] = value
    return merged


def with_template(given: dict[str, Json], template: dict[str, Json]) -> dict[str, Json]:
    return layered(given, {key: value for key, value in template.items() if given.get(key) is None})


def slips(*layers: dict[str, Json]) -> tuple[Slip, ...]:
    """The keys that may have been meant to replace one of a lower layer, which nothing has replaced. Lowest first."""
    found: list[Slip] = []
    under: dict[str, Json] = {}
    for layer in layers:
        given = dict.fromkeys(key for key, value in layer.items() if value is not None)
        found = [slip for slip in found if slip.meant not in given]
        found += misspellings((key for key in given if key not in under), [key for key in under if key not in given])
        under |= layer
    return tuple(found)


def share(scope: Scope, fork: str, values: dict[str, Json]) -> None:
    """Store the values once. Each branch of the fork that is opening finds their key in its `scope.data`."""
    large = {key: f"${{{fork}.input.{key}}}" for key, value in values.items() if len(serialize(value)) > _LARGE_BYTES}
    scope.data = scope.keep(serialize({"values": values, "references": large})) if values else None


def shared(scope: Scope, *, abridged: bool) -> dict[str, Json]:
    """Abridged, a large value is a reference to the fork's input, so that no branch's record repeats it."""
    if not isinstance(scope.data, str):
        return {}
    kept = scope.kept(scope.data)
    values: dict[str, Json] = kept["values"] | kept["references"] if abridged else kept["values"]
    return values


def unabridged(scope: Scope, given: dict[str, Json]) -> dict[str, Json]:
    if not isinstance(scope.data, str):
        return given
    kept = scope.kept(scope.data)
    return given | {key: kept["values"][key] for key, text in kept["references"].items() if given.get(key) == text}
