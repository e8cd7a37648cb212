"""Values with `${path}` references in their text. A value that a reference brings in is never read for more."""

import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import partial

from orchestrator.actions import urls
from orchestrator.dialects import paths
from orchestrator.dialects.dialect import Problems, within
from orchestrator.dialects.paths import BadPath, Path
from orchestrator.dialects.trees import compile_tree, or_null
from orchestrator.plan import Expr, Scope
from orchestrator.values import Json, as_text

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

        def leaf(text: str, at: str, holder: Json) -> Expr[Json] | None:
            is_encoded = isinstance(holder, dict) and holder.get("encode") is False
            return self._text(_pieces(text), at, at in url_locations, is_encoded) if "${" in text else None

        expr = compile_tree(value, location, leaf)
        return (lambda scope: or_null(expr(scope))) if expr else lambda scope: value

    def _text(self, pieces: list[Piece], location: str, is_url: bool = False, is_encoded: bool = False) -> Expr[Json]:
        parts = [piece if isinstance(piece, str) else self._reference(piece, location) for piece in pieces]
        if len(parts) == 1 and callable(parts[0]):
            return parts[0]

        def evaluate(scope: Scope) -> str:
            texts = [(as_text(or_null(part(scope))), True) if callable(part) else (part, False) for part in parts]
            if not is_url:
                return "".join(text for text, _ in texts)
            return urls.fill(_keeping_escapes(texts) if is_encoded else texts)

        return evaluate

    def _reference(self, pieces: list[Piece], location: str) -> Expr[Json]:
        lookup = self.lookup
        if any(isinstance(piece, list) for piece in pieces):
            self.seen.append((location, None))
            written = self._text(pieces, location)
            return lambda scope: paths.parse(as_text(or_null(written(scope)))).resolve(partial(lookup, scope))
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
