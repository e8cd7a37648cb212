"""The parts of a credential that would give it away by themselves, and so are masked wherever they recur."""

import re
from base64 import b64decode
from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal
from urllib.parse import unquote

from orchestrator.masking.search import MASK, SHORTEST
from orchestrator.masking.structure import Kind, headers_in, passwords_in
from orchestrator.values import Json, TypedObject, as_text

_STAND_IN = re.compile(r"\$\{[^{}]*\}|\{\{[^{}]*\}\}|" + re.escape(MASK))  # for a value that is not here
_SCHEME_AND_TOKEN = re.compile(r"([A-Za-z][\w-]*) +(\S+)")
_PARAMETER = re.compile(r'(?<![\w.-])([\w.-]++)=(?:\\?"([^"\\]*+)|([^\s,;]*+))')
_PUBLIC_NAME = re.compile(
    r"(?:domain|path|expires|max-age|samesite|realm|uri|algorithm|method|version|timestamp|name)$"
)
_SECRET_NAME = re.compile(r"token|secret|signature|sess|sid|key|pass|auth|jwt|credential|response|^value$")
_OPAQUE = re.compile(r"(?=\S*\d)(?=\S*[A-Za-z])\S{8,}|\S{16,}")


def telling_parts(value: Json, kind: Kind) -> Iterator[str]:
    parts = _of_private(value) if kind == "private" else _of_header(value)
    return (part for part in parts if len(part) >= SHORTEST and not _STAND_IN.search(part))


def parts_in_text(text: str) -> Iterator[str]:
    for start, end in passwords_in(text):
        yield from telling_parts([text[start:end], unquote(text[start:end])], "private")
    for start, end in headers_in(text):
        yield from telling_parts(text[start:end], "header")


def _leaves(whole: Json) -> Iterator[tuple[str, str]]:
    """Each text and number, with the key that it is under."""
    pending = [("", whole)]
    while pending:
        under, value = pending.pop()
        if isinstance(value, TypedObject):
            pending.append((under, value.content))
        elif isinstance(value, dict):
            pending += value.items()
        elif isinstance(value, list):
            pending += ((under, item) for item in value)
        elif isinstance(value, str | int | float | Decimal) and not isinstance(value, bool):
            yield under, as_text(value)


def _of_private(value: Json) -> Iterator[str]:
    for _, text in _leaves(value):
        yield text
        yield from parts_in_text(text)
        if text.startswith(("Bearer ", "Basic ", "OAuth ")):
            yield from _of_header_text(text)


def _of_header(value: Json) -> Iterator[str]:
    for name, text in _leaves(value):
        if not name or _is_telling(name, text):
            yield from _of_header_text(text)


def _of_header_text(text: str) -> Iterator[str]:
    yield text
    if found := _SCHEME_AND_TOKEN.fullmatch(text.strip()):
        yield found[2]
        if found[1].lower() == "basic":
            with suppress(ValueError):
                yield from _of_login(b64decode(found[2], validate=True).decode())
    elif " " not in text:
        yield from _of_login(text)
    for name, quoted, bare in _PARAMETER.findall(text):
        if _is_telling(name, quoted or bare):
            yield from (quoted or bare, unquote(quoted or bare))


def _of_login(login: str) -> Iterator[str]:
    user, has_colon, password = login.partition(":")
    if has_colon:
        yield from (login, password or user)  # an API key is often sent as a user with no password


def _is_telling(name: str, value: str) -> bool:
    """Of a named piece of a header. `theme=dark` in a cookie is no reason to mask every "dark"."""
    name = name.lower()
    return not _PUBLIC_NAME.search(name) and bool(_SECRET_NAME.search(name) or _OPAQUE.fullmatch(value))
