"""`{name}` in an endpoint: the simple expansion of RFC 6570, which is all of it that the DSL has."""

import re
from urllib.parse import quote

from orchestrator.plan import Fault
from orchestrator.values import Json, as_text

_VARIABLE = re.compile(r"\{([^{}]+)}")
_WITH_OPERATOR = re.compile(r"(?<!\$)\{[+#./;?&][^{}]*}")
_BEFORE_PATH = re.compile(r"[^/?#]*://[^/?#]*")


def has_variables(uri: str) -> bool:
    return bool(_VARIABLE.search(uri))


def problem_in(template: str) -> str | None:
    found = _WITH_OPERATOR.search(template)
    return found and f"{found[0]} is not supported, only {{name}}; write the endpoint as an expression in ${{ }}"


def expanded(template: str, given: Json) -> str:
    """A variable that begins the template is the base of the URI, and is left as it is."""
    uri = outline = ""
    for index, piece in enumerate(_VARIABLE.split(template)):
        text = _value_of(piece, given) if index % 2 else piece
        if index % 2 and (index > 1 or uri):
            uri += quote(text, safe=":" if _BEFORE_PATH.fullmatch(uri) else "")  # a host may come with its port
            outline += "_"
        else:
            uri, outline = uri + text, outline + text
    if _dot_segments(uri) > _dot_segments(outline):
        raise Fault("a value in the URL's path may not add '..' or '.'", kind="expression")
    return uri


def _value_of(name: str, given: Json) -> str:
    value = given.get(name) if isinstance(given, dict) else None
    if not isinstance(value, str | int | float | None) and as_text(value)[0] in "{[":
        raise Fault(f"{{{name}}} in the URI should be text, a number or a boolean", kind="expression")
    return "" if value is None else as_text(value)


def _dot_segments(uri: str) -> int:
    """No escaping protects these: a client resolves them, and calls another path."""
    segments = re.split(r"[?#]", uri)[0].split("/")
    return segments.count(".") + segments.count("..")
