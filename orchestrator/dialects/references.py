"""Values with `${path}` references in their text. A value that a reference brings in is never read for more."""

import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import partial

from orchestrator.actions import urls
from orchestrator.dialects import paths
from orchestrator.dialects.dialect import Problems, within
from orchestrator.dialects.paths import BadPath, Path
from orchestrator.plan import Expr, Scope
from orchestrator.values import NOTHING, Json, as_text, with_missing_keys

_MARK = re.compile(r"\$\$\{|\$\{|[{}]")
_ESCAPE = re.compile(r"(%[0-9A-Fa-f]{2}|\+)")

Piece = str | list["Piece"]  # text, or the pieces of a reference


def has_reference(value: Json) -> bool:
    return isinstance(value, str) and any(isinstance(piece, list) for piece in _pieces(value))


def _pieces(text: str) -> list[Piece]:
    """`$${` is a literal `${`, and so is one that is never closed."""
    if "${" not in text:
        return [text]
    open_: list[tuple[str, list[Piece]]] = [("", [])]
    position = 0
    for mark in _MARK.finditer(text):
        open_[-1][1].append(text[position : mark.start()])
        position = mark.end()
        if mark[0] != "}":
            open_.append((mark[0], []))
        elif len(open_) == 1:
            open_[-1][1].append("}")
        else:
            opener, inside = open_.pop()
            open_[-1][1].extend([inside] if opener == "${" else [opener[-2:], *inside, "}"])
    pieces = [piece for opener, inside in open_ for piece in (opener[-2:], *inside)]
    return [piece for piece in (*pieces, text[position:]) if piece != ""]


def with_texts(value: Json, change: Callable[[str], str]) -> Json:
    """The value with a change made to each text that has `${` in it."""
    if isinstance(value, dict):
        return {key: with_texts(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [with_texts(item, change) for item in value]
    return change(value) if isinstance(value, str) and "${" in value else value


def _keeping_escapes(texts: list[tuple[str, bool]]) -> Iterator[tuple[str, bool]]:
    """The escapes in a value pass for the template's own text. It still cannot add a delimiter."""
    yield texts[0]
    for text, is_value in texts[1:]:
        yield from ((piece, is_value and not index % 2) for index, piece in enumerate(_ESCAPE.split(text)))


def _or_null(found: Json) -> Json:
    return None if found is NOTHING else found


@dataclass
class References:
    """Compiles values into expressions, and keeps the paths that they name for the dialect to check."""

    lookup: Callable[[Scope, Path], Json]  # gives NOTHING for what is absent
    problems: Problems

    def __post_init__(self) -> None:
        self.seen: list[tuple[str, Path | None]] = []  # None for a path that is made at run time

    def compile(self, value: Json, location: str, url_keys: Collection[str] = ()) -> Expr[Json]:
        """`url_keys` are the locations, such as `request.uri`, whose text is a URL. `encode: false` beside one
        says that its values are encoded already."""
        url_locations = {
            within(location, [int(one) if one.isdecimal() else one for one in key.split(".")]) for key in url_keys
        }
        expr = self._compile(value, location, url_locations)
        return (lambda scope: _or_null(expr(scope))) if expr else lambda scope: value

    def _compile(
        self, value: Json, location: str, url_locations: Collection[str], is_encoded: bool = False
    ) -> Expr[Json] | None:
        """None for a constant."""
        if isinstance(value, str):
            return (
                self._text(_pieces(value), location, location in url_locations, is_encoded) if "${" in value else None
            )
        if not isinstance(value, dict | list):
            return None
        items = value.items() if isinstance(value, dict) else enumerate(value)
        is_encoded = isinstance(value, dict) and value.get("encode") is False
        compiled = (
            (key, self._compile(item, within(location, [key]), url_locations, is_encoded)) for key, item in items
        )
        live = [(key, expr) for key, expr in compiled if expr]

        def evaluate(scope: Scope) -> Json:
            filled, is_whole = value.copy(), True
            for key, expr in live:
                filled[key] = found = expr(scope)
                is_whole &= found is not NOTHING
            if is_whole:
                return filled
            return with_missing_keys(filled) if isinstance(filled, dict) else list(map(_or_null, filled))

        return evaluate if live else None

    def _text(self, pieces: list[Piece], location: str, is_url: bool = False, is_encoded: bool = False) -> Expr[Json]:
        parts = [piece if isinstance(piece, str) else self._reference(piece, location) for piece in pieces]
        if len(parts) == 1 and callable(parts[0]):
            return parts[0]

        def evaluate(scope: Scope) -> str:
            texts = [(as_text(_or_null(part(scope))), True) if callable(part) else (part, False) for part in parts]
            if not is_url:
                return "".join(text for text, _ in texts)
            return urls.fill(_keeping_escapes(texts) if is_encoded else texts)

        return evaluate

    def _reference(self, pieces: list[Piece], location: str) -> Expr[Json]:
        lookup = self.lookup
        if any(isinstance(piece, list) for piece in pieces):
            self.seen.append((location, None))
            written = self._text(pieces, location)
            return lambda scope: paths.parse(as_text(_or_null(written(scope)))).resolve(partial(lookup, scope))
        text = "".join(map(str, pieces))
        if not text.strip():
            return lambda scope: ""
        try:
            path = paths.parse(text)
        except BadPath as error:
            self.problems.add(location, str(error))
            return lambda scope: None
        if path.objection:
            self.problems.add_unless_stored(location, path.objection)
        self.seen += [(location, one) for one in (path, *path.inner)]
        if path.inner:
            return lambda scope: path.resolve(partial(lookup, scope))
        return lambda scope: lookup(scope, path)
