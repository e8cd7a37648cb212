"""The values that pass between steps: JSON, in which some leaves remember the Python type that they came from."""

from orchestrator.values.edits import edited
from orchestrator.values.json_form import Json, NotJson, as_text, dumps, exact_number, loads
from orchestrator.values.missing import NOTHING, MissingKey, find_key, with_missing_keys
from orchestrator.values.python import REGISTERED, from_python, to_python
from orchestrator.values.stored import (
    Encoded,
    deserialize,
    deserialize_all,
    deserializer,
    serialize,
    serialize_lines,
    serialize_struct,
)
from orchestrator.values.typed import Typed, TypedObject

__all__ = [
    "NOTHING",
    "REGISTERED",
    "Encoded",
    "Json",
    "MissingKey",
    "NotJson",
    "Typed",
    "TypedObject",
    "as_text",
    "deserialize",
    "deserialize_all",
    "deserializer",
    "dumps",
    "edited",
    "exact_number",
    "find_key",
    "from_python",
    "loads",
    "serialize",
    "serialize_lines",
    "serialize_struct",
    "to_python",
    "with_missing_keys",
]
