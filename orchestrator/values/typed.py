"""Values whose type JSON lacks. Each passes for its JSON form, so only a task's boundary needs to know of them."""

import re
from decimal import Decimal
from typing import Any

DECIMAL = "decimal"

_WHOLE = re.compile(r"-?\d{1,300}")


class Typed:
    kind: str  # what to rebuild: one of our own kinds, or a marker that is registered with kombu
    content: Any  # what to rebuild it from


class TypedText(Typed, str):
    pass


class TypedInt(Typed, int):
    pass


class TypedFloat(Typed, float):
    def __repr__(self) -> str:
        return str(self.content)


class TypedObject(Typed):
    """A registered type that is written as an object or a list, which is its `content`."""

    def __eq__(self, other: object) -> bool:
        return bool(self.content == (other.content if isinstance(other, TypedObject) else other))


_CARRIERS: dict[type, Any] = {str: TypedText, int: TypedInt, float: TypedFloat}


def typed(kind: str, content: Any) -> Typed:
    value: Typed
    if kind == DECIMAL:
        value = TypedInt(content) if _WHOLE.fullmatch(content) else TypedFloat(content)
    else:
        value = _CARRIERS[type(content)](content) if type(content) in _CARRIERS else TypedObject()
    value.kind, value.content = kind, content
    return value


def json_form(value: Any) -> Any:
    """The encoders' hook."""
    if not isinstance(value, Typed):
        raise TypeError(f"it holds a value of type {type(value).__name__}")
    return Decimal(value.content) if value.kind == DECIMAL else value.content
