"""JSON Schemas. The registry that they are given is empty, so none can fetch anything."""

from collections.abc import Callable
from typing import Any

from jsonschema import Draft202012Validator, SchemaError, validators
from jsonschema.exceptions import best_match
from referencing import Registry, Resource
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

from orchestrator.dialects.dialect import within
from orchestrator.plan import Fault
from orchestrator.values import Json, dumps, loads

_SHOWN = 300


def checker(schema: Json, what: str) -> Callable[[Json], None]:
    """A function that raises a Fault for a value that does not fit. Raises ValueError for a bad schema."""
    is_versioned = isinstance(schema, dict) and isinstance(schema.get("$schema"), str)
    draft = validators.validator_for(schema, Draft202012Validator) if is_versioned else Draft202012Validator
    try:
        draft.check_schema(schema)
    except SchemaError as error:
        raise ValueError(f"not a valid JSON Schema: {within('$', error.absolute_path)}: {error.message}") from None
    resource = Resource.from_contents(schema, DRAFT202012)
    _check_references(resource, Registry().resolver_with_root(resource))
    validator = draft(schema, registry=Registry())

    def check(value: Json) -> None:
        try:  # on its JSON form, since a registered type does not pass for an object
            error = best_match(validator.iter_errors(loads(dumps(value))))
        except (Unresolvable, RecursionError, TypeError) as cause:
            raise Fault(f"the schema of the {what} cannot be applied: {cause}", kind="configuration") from None
        if error:
            # The message begins with the value, which may be long, and ends with what is wrong.
            message = error.message if len(error.message) <= _SHOWN else f"...{error.message[-_SHOWN:]}"
            location = within(what, error.absolute_path)
            raise Fault(f"{location} does not fit the schema: {message}", kind="validation")

    return check


def _check_references(resource: Resource[Json], resolver: Any) -> None:
    if isinstance(resource.contents, dict) and (reference := resource.contents.get("$ref")):
        try:
            resolver.lookup(reference)
        except Unresolvable:
            raise ValueError(f"the $ref {reference!r} is not in this schema, and nothing is fetched") from None
    for inner in resource.subresources():
        _check_references(inner, resolver.in_subresource(inner))
