"""The node that a run starts at, and the input that it declares."""

from typing import Any

from orchestrator.dialects import about
from orchestrator.dialects.parallelfork.builder import NodeBuilder, folded
from orchestrator.plan import Compute
from orchestrator.values import Json

_SCHEMA_KEYS = ("inputschema", "formschema")  # a trigger's other settings say only how upstream starts a run
_DRAFT = {"$schema": "http://json-schema.org/draft-07/schema#"}


def trigger(builder: NodeBuilder) -> Compute:
    return Compute(**builder.step(), output=lambda scope, given: scope.input)


def declared_input(builder: NodeBuilder) -> dict[str, Any]:
    """The fields of the Workflow that a trigger's schema gives."""
    config = builder.node.config
    key = next((key for key in config if folded(key) in _SCHEMA_KEYS and config[key]), None)
    if key is None:
        return {}

    from orchestrator.dialects.schemas import checker  # slow to import

    schema = _DRAFT | (config[key] if isinstance(config[key], dict) else {"allOf": [config[key]]})
    try:
        check = checker(schema, "input")
    except ValueError as error:
        builder.problems.add_unless_stored(builder.at(key), str(error))
        return {}

    def checked(given: Json) -> Json:
        check(given)
        return given

    return {
        "inputs": tuple(schema.get("properties", ())),
        "input_schemas": about.properties(schema),
        "fill_input": checked,
    }
