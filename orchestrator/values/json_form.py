"""Values as JSON text, for scripts, HTTP and people: every digit kept, and within the size limit."""

from collections.abc import Callable
from decimal import Decimal
from typing import Any, TypeAlias

import msgspec

from orchestrator.settings import past_limit, settings
from orchestrator.values.typed import json_form

Json: TypeAlias = Any

# What a float always keeps.
_FLOAT_DIGITS = 15
_FLOAT_RANGE = (1e-300, 1e300)


class NotJson(ValueError):
    """A value has no JSON form, or is too large."""


def exact_number(text: str) -> float | Decimal:
    """A float if it is how a program prints one, in the fewest digits or in 17. Otherwise a float would change it."""
    number = float(text)
    if len(text) <= _FLOAT_DIGITS and _FLOAT_RANGE[0] < abs(number) < _FLOAT_RANGE[1]:
        return number
    exact = Decimal(text)
    return number if exact in (Decimal(repr(number)), Decimal(f"{number:.17g}")) else exact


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
