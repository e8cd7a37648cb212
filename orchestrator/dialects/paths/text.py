"""What every reader of a path's text needs."""

import re

from orchestrator.plan import Fault

_ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{4}|.)", re.DOTALL)
_CONTROLS = {"b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t"}


class BadPath(Fault):
    pass


def unescape(quoted: str) -> str:
    """The text between quotes. A backslash before any other character gives that character."""
    text = _ESCAPE.sub(lambda one: chr(int(one[1][1:], 16)) if one[1][1:] else _CONTROLS.get(one[1], one[1]), quoted)
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")  # joins pairs of surrogates
