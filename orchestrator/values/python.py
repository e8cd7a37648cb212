"""The boundary with users' Python: what they give becomes a value, and a value becomes what they gave."""

import dataclasses
import datetime
import math
from base64 import b64decode, b64encode
from collections.abc import Callable, Mapping
from decimal import Decimal
from enum import Enum
from typing import Any
from uuid import UUID

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from orchestrator.values.json_form import Json, NotJson, as_text
from orchestrator.values.stored import Encoded
from orchestrator.values.typed import DECIMAL, Typed, typed

_PLAIN = frozenset({str, int, bool, type(None)})
REGISTERED = "kombu:"  # goes before a marker, which could otherwise be one of our own kinds
_WRITTEN_AS_TEXT = {datetime.datetime: "datetime", datetime.date: "date", datetime.time: "time", UUID: "uuid"}
_REBUILDERS: dict[str, Callable[[str], Any]] = {
    DECIMAL: Decimal,
    "datetime": datetime.datetime.fromisoformat,
    "date": datetime.date.fromisoformat,
    "time": datetime.time.fromisoformat,
    "uuid": UUID,
    "bytes": b64decode,
}


def from_python(value: object, what: str) -> Json:
    """Raises NotJson, which names `what`, for something that no step could be given."""
    try:
        return _value_of(value)
    except NotJson as error:
        raise NotJson(f"{what} is not JSON: it holds {error}") from None
    except RecursionError:
        raise NotJson(f"{what} is not JSON: it is circular or nested too deeply") from None


def _value_of(value: Any) -> Json:
    if type(value) in _PLAIN:
        return value
    if isinstance(value, (dict, Mapping)):
        return {
            key if type(key) is str else as_text(_value_of(key)): item if type(item) in _PLAIN else _value_of(item)
            for key, item in value.items()
        }
    if isinstance(value, (list, tuple)):
        return [_value_of(item) for item in value]
    if isinstance(value, Typed):
        return value
    if isinstance(value, float | Decimal):
        if not (value.is_finite() if isinstance(value, Decimal) else math.isfinite(value)):
            raise NotJson(f"the number {value}")
        return typed(DECIMAL, str(value)) if isinstance(value, Decimal) else float(value)
    if isinstance(value, str | int):
        return str.__str__(value) if isinstance(value, str) else int(value)
    if isinstance(value, bytes):
        return typed("bytes", b64encode(value).decode())
    for known, kind in _WRITTEN_AS_TEXT.items():
        if isinstance(value, known):
            return typed(kind, to_jsonable_python(value))
    return _value_of_object(value)


def _value_of_object(value: Any) -> Json:
    from kombu.utils.json import JSONEncoder

    try:
        written = JSONEncoder().default(value)
    except TypeError:  # kombu does not know it
        pass
    else:
        if isinstance(written, dict) and written.keys() == {"__type__", "__value__"}:
            return typed(REGISTERED + written["__type__"], _value_of(written["__value__"]))
        return _value_of(written)
    if isinstance(value, Enum):
        return _value_of(value.value)
    if isinstance(value, BaseModel):
        return _with_types(value.model_dump(mode="json"), value.model_dump())
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: _value_of(getattr(value, field.name)) for field in dataclasses.fields(value)}
    if isinstance(value, datetime.timedelta):
        return to_jsonable_python(value)
    raise NotJson(f"a value of type {type(value).__name__}")


def _with_types(written: Json, python: Any) -> Json:
    """A model's JSON form, with the types that pydantic turned into text put back. Its own serializers win."""
    if isinstance(written, dict) and isinstance(python, dict):
        return {key: _with_types(item, python.get(key)) for key, item in written.items()}
    if isinstance(written, list) and isinstance(python, list | tuple) and len(written) == len(python):
        return list(map(_with_types, written, python))
    is_kept = isinstance(python, (bytes, *_WRITTEN_AS_TEXT)) and written == to_jsonable_python(python)
    return _value_of(python if is_kept or isinstance(python, Decimal) else written)


def to_python(value: Json, *, strict: bool = True) -> Any:
    """A copy with its types rebuilt. One that this process has not registered with kombu raises NotJson, or
    without `strict` is left in its JSON form."""
    if type(value) in _PLAIN:
        return value
    if isinstance(value, dict):
        return {
            str(key): item if type(item) in _PLAIN else to_python(item, strict=strict) for key, item in value.items()
        }
    if isinstance(value, list):
        return [to_python(item, strict=strict) for item in value]
    if isinstance(value, Encoded):
        return to_python(value.decode(), strict=strict) if value.has_types else value.decode()
    if not isinstance(value, Typed):
        return value
    if rebuild := _REBUILDERS.get(value.kind):
        return rebuild(value.content)
    return _registered(value.kind.removeprefix(REGISTERED), to_python(value.content, strict=strict), strict)


def _registered(marker: str, content: Any, strict: bool) -> Any:
    from kombu.utils.json import object_hook

    try:
        return object_hook({"__type__": marker, "__value__": content})
    except Exception as error:
        if strict:
            cause = "it is not registered with kombu here" if "Unsupported type" in error.args else repr(error)
            raise NotJson(f"a value of the type {marker!r} cannot be rebuilt: {cause}") from None
        return content
