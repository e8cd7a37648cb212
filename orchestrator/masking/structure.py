"""Where credentials stand: under certain keys, in header pairs, and in text with a URL's or a header's syntax."""

import re
from collections.abc import Iterator
from typing import Literal

from orchestrator.masking.search import Span
from orchestrator.values import Json
from orchestrator.values.json_form import encode

# A "header" has the syntax of one. What is "private" is hidden because a workflow says so, and may be anything.
Kind = Literal["header", "private"]

_HEADERS = frozenset({"authorization", "proxy-authorization", "cookie", "set-cookie", "x-api-key"})
_CREDENTIAL_KEYS = _HEADERS | {"auth_credentials"}
_PRIVATE_KEYS = frozenset({"_masked", "_secrets"})
_SECRET_OF_SCHEME = {"basic": "password", "bearer": "token"}  # as an authentication policy has them
_HINTS = ("authorization", "cookie", "x-api-key", "auth_credentials", "_masked", "_secrets", 'basic"', 'bearer"')

_ORDINARY_WORD = re.compile(r"[A-Za-z]{1,10}(?:_[a-z]{1,10})?")
_PASSWORD_IN_URL = re.compile(r"""://[^\s/:@?#"]{0,200}:(?P<secret>[^\s/?#"]{1,2000})@""")
_HEADER_NAME = re.compile(r"authorization|cookie|x-api-key", re.IGNORECASE)
_TOKEN = r"[\w.~+/:|-]++=*+"
_NO_WORD = r"(?![A-Z]?[a-z]{1,19}[.:]?(?![\w.~+/:|=-]))"
_PARAMETER = r"""[\w.-]++=(?:\\?"[^"\r\n]*+"|[^\s,;"']*+)"""
_PARAMETERS = rf"{_PARAMETER}(?:[,;] *{_PARAMETER})*+"
_SCHEME = r"(?:[Bb]earer|Basic|Digest|OAuth|Token|ApiKey|Negotiate|NTLM|DPoP|AWS4-HMAC-SHA256)"
# What may follow a header's name. Prose, such as "authorization: insufficient funds", is none of these.
_QUOTED_VALUE = re.compile(
    r"""(?P<escape>\\?)["'] ?[:,] ?b?(?P=escape)(?P<quote>["'])"""
    r"(?P<secret>(?:(?!(?P=escape)(?P=quote))(?:\\\\\\.|\\.|[^\\\r\n]))++)"
)
_BARE_VALUES = {
    "authorization": re.compile(
        rf"[:=] ?(?P<secret>[A-Z][\w-]*+ {_PARAMETER}(?:, *{_PARAMETER})++|{_SCHEME} (?=[\w.-]++=[^=\s]){_PARAMETERS}"
        rf"|{_SCHEME} {_NO_WORD}{_TOKEN}|(?:Bearer|Basic) {_TOKEN}(?! \w))"
    ),
    "cookie": re.compile(rf": ?(?P<secret>{_PARAMETERS})"),
    "x-api-key": re.compile(rf"[:=] ?(?P<secret>{_NO_WORD}{_TOKEN})"),
}


def may_hold_credentials(stored: bytes, masked_keys: frozenset[str]) -> bool:
    """A quick look at a value's JSON text, which spares most values a walk."""
    lowered = stored.lower().decode("latin-1")  # in which `in` is several times quicker than in bytes
    if any(map(lowered.__contains__, _HINTS)) or ("@" in lowered and "://" in lowered):
        return True
    return bool(masked_keys) and any(encode(key)[1:] in stored for key in masked_keys)


def is_ordinary(name: str, value: Json) -> bool:
    """Whether this reads as the word of payments, as in `authorization: approved`, more than as the header."""
    return name == "authorization" and isinstance(value, str) and bool(_ORDINARY_WORD.fullmatch(value))


def hidden_keys(mapping: dict[str, Json], under: str, masked_keys: frozenset[str]) -> dict[str, Kind]:
    """The keys whose values are credentials, in an object that is itself `under` a key."""
    hidden: dict[str, Kind] = {}
    for key in mapping:
        if key in masked_keys or key in _PRIVATE_KEYS or key == _SECRET_OF_SCHEME.get(under):
            hidden[key] = "private"
        elif key.lower() in _CREDENTIAL_KEYS:
            hidden[key] = "header"
    if "value" in mapping and is_header_pair([mapping.get("name", mapping.get("key")), mapping["value"]]):
        hidden.setdefault("value", "header")
    return hidden


def is_header_pair(items: list[Json]) -> bool:
    if len(items) != 2 or not all(isinstance(item, str) for item in items):
        return False
    name, value = items
    return name.lower() in _HEADERS and value.lower() not in _HEADERS and not is_ordinary(name, value)


def passwords_in(text: str) -> Iterator[Span]:
    if "@" in text:
        yield from (found.span("secret") for found in _PASSWORD_IN_URL.finditer(text))


def headers_in(text: str) -> Iterator[Span]:
    """The values of the headers that a text quotes, as a request's lines or as a printed object."""
    lowered, reached = text.lower(), 0
    if not any(name in lowered for name in _BARE_VALUES):
        return
    while name := _HEADER_NAME.search(text, reached):
        reached = name.end()
        bare = _BARE_VALUES.get(name[0].lower())
        found = _QUOTED_VALUE.match(text, reached) or (bare and bare.match(text, reached))
        if found and not is_ordinary(name[0], found["secret"]):
            reached = found.end()
            yield found.span("secret")
