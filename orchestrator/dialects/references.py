"""Values with `${path}` references in their text. A value that a reference brings in is never read for more."""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass

from orchestrator.actions import urls
from orchestrator.dialects import paths
from orchestrator.dialects.dialect import Problems, within
from orchestrator.dialects.paths import BadPath, Path
from orchestrator.plan import Expr, Scope
from orchestrator.values import NOTHING, Json, as_text, with_missing_keys

_MARK = re.compile(r"\$\$\{|\$\{|[{}]")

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


def _or_null(found: Json) -> Json:
    return None if found is NOTHING else found


@dataclass
class References:
    """Compiles values into expressions, and keeps the paths that they name for the dialect to check."""

    lookup: Callable[[Scope, Path], Json]  # gives NOTHING for what is absent
    problems: Problems

    def __post_init__(self) -> None:
        self.seen: list[tuple[str, Path | None]] = []  # None for a path that is made at run time

    def compile(self, value: Json, place: str, url_keys: Collection[str] = ()) -> Expr[Json]:
        """`url_keys` are the places, such as `request.uri`, whose text is a URL."""
        url_places = {
            within(place, [int(one) if one.isdecimal() else one for one in key.split(".")]) for key in url_keys
        }
        expr = self._compile(value, place, url_places)
        return (lambda scope: _or_null(expr(scope))) if expr else lambda scope: value

    def _compile(self, value: Json, place: str, url_places: Collection[str]) -> Expr[Json] | None:
        """None for a constant."""
        if isinstance(value, str):
            return self._text(_pieces(value), place, place in url_places) if "${" in value else None
        if not isinstance(value, dict | list):
            return None
        items = value.items() if isinstance(value, dict) else enumerate(value)
        live = [(key, expr) for key, item in items if (expr := self._compile(item, within(place, [key]), url_places))]

        def evaluate(scope: Scope) -> Json:
            filled, is_whole = value.copy(), True
            for key, expr in live:
                filled[key] = found = expr(scope)
                is_whole &= found is not NOTHING
            if is_whole:
                return filled
            return with_missing_keys(filled) if isinstance(filled, dict) else list(map(_or_null, filled))

        return evaluate if live else None

    def _text(self, pieces: list[Piece], place: str, is_url: bool = False) -> Expr[Json]:
        parts = [piece if isinstance(piece, str) else self._reference(piece, place) for piece in pieces]
        if len(parts) == 1 and callable(parts[0]):
            return parts[0]

        def evaluate(scope: Scope) -> str:
            texts = [(as_text(_or_null(part(scope))), True) if callable(part) else (part, False) for part in parts]
            return urls.fill(texts) if is_url else "".join(text for text, _ in texts)

        return evaluate

    def _reference(self, pieces: list[Piece], place: str) -> Expr[Json]:
        lookup = self.lookup
        if any(isinstance(piece, list) for piece in pieces):
            self.seen.append((place, None))
            written = self._text(pieces, place)
            return lambda scope: lookup(scope, paths.parse(as_text(_or_null(written(scope)))))
        text = "".join(map(str, pieces))
        if not text.strip():
            return lambda scope: ""
        try:
            path = paths.parse(text)
        except BadPath as error:
            self.problems.add(place, str(error))
            return lambda scope: None
        self.seen.append((place, path))
        return lambda scope: lookup(scope, path)
