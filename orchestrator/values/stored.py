"""Values as Redis keeps them: JSON, in which a typed value is the list `["<mark>", kind, content]` and a missing key
is `"<mark>key"`. The mark is a raw control byte. JSON always escapes those, so no data can pose as a type."""

import secrets
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, TypeVar

import msgspec

from orchestrator.settings import settings
from orchestrator.values.json_form import Json, exact_number, loads, within_limit
from orchestrator.values.missing import NOTHING, MissingKey
from orchestrator.values.typed import Typed, json_form, typed

T = TypeVar("T")

_MARK = b"\x1f"
_MARK_BYTE = _MARK[0]  # `in` tries for a number first
# What stands for the mark while a JSON library has the text. It never leaves this process.
_STAND_IN = secrets.token_hex(16)
_STAND_IN_BYTES = _STAND_IN.encode()


def _marked(value: Any) -> Any:
    return [_STAND_IN, value.kind, value.content] if isinstance(value, Typed) else json_form(value)


_encoder = msgspec.json.Encoder(decimal_format="number", enc_hook=_marked)
_encode = _encoder.encode


def serialize_struct(struct: Any) -> bytes:
    """For the engine's own records. The values in them have been checked already."""
    return _encode(struct).replace(_STAND_IN_BYTES, _MARK)


def _serialize(value: Json) -> bytes:
    encoded = _encode(value).replace(_STAND_IN_BYTES, _MARK)
    return encoded if encoded.find(b'":null') < 0 else serialize_struct(_with_marked_keys(value))


def _with_marked_keys(value: Json) -> Json:
    if isinstance(value, dict):
        return {
            _STAND_IN + key if item is None and type(key) is MissingKey else key: item and _with_marked_keys(item)
            for key, item in value.items()
        }
    return list(map(_with_marked_keys, value)) if isinstance(value, (list, tuple)) else value


def serialize(value: Json) -> bytes:
    """Raises NotJson for a value that cannot be stored."""
    return within_limit(_serialize, value)


def deserialize(stored: bytes) -> Json:
    return _unmarked(loads(stored.replace(_MARK, _STAND_IN_BYTES))) if _MARK_BYTE in stored else loads(stored)


def serialize_lines(values: list[Json]) -> bytes:
    """As `serialize`, with a line for each."""
    with suppress(TypeError, ValueError, RecursionError):
        lines = _encoder.encode_lines(values).replace(_STAND_IN_BYTES, _MARK)
        if len(lines) <= settings().max_value_bytes and lines.find(b'":null') < 0:
            return lines
    return b"\n".join(map(serialize, values))


def deserialize_all(stored: Sequence[bytes | None]) -> list[Json]:
    """As `deserialize`, with NOTHING for each that is not there."""
    found: list[Json] = deserialize(b"[%b]" % b",".join(filter(None, stored)))
    if len(found) == len(stored):
        return found
    remaining = iter(found)
    return [next(remaining) if one else NOTHING for one in stored]


def _unmarked(value: Json) -> Json:
    if type(value) is dict:
        return {
            MissingKey(key.removeprefix(_STAND_IN)) if key.startswith(_STAND_IN) else key: _unmarked(item)
            for key, item in value.items()
        }
    if type(value) is not list:
        return value
    return typed(value[1], _unmarked(value[2])) if value and value[0] == _STAND_IN else list(map(_unmarked, value))


class Encoded:
    """Stands for a large value on its way to `to_python`, so that the only copy in memory is the one that it makes."""

    def __init__(self, value: Json) -> None:
        self._stored = serialize_struct(value)
        self.has_types = _MARK_BYTE in self._stored

    def decode(self) -> Json:
        return deserialize(self._stored)


def deserializer(struct: type[T]) -> Callable[[bytes], T]:
    decode = msgspec.json.Decoder(struct, float_hook=exact_number).decode
    return lambda stored: msgspec.convert(deserialize(stored), struct) if _MARK_BYTE in stored else decode(stored)
