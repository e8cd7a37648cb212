"""JSON values as they cross the engine: whole, and within the size limit."""

import dataclasses
import datetime
import math
from collections.abc import Mapping
from decimal import Decimal
from enum import Enum
from typing import Any, TypeAlias
from urllib.parse import quote
from uuid import UUID

import msgspec
from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from orchestrator.settings import past_limit, settings

Json: TypeAlias = Any

_FLOAT_DIGITS = 17
_SECRET_KEYS = frozenset(
    {"authorization", "proxy-authorization", "cookie", "set-cookie", "x-api-key", "auth_credentials"}
)
_SHORTEST_SECRET = 4  # masking anything shorter would mangle ordinary text
MASK = "***"


class NotJson(ValueError):
    """A value has no JSON form, or is too large."""


def exact_number(text: str) -> float | Decimal:
    """A float, unless the number has more digits than one can hold."""
    number = float(text)
    if len(text) <= _FLOAT_DIGITS and math.isfinite(number):
        return number
    exact = Decimal(text)
    digits = "".join(map(str, exact.as_tuple().digits)).rstrip("0")
    return number if len(digits) <= _FLOAT_DIGITS and math.isfinite(number) else exact


_encode = msgspec.json.Encoder(decimal_format="number").encode
loads = msgspec.json.Decoder(float_hook=exact_number).decode


def dumps(value: Json) -> bytes:
    try:
        encoded = _encode(value)
    except (TypeError, ValueError, RecursionError) as error:
        raise NotJson(f"a value is not JSON: {error}") from None
    if len(encoded) > settings().max_value_bytes:
        raise NotJson(past_limit(f"a value of {len(encoded):,} bytes", "max_value_bytes"))
    return encoded


def as_text(value: Json) -> str:
    """How a value reads inside text: a string as it is, anything else as compact JSON."""
    return value if isinstance(value, str) else dumps(value).decode()


def from_python(value: object, what: str) -> Json:
    """The JSON form of something that a user's code gave us."""
    try:
        return _plain(value)
    except NotJson as error:
        raise NotJson(f"{what} is not JSON: it holds {error}") from None
    except RecursionError:
        raise NotJson(f"{what} is not JSON: it is circular or nested too deeply") from None


_ALREADY_PLAIN = frozenset({str, int, bool, type(None)})


def _plain(value: Any) -> Json:
    if type(value) in _ALREADY_PLAIN:
        return value
    if isinstance(value, dict | Mapping):
        return {key if type(key) is str else as_text(_plain(key)): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, Enum):
        return _plain(value.value)
    if isinstance(value, float | Decimal):
        if not (value.is_finite() if isinstance(value, Decimal) else math.isfinite(value)):
            raise NotJson(f"the number {value}")
        return value if isinstance(value, Decimal) else float(value)
    if isinstance(value, str | int):
        return str.__str__(value) if isinstance(value, str) else int(value)
    if isinstance(value, BaseModel):
        return _with_decimals(value.model_dump(mode="json"), value.model_dump())
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: _plain(getattr(value, field.name)) for field in dataclasses.fields(value)}
    if isinstance(value, datetime.date | datetime.time | datetime.timedelta | UUID):
        return to_jsonable_python(value)
    raise NotJson(f"a value of type {type(value).__name__}")


def _with_decimals(serialized: Json, python: Any) -> Json:
    """A model's JSON form, with the Decimals that pydantic turns into text kept as numbers."""
    if isinstance(python, Decimal):
        return _plain(python)
    if isinstance(serialized, dict) and isinstance(python, dict):
        return {key: _with_decimals(item, python.get(key)) for key, item in serialized.items()}
    if isinstance(serialized, list) and isinstance(python, list | tuple) and len(serialized) == len(python):
        return list(map(_with_decimals, serialized, python))
    return _plain(serialized)


def without_credentials(value: Json) -> Json:
    """The value with every header that carries a credential masked."""
    if isinstance(value, dict):
        return {key: MASK if key.lower() in _SECRET_KEYS else without_credentials(item) for key, item in value.items()}
    return [without_credentials(item) for item in value] if isinstance(value, list) else value


def without_secrets(value: Json, secrets: list[str]) -> Json:
    """A task may echo a secret in its result or its error, and neither may be stored or logged with it."""
    if not secrets:
        return value
    if isinstance(value, dict):
        return {without_secrets(key, secrets): without_secrets(item, secrets) for key, item in value.items()}
    if isinstance(value, list):
        return [without_secrets(item, secrets) for item in value]
    if isinstance(value, str):
        for secret in secrets:
            if len(secret) >= _SHORTEST_SECRET:
                value = value.replace(secret, MASK).replace(quote(secret, safe=""), MASK)
                if "://" in secret:  # messages show a URL without its query
                    value = value.replace(secret.partition("?")[0], MASK)
    return value
