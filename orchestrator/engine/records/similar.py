"""Which error messages are the same but for an order's number or the like."""

import re
from collections.abc import Iterator, Mapping

VARIES = "…"

# Quoted text, or a word with a digit or an @ in it. A number that is called a status or a code says what went wrong.
_DETAIL = re.compile(
    r"""(?<!\w)( '[^'\n]{0,200}' | "[^"\n]{0,200}" |
    (?<![.@-]) (?<!http\ )(?<!status\ )(?<!code\ )(?<!errno\ ) (?=[\w.-]*?[\d@]) [\w.@-]*\w )""",
    re.VERBOSE | re.IGNORECASE,
)
_MOST_KINDS = 5

_Split = dict[int, list[str]]  # each message as its fixed parts, with a detail between each two


def grouped(messages: Mapping[int, str]) -> Iterator[tuple[str, list[int]]]:
    """Each group's message, with "…" for whatever differs in it, and its keys."""
    parts = {message: _DETAIL.split(message) for message in set(messages.values())}
    shapes: dict[tuple[str, ...], _Split] = {}
    for key, message in messages.items():
        shapes.setdefault(tuple(parts[message][::2]), {})[key] = parts[message]
    for alike in shapes.values():
        for group in _by_kind(alike):
            columns = map(set, zip(*group.values(), strict=True))
            yield "".join(values.pop() if len(values) == 1 else VARIES for values in columns), list(group)


def _by_kind(alike: _Split) -> list[_Split]:
    """A detail with only a few values, which repeat, tells kinds of error apart. Any other names one item."""
    columns = enumerate(map(set, zip(*alike.values(), strict=True)))
    telling = [place for place, values in columns if 1 < len(values) <= min(_MOST_KINDS, len(alike) / 3)]
    kinds: dict[tuple[str, ...], _Split] = {}
    for key, parts in alike.items():
        kinds.setdefault(tuple(parts[place] for place in telling), {})[key] = parts
    return list(kinds.values())
