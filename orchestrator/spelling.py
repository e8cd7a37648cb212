"""Telling a slip in a name from another name. A slip must stop a payment, and another name must not."""

from collections.abc import Collection, Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

# A shorter name is one letter away from too many other words: date and data, state and stage.
_SHORTEST_WITH_A_SLIP = 5
_SHORTEST_WITH_A_WRONG_LETTER = 6
_LONGEST_NAME = 100


class Slip(NamedTuple):
    written: str
    meant: str

    def __str__(self) -> str:
        return f"it has {self.written!r}, which would leave {self.meant!r} at its default"


def misspelling(written: Iterable[str], names: Collection[str]) -> Slip | None:
    return next(misspellings(written, names), None)


def misspellings(written: Iterable[str], names: Collection[str]) -> Iterator[Slip]:
    """The written keys that are one of the names but for case, separators or one typing error."""
    keys = (key for key in written if len(key) <= _LONGEST_NAME and not key.startswith("__"))  # as `__index` is ours
    return (Slip(key, name) for key in keys for name in names if key != name and _resembles(key, name))


@lru_cache(maxsize=4096)
def _resembles(key: str, name: str) -> bool:
    short, long = sorted(("".join(filter(str.isalnum, one.casefold())) for one in (key, name)), key=len)
    if short == long:
        return bool(short)
    at = next((at for at, letter in enumerate(short) if letter != long[at]), len(short))
    if len(long) < _SHORTEST_WITH_A_SLIP or long[at].isdigit():  # address1 and address2
        return False
    if len(short) < len(long):
        return short[at:] == long[at + 1 :]
    is_swap = short[at : at + 2] == long[at : at + 2][::-1] and short[at + 2 :] == long[at + 2 :]
    return is_swap or (len(long) >= _SHORTEST_WITH_A_WRONG_LETTER and short[at + 1 :] == long[at + 1 :])
