"""Values as JSON text, for scripts, HTTP and people: every digit kept, and within the size limit."""

import math
from collections.abc import Callable
from decimal import Decimal
from typing import Any, TypeAlias

import msgspec

from orchestrator.settings import past_limit, settings
from orchestrator.values.typed import json_form

Json: TypeAlias = Any

_FLOAT_DIGITS = 17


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


encode = msgspec.json.Encoder(decimal_format="number", enc_hook=json_form).encode  # with no limit
loads = msgspec.json.Decoder(float_hook=exact_number).decode


def within_limit(encoder: Callable[[Json], bytes], value: Json) -> bytes:
    try:
        encoded = encoder(value)
    except (TypeError, ValueError, RecursionError) as error:
        raise NotJson(f"a value is not JSON: {error}") from None
    if len(encoded) > settings().max_value_bytes:
        raise NotJson(past_limit(f"a value of {len(encoded):,} bytes", "max_value_bytes"))
    return encoded


def dumps(value: Json) -> bytes:
    return within_limit(encode, value)


def as_text(value: Json) -> str:
    """How a value reads inside text: a string as it is, anything else as compact JSON."""
    return str(value) if isinstance(value, str) else dumps(value).decode()
