"""Values written into a URL stay values."""

import re
from collections.abc import Iterable
from urllib.parse import quote

from orchestrator.plan import Fault

_PARENT_SEGMENT = re.compile(r"(?<=/)(?:\.|%2e){2}(?=/|$)", re.IGNORECASE)
_AUTHORITY_SO_FAR = re.compile(r"[a-z][a-z0-9+.-]*://([^/?#]*)", re.IGNORECASE)


def fill(parts: Iterable[tuple[str, bool]]) -> str:
    """Join a URL template's pieces, each with whether it is a value rather than the template's own text."""
    url = ""
    in_path: list[range] = []
    for text, is_value in parts:
        if not is_value or not url:
            url += text
        elif "?" in url or "#" in url:
            is_whole_parameter = "=" not in re.split(r"[?&#]", url)[-1]
            url += quote(text, safe="=&%" if is_whole_parameter else "")
        else:
            written = _outside_query(url, text)
            in_path.append(range(len(url), len(url) + len(written)))
            url += written
    for dots in _PARENT_SEGMENT.finditer(re.split(r"[?#]", url)[0]):
        if any(span.start <= dots.end() and dots.start() <= span.stop for span in in_path):
            raise Fault("a value in the URL's path may not add '..'")
    return url


def _outside_query(url: str, text: str) -> str:
    authority = _AUTHORITY_SO_FAR.fullmatch(url)
    return quote(text, safe="/:" if authority else "/:@,;=+")
