"""Masking a whole value."""

from base64 import b64decode
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal

from orchestrator.masking import structure
from orchestrator.masking.parts import parts_in_text, telling_parts
from orchestrator.masking.search import MASK, Secrets, masked_at
from orchestrator.values import Json, Typed, TypedObject, deserialize


@dataclass(frozen=True)
class Masker:
    """Masks credentials where they stand, and known values wherever they are. What it leaves is the same object."""

    known: Sequence[Secrets] = ()
    masked_keys: frozenset[str] = frozenset()
    only_known: bool = False

    def stored(self, encoded: bytes) -> Json:
        value = deserialize(encoded)
        return self.value(value) if self.known or structure.may_hold_credentials(encoded, self.masked_keys) else value

    def text(self, text: str) -> str:
        spans = [span for secrets in self.known for span in secrets.spans(text)]
        if not self.only_known:
            spans += (*structure.passwords_in(text), *structure.headers_in(text))
        return masked_at(text, spans) if spans else text

    def value(self, value: Json) -> Json:
        try:
            return self._masked(value)
        except RecursionError:
            if self.only_known:
                raise
            return MASK  # too deep to look through, which must not break the page that it is on

    def _masked(self, value: Json, under: str = "") -> Json:
        if isinstance(value, str):
            content = _content_of_bytes(value)
            return MASK if content and self.text(content) is not content else self.text(value)
        if isinstance(value, dict):
            return self._object(value, under)
        if isinstance(value, list):
            if not self.only_known and structure.is_header_pair(value):
                return [value[0], MASK]
            items = [self._masked(item) for item in value]
            return value if _are_same(items, value) else items
        if isinstance(value, TypedObject):
            masked = self._masked(value.content, under)
            return value if masked is value.content else masked
        is_number = isinstance(value, int | float | Decimal) and not isinstance(value, bool)
        return MASK if is_number and self._is_known(value) else value

    def _is_known(self, number: float | Decimal) -> bool:
        return any(secrets.has_number(number) for secrets in self.known)

    def _object(self, value: dict[str, Json], under: str) -> dict[str, Json]:
        hidden = () if self.only_known else structure.hidden_keys(value, under, self.masked_keys)
        masked: dict[str, Json] = {}
        for key, item in value.items():
            name = self.text(key)
            if name in masked:  # two keys that differ only in what is masked
                name = f"{name} ({len(masked) + 1})"
            masked[name] = MASK if key in hidden else self._masked(item, key)
        return value if _are_same(masked, value) and _are_same(masked.values(), value.values()) else masked


def _are_same(these: Iterable[Json], those: Iterable[Json]) -> bool:
    return all(this is that for this, that in zip(these, those, strict=False))


def _content_of_bytes(value: str) -> str:
    """Bytes pass for their base64, in which no credential would be recognised."""
    is_bytes = isinstance(value, Typed) and value.kind == "bytes"
    return b64decode(value).decode(errors="replace") if is_bytes else ""


def _credentials(whole: Json, masked_keys: frozenset[str]) -> Iterator[str]:
    pending = [("", whole)]
    while pending:
        under, value = pending.pop()
        if isinstance(value, str):
            yield from parts_in_text(value)
        elif isinstance(value, dict):
            hidden = structure.hidden_keys(value, under, masked_keys)
            for key, item in value.items():
                if key not in hidden:
                    pending.append((key, item))
                elif hidden[key] == "private" or not structure.is_ordinary(key, item):
                    yield from telling_parts(item, hidden[key])
        elif isinstance(value, list):
            if structure.is_header_pair(value):
                yield from telling_parts(value[1], "header")
            pending += (("", item) for item in value)
        elif isinstance(value, TypedObject):
            pending.append((under, value.content))


def credentials_in(value: Json, masked_keys: frozenset[str] = frozenset()) -> list[str]:
    """The credentials that stand in a value, each whole and in its telling parts, such as the token after a scheme."""
    return list(dict.fromkeys(_credentials(value, masked_keys)))


def without_credentials(value: Json) -> Json:
    """The value with credentials masked where they stand."""
    return Masker().value(value)


def without_secrets(value: Json, secrets: list[str]) -> Json:
    """For an error or a log, in which hiding too much does no harm."""
    return Masker([Secrets(secrets)], only_known=True).value(value) if secrets else value
