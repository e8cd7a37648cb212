"""An ended run's fields, compressed.

A packed run's hash has the field `pack`: a Note as JSON, a newline, and then a page with all its fields. One that is
too large for that has its pages in the hash `pages:<run>~<Note.pages>` instead, with an Index. Any other field of the
run's hash wins over a packed one.
"""

import re
import zlib
from bisect import bisect_left
from collections.abc import Iterable
from itertools import chain

import msgspec
from msgspec import Struct

from orchestrator.store.format.vocabulary import VOCABULARY

FIELD = b"pack"
INDEX = b"index"
_BETWEEN, _ESCAPE = b"\xff", b"\xfe"  # neither is ever part of UTF-8
_ESCAPED = re.compile(b"\xfe([\0\1])")
_QUICK_BYTES = 16 * 1024  # what is longer is compressed with less effort


class Note(Struct, array_like=True):
    """What Lua needs to delete the run."""

    result_prefix: str  # of the key of its result, which the run's id follows
    names: list[str]  # as `run-names` had them
    pages: str = ""  # new at each packing, so that a page never changes


class Index(Struct, array_like=True):
    ends: list[bytes] = []  # the `order` of each page's last field
    large: dict[bytes, int] = {}  # the size of each value that is a page to itself

    def page_of(self, name: bytes) -> bytes | None:
        if name in self.large:
            return large_page(name)
        number = bisect_left(self.ends, order(name))
        return b"%d" % number if number < len(self.ends) else None

    def pages(self) -> list[bytes]:
        return [*(b"%d" % number for number in range(len(self.ends))), *map(large_page, self.large)]


def large_page(name: bytes) -> bytes:
    return b":" + name


def order(name: bytes) -> bytes:
    """Sorts by id and then by prefix, so that all of a branch is on one page."""
    prefix, colon, id = name.partition(b":")
    return b"%b\0%b%b" % (id, prefix, colon)


def compress(raw: bytes) -> bytes:
    compressor = zlib.compressobj(6 if len(raw) < _QUICK_BYTES else 3, zdict=VOCABULARY)
    return compressor.compress(raw) + compressor.flush()


def _expand(compressed: bytes) -> bytes:
    expander = zlib.decompressobj(zdict=VOCABULARY)
    try:
        raw = expander.decompress(compressed)
    except zlib.error as error:
        raise msgspec.DecodeError(f"its packed record is damaged: {error}") from None
    if not expander.eof:
        raise msgspec.DecodeError("its packed record is cut short")
    return raw


def encode_page(fields: Iterable[tuple[bytes, bytes]]) -> bytes:
    parts = list(chain.from_iterable(fields))
    raw = _BETWEEN.join(parts)
    if _ESCAPE in raw or raw.count(_BETWEEN) >= len(parts):
        raw = _BETWEEN.join(part.replace(_ESCAPE, b"\xfe\0").replace(_BETWEEN, b"\xfe\1") for part in parts)
    return compress(raw)


def decode_page(page: bytes) -> dict[bytes, bytes]:
    raw = _expand(page)
    parts = raw.split(_BETWEEN) if raw else []
    if _ESCAPE in raw:
        parts = [_ESCAPED.sub(lambda found: _BETWEEN if found[1][0] else _ESCAPE, part) for part in parts]
    return dict(zip(parts[::2], parts[1::2], strict=True))


def encode_index(index: Index) -> bytes:
    return compress(msgspec.msgpack.encode(index))


def decode_index(stored: bytes) -> Index:
    return msgspec.msgpack.decode(_expand(stored), type=Index)


def encode(note: Note, page: bytes = b"") -> bytes:
    return b"%b\n%b" % (msgspec.json.encode(note), page)


def decode_note(stored: bytes) -> Note:
    return msgspec.json.decode(stored.partition(b"\n")[0], type=Note)


def decode(stored: bytes) -> tuple[Note, dict[bytes, bytes]]:
    page = stored.partition(b"\n")[2]
    return decode_note(stored), decode_page(page) if page else {}
