"""Text with `{{ path }}` or `{@ path }` in it. A value that a path brings in is never read for more."""

import html
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from urllib.parse import quote_plus

from orchestrator.actions import urls
from orchestrator.dialects.dialect import Problems
from orchestrator.dialects.trees import compile_tree, or_null
from orchestrator.plan import Expr
from orchestrator.values import Json, as_text, dumps

_MARKED = re.compile(r"\{\{(?!\{)(.*?)(\}\}|\Z)|\{@(.*?)(\}|\Z)", re.DOTALL)
_QUOTED = re.compile(r"'([^']*)'|\"([^\"]*)\"")
_JSON_QUOTE = re.compile(r'\\.|"')

# Joins the pieces of a text, each with whether it is a value, so that a value stays one in the text's own language.
Filler = Callable[[list[tuple[Json, bool]]], str]


def _escaping(escape: Callable[[str], str]) -> Filler:
    return lambda pieces: "".join(escape(as_text(piece)) if is_value else piece for piece, is_value in pieces)


as_plain = _escaping(str)
as_html = _escaping(html.escape)
as_slack = _escaping(lambda text: html.escape(text, quote=False))
as_form = _escaping(quote_plus)


def as_url(pieces: list[tuple[Json, bool]]) -> str:
    return urls.fill((as_text(piece), is_value) for piece, is_value in pieces)


def as_json(pieces: list[tuple[Json, bool]]) -> str:
    parts, is_in_string = [], False
    for piece, is_value in pieces:
        if not is_value:
            is_in_string ^= _JSON_QUOTE.findall(piece).count('"') % 2 == 1
            parts.append(piece)
        else:
            parts.append(dumps(as_text(piece)).decode()[1:-1] if is_in_string else dumps(piece).decode())
    return "".join(parts)


def has_expression(value: Json) -> bool:
    return isinstance(value, str) and _MARKED.search(value) is not None


@dataclass
class Templates:
    reader: Callable[[str, str], Expr[Json]]  # compiles what stands between the braces, given its location
    problems: Problems

    def compile(self, config: dict[str, Json], location: str, fillers: Mapping[str, Filler]) -> Expr[Json]:
        """`fillers` are for the text of those of the config's own keys that are not plain."""

        def leaf(text: str, at: str, holder: Json) -> Expr[Json] | None:
            key = at.removeprefix(f"{location}.")
            return self._text(text, at, fillers.get(key, as_plain)) if has_expression(text) else None

        return compile_tree(config, location, leaf) or (lambda scope: config)

    def _text(self, text: str, location: str, fill: Filler) -> Expr[Json]:
        parts: list[str | Expr[Json]] = []
        position = 0
        for found in _MARKED.finditer(text):
            parts.append(text[position : found.start()])
            position, inside = found.end(), (found[1] or found[3] or "").strip()
            if not (found[2] or found[4]):
                self.problems.add(location, f"{found[0][:40]!r} is never closed")
            elif quoted := _QUOTED.fullmatch(inside):
                parts.append(quoted[1] or quoted[2] or "")
            else:
                parts.append(self.reader(inside, location))
        parts = [part for part in (*parts, text[position:]) if part != ""]
        live = [part for part in parts if callable(part)]
        # A YAML block ends with a line break, which must not turn a lone value into text.
        if len(live) == 1 and not any(part.strip("\r\n") for part in parts if isinstance(part, str)):
            return live[0]
        return lambda scope: fill([(or_null(part(scope)), True) if callable(part) else (part, False) for part in parts])
