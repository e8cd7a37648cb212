"""The text of a jq program: where its strings are, and the single quotes that published workflows put around them."""

import json
import re
from collections.abc import Iterator
from typing import NamedTuple

_COMMENT = r"#(?:\\\\|\\\r?\n|[^\n])*"  # a backslash continues it on the next line
_IN_CODE = re.compile(rf"""{_COMMENT}|[^"'#()\\]+|.""", re.DOTALL)
_IN_STRING = re.compile(r"""\\(?:[("'\\/bfnrt]|u[0-9a-fA-F]{4})|[^"'\\]+|.""", re.DOTALL)
_VERBATIM = re.compile(r"'([^']*)'")
_QUOTES = ('"', "'")
_INSIDE_SINGLE_QUOTES = {"'": '"', '"': '\\"', "\\'": "'"}


class _Token(NamedTuple):
    start: int
    text: str  # as jq spells it
    is_code: bool


def _tokens(program: str, *, verbatim: bool = False) -> Iterator[_Token]:
    """With `verbatim`, a backslash between single quotes is itself. Without, one that jq has no use for raises
    ValueError, as does anything left open."""
    opened, at = [""], 0
    while at < len(program):
        inside = opened[-1]
        if verbatim and inside not in _QUOTES and (found := _VERBATIM.match(program, at)):
            yield _Token(at, json.dumps(found[1]), False)
            at = found.end()
            continue
        found = (_IN_STRING if inside in _QUOTES else _IN_CODE).match(program, at)
        assert found
        text = found[0]
        if text == "\\" and not verbatim:
            raise ValueError("a stray backslash")
        if text == (")" if inside == "(" else inside):
            opened.pop()
        elif text == "\\(" or (inside not in _QUOTES and text in (*_QUOTES, "(")):
            opened.append(text[-1])
        is_single = inside == "'" or (inside != '"' and text == "'")
        is_code = inside not in _QUOTES and not text.startswith("#")
        yield _Token(at, _INSIDE_SINGLE_QUOTES.get(text, text) if is_single else text, is_code)
        at = found.end()
    if len(opened) > 1 and not verbatim:
        raise ValueError("something is not closed")


def _read(program: str) -> list[_Token]:
    try:
        return list(_tokens(program))
    except ValueError:  # such as the pattern in test('\d+')
        return list(_tokens(program, verbatim=True))


def double_quoted(program: str) -> str:
    """Valid jq has single quotes only inside strings and comments, so it comes back as it is."""
    return "".join(token.text for token in _read(program)) if "'" in program else program


def code_in(program: str) -> list[range]:
    """The stretches that are neither the text of a string nor a comment."""
    return [range(token.start, token.start + len(token.text)) for token in _read(program) if token.is_code]
