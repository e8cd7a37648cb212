"""Finding known values in a text, at a cost that does not grow with how many are known."""

import json
import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from decimal import Decimal
from urllib.parse import quote, quote_plus

MASK = "***"
SHORTEST = 4  # masking anything shorter would mangle ordinary text
DISTINCT = 8  # a shorter word or number may be a piece of another by chance

Span = tuple[int, int]

_NESTING = 3  # a JSON text, in a dict that a message prints, in an exception that a log prints
_KEY_LENGTH = 1000
_FEW_HEADS = 100  # up to here, one search for each beats one pass in Python
_SHORTEST_CUT_TEXT = 100
_CUT = re.compile(r" ?(?:…|\.\.\.)|; ")
_ESCAPE = re.compile(r"(?:\\[nrt]|%[0-9A-F]{2})\Z")
_NUMBER = re.compile(r"-?[0-9]{1,100}(?:\.[0-9]{1,100})?")
_NEVER_ESCAPED = re.compile(r"[\w.~-]*", re.ASCII)
_NEVER_QUOTED = re.compile(r"[ !#-&(-\[\]-~]*")  # printable ASCII, but for quotes and the backslash


def _quoted(text: str) -> tuple[str, ...]:
    """How it reads inside a string literal. Python escapes `'` only in a text that has both kinds of quote."""
    as_json = (json.dumps(text, ensure_ascii=is_ascii)[1:-1] for is_ascii in (True, False))
    return *as_json, repr(text)[1:-1], repr(f'"{text}')[2:-1], repr(text.encode(errors="replace"))[2:-1]


def _spellings(secret: str) -> Iterator[str]:
    yield secret
    if _NEVER_ESCAPED.fullmatch(secret):
        return
    raw = secret.encode(errors="replace")
    yield from (quote(raw, safe=""), quote(raw), quote_plus(raw), quote_plus(raw, safe="*"))
    escaped = {secret}
    for _ in range(0 if _NEVER_QUOTED.fullmatch(secret) else _NESTING):
        escaped = {one for text in escaped for one in _quoted(text)}
        yield from escaped
    if "://" in secret:  # messages show a URL without its query
        yield secret.partition("?")[0]


class Secrets:
    def __init__(self, values: Iterable[str]) -> None:
        self.values = {str(value) for value in values if len(value) >= SHORTEST}
        self._numbers = {Decimal(value) for value in self.values if _NUMBER.fullmatch(value)}
        self._sorted = sorted({one for value in self.values for one in _spellings(value) if len(one) >= SHORTEST})
        self._by_key: dict[str, list[str]] = {}
        lengths: dict[str, set[int]] = {}
        for spelling in reversed(self._sorted):  # so that one comes before those that it begins with
            self._by_key.setdefault(spelling[:_KEY_LENGTH], []).append(spelling)
            lengths.setdefault(spelling[:SHORTEST], set()).add(min(len(spelling), _KEY_LENGTH))
        self._lengths = {head: sorted(found, reverse=True) for head, found in lengths.items()}

    def has_number(self, number: float | Decimal, digits: int = SHORTEST) -> bool:
        if not self._numbers:
            return False
        exact = Decimal(repr(number)) if isinstance(number, float) else Decimal(number)
        return exact in self._numbers and sum(map(str.isdigit, str(exact).removesuffix(".0"))) >= digits

    def spans(self, text: str, *, may_be_cut: bool = True) -> Iterator[Span]:
        """Where they are. If the text may have been cut short before it got here, the start of one counts too."""
        reached = 0
        for start in self._starts(text):
            if start >= reached and (end := max(self._end(text, start), may_be_cut and self._cut_end(text, start))):
                reached = end
                yield start, end

    def _starts(self, text: str) -> Iterable[int]:
        heads = self._lengths
        if len(heads) > min(_FEW_HEADS, len(text)):
            return (at for at in range(len(text) - SHORTEST + 1) if text[at : at + SHORTEST] in heads)
        return sorted(at for head in heads if head in text for at in _places_of(head, text))

    def _end(self, text: str, start: int) -> int:
        for length in self._lengths[text[start : start + SHORTEST]]:
            for spelling in self._by_key.get(text[start : start + length], ()):
                if text.startswith(spelling, start) and not _is_by_chance(spelling, text, start):
                    return start + len(spelling)
        return 0

    def _cut_end(self, text: str, start: int) -> int:
        if len(text) < _SHORTEST_CUT_TEXT:
            return 0
        cut = _CUT.search(text, start, start + _KEY_LENGTH)
        end = cut.start() if cut else len(text)
        if end < _SHORTEST_CUT_TEXT or not DISTINCT <= end - start <= _KEY_LENGTH:
            return 0
        piece = text[start:end]
        at = bisect_left(self._sorted, piece)
        return end if at < len(self._sorted) and self._sorted[at].startswith(piece) else 0


def _places_of(part: str, text: str) -> Iterator[int]:
    at = -1
    while (at := text.find(part, at + 1)) >= 0:
        yield at


def _is_by_chance(found: str, text: str, start: int) -> bool:
    """Whether a short word is only a piece of a longer word, or a short number of a longer number."""
    if len(found) >= DISTINCT or not found.isalnum():
        return False
    is_alike = str.isdigit if found.isdigit() else str.isalpha
    before, after = text[max(0, start - 3) : start], text[start + len(found) : start + len(found) + 1]
    return is_alike(found) and (is_alike(after) or (is_alike(before[-1:]) and not _ESCAPE.search(before)))


def masked_at(text: str, spans: Iterable[Span]) -> str:
    pieces: list[str] = []
    reached = 0
    for start, end in sorted(spans):
        if start >= reached:
            pieces += (text[reached:start], MASK)
        reached = max(reached, end)
    return "".join([*pieces, text[reached:]]) if pieces else text  # which keeps its type
