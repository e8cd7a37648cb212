"""`inputSchema` and `outputSchema`, under `enforceSchema`."""

from collections.abc import Callable
from typing import NamedTuple

from orchestrator.dialects import schemas
from orchestrator.dialects.conductor.models import Definition, TaskDefinition
from orchestrator.dialects.dialect import Problems, within
from orchestrator.plan import Fault, StepStatus
from orchestrator.values import Json, MissingKey, dumps, loads

_ADDED_BY_US = ("__index", "_systemMetadata", "subWorkflowId")

Check = Callable[[Json], None]


class Contract(NamedTuple):
    """Each raises a Fault that no retry can mend."""

    input: Check | None = None
    output: Check | None = None


def read(problems: Problems, definition: Definition | TaskDefinition, location: str) -> Contract:
    if definition.enforce_schema not in (True, "true"):
        return Contract()
    return Contract(
        _check(problems, definition.input_schema, "input", location),
        _check(problems, definition.output_schema, "output", location),
    )


def _check(problems: Problems, written: Json, what: str, location: str) -> Check | None:
    try:
        schema = _schema_in(written)
        if schema is None:
            return None
        fits = schemas.checker(schema, what)
    except ValueError as error:
        problems.add_unless_stored(within(location, [f"{what}Schema"]), str(error))
        return None
    declared = schema.get("properties", {})

    def check(value: Json) -> None:
        if isinstance(value, dict):
            value = {key: item for key, item in value.items() if key not in _ADDED_BY_US or key in declared}
        try:
            fits(loads(dumps(_without_missing(value))))
        except Fault as fault:
            raise Fault(str(fault), kind="validation", status=StepStatus.FAILED_WITH_TERMINAL_ERROR) from None

    return check


def _schema_in(written: Json) -> dict[str, Json] | None:
    if not written:
        return None
    if not isinstance(written, dict):
        raise ValueError("should be an object")
    if (kind := written.get("type") or "JSON") != "JSON":
        raise ValueError(f"we do not enforce schemas of the type {kind!r}, only JSON")
    if isinstance(data := written.get("data"), dict):
        return _without_stray_version(data)
    if not any(value for key, value in written.items() if key not in ("type", "version")):
        return None
    raise ValueError("we keep no registry of schemas and follow no externalRef; write the schema under data")


def _without_stray_version(schema: dict[str, Json]) -> dict[str, Json]:
    """Conductor takes a `$schema` that has slipped in among the properties, where it says nothing."""
    properties = schema.get("properties")
    if not (isinstance(properties, dict) and isinstance(properties.get("$schema"), str)):
        return schema
    return schema | {"properties": {key: item for key, item in properties.items() if key != "$schema"}}


def _without_missing(value: Json) -> Json:
    """What a reference did not find is absent, so it breaks `required` and no other rule."""
    if isinstance(value, dict):
        present = ((key, item) for key, item in value.items() if item is not None or type(key) is not MissingKey)
        return {key: _without_missing(item) for key, item in present}
    return list(map(_without_missing, value)) if isinstance(value, list) else value
