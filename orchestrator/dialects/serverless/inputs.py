"""The keys that a workflow's input schema declares."""

from collections.abc import Iterator
from urllib.parse import unquote

from orchestrator.dialects import about
from orchestrator.dialects.serverless import models
from orchestrator.values import Json

_LISTS = ("allOf", "anyOf", "oneOf")
_CONDITIONAL = ("if", "then", "else")


def declared(given: models.Input) -> tuple[str, ...]:
    """Of every part that applies to the input itself, since a key that is left out could pass for a misspelling."""
    keys = (key for part in _applying(given) for key in [*_of(part, "properties", dict), *_of(part, "required", list)])
    return tuple(dict.fromkeys(keys))


def schemas(given: models.Input) -> dict[str, dict[str, Json]]:
    """The schema of each key. Where several parts give one, that of the outermost."""
    return {key: one for part in reversed([*_applying(given)]) for key, one in about.properties(part).items()}


def _applying(given: models.Input) -> Iterator[dict[str, Json]]:
    root = given.schema_ and given.schema_.document
    pending, seen = [root], set()
    while pending:
        schema = pending.pop()
        if isinstance(schema, dict) and id(schema) not in seen:
            seen.add(id(schema))
            yield schema
            pending += _parts(schema, root)


def _of(schema: Json, keyword: str, kind: type) -> Json:
    return found if isinstance(found := schema.get(keyword), kind) else kind()


def _parts(schema: Json, root: Json) -> Iterator[Json]:
    for keyword in _LISTS:
        yield from _of(schema, keyword, list)
    yield from map(schema.get, _CONDITIONAL)
    yield from _of(schema, "dependentSchemas", dict).values()
    if (reference := _of(schema, "$ref", str)).startswith("#/"):
        for key in unquote(reference).split("/")[1:]:
            root = root.get(key.replace("~1", "/").replace("~0", "~")) if isinstance(root, dict) else None
        yield root
