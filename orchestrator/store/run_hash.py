"""The fields of a run's hash, whether or not it has been packed, and whether or not a branch is stored in brief."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

import msgspec

from orchestrator.store import pipeline
from orchestrator.store.cache import SizedCache
from orchestrator.store.connection import Connection
from orchestrator.store.format import brief, pack

_PAGE_BYTES_KEPT = 4 * 1024 * 1024
_HELD_MS = 600_000  # how long a run that was unpacked stays so


class MissingState(Exception):
    """Something that was stored is not there, as after a failover. It must never be read as empty."""

    def __init__(self, name: str) -> None:
        super().__init__(f"Redis has lost a part of it ({name})")


def pages_key(connection: Connection, run: str, note: pack.Note) -> str:
    return f"{connection.prefix}pages:{run}~{note.pages}"


class _Pack:
    """One value of the field `pack`, with the pages that have been read through it."""

    def __init__(self, connection: Connection, run: str, stored: bytes) -> None:
        self.stored, self._command = stored, connection.command
        self.note, self._fields = pack.decode(stored)
        self._key = pages_key(connection, run, self.note)
        self._index = pack.decode_index(self._fetch(pack.INDEX)) if self.note.pages else pack.Index()
        self._pages = SizedCache(_PAGE_BYTES_KEPT)

    def _fetch(self, page: bytes) -> bytes:
        found: bytes | None = self._command("HGET", self._key, page)
        if found is None:
            raise MissingState(f"its packed page {page.decode()}")
        return found

    def _page(self, page: bytes) -> dict[bytes, bytes]:
        found: dict[bytes, bytes]
        if cached := self._pages.get(page):
            found = cached[0]
        else:
            found = pack.decode_page(self._fetch(page))
            self._pages.put(page, found, sum(map(len, found.values())) + 100 * len(found))
        return found

    def find(self, names: Sequence[bytes], *, measures_large: bool) -> dict[bytes, Any]:
        if not self.note.pages:
            return {name: self._fields.get(name) for name in names}
        found: dict[bytes, Any] = {}
        by_page = defaultdict(list)
        for name in names:
            if measures_large and name in self._index.large:
                found[name] = self._index.large[name]
            elif page := self._index.page_of(name):
                by_page[page].append(name)
        for page, wanted in by_page.items():
            found.update(zip(wanted, map(self._page(page).get, wanted), strict=True))
        return found

    def pages(self) -> Iterator[dict[bytes, bytes]]:
        return chain([self._fields], (pack.decode_page(self._fetch(page)) for page in self._index.pages()))


class RunHash:
    """Every read asks for `pack` too, so it sees one moment of the run, however that is packed and unpacked."""

    def __init__(self, connection: Connection, run: str) -> None:
        self._connection, self._run = connection, run
        self._key = f"{connection.prefix}run:{run}"
        self._pack: _Pack | None = None

    def get(self, name: str) -> bytes | None:
        return self.get_many([name])[0]

    def get_many(self, names: Sequence[str]) -> list[bytes | None]:
        return self._read(names, measures_large=False)

    def sizes(self, names: Sequence[str]) -> list[int]:
        """The bytes that each holds, which is 0 for one that is not there."""
        sizes = list(pipeline.answers(self._connection, (("HSTRLEN", self._key, name) for name in names)))
        absent = [name for name, size in zip(names, sizes, strict=True) if not size]
        packed = iter(self._read(absent, measures_large=True) if absent else ())
        return [size or _size_of(next(packed)) for size in sizes]

    def memory(self) -> int | None:
        """About how many bytes of Redis it takes. None if it is not there, or if this user may not ask."""
        stored = self._connection.command("HGET", self._key, pack.FIELD)
        pages = [pages_key(self._connection, self._run, pack.decode_note(stored))] if stored else []
        sizes = (self._connection.ask("MEMORY", "USAGE", key, "SAMPLES", 100) for key in (self._key, *pages))
        return sum(filter(None, sizes)) or None

    def _read(self, names: Sequence[str], *, measures_large: bool) -> list[Any]:
        values = self._read_stored(names, measures_large=measures_large)
        if None not in values:
            return values
        places = {at: place for at, one in enumerate(values) if one is None and (place := brief.place_of(names[at]))}
        if places:
            wanted = list({name: None for name, _ in places.values()})
            lanes = dict(zip(wanted, self._read_stored(wanted, measures_large=False), strict=True))
            for at, (name, line) in places.items():
                values[at] = (lane := lanes[name]) and brief.line_of(lane, line)
        return values

    def _read_stored(self, names: Sequence[str], *, measures_large: bool) -> list[Any]:
        broken = None
        while True:
            values: list[Any] = self._connection.command(b"HMGET", self._key, *names, pack.FIELD)
            if (stored := values.pop()) is None or None not in values:
                return values
            absent = [name.encode() for name, value in zip(names, values, strict=True) if value is None]
            try:
                found = self._open(stored).find(absent, measures_large=measures_large)
            except MissingState:  # most likely it has just been unpacked or deleted
                if stored == broken:
                    raise
                broken = stored
                continue
            packed = map(found.get, absent)
            return [next(packed) if value is None else value for value in values]

    def _open(self, stored: bytes) -> _Pack:
        opened = self._pack
        if opened is None or opened.stored != stored:
            opened = self._pack = _Pack(self._connection, self._run, stored)
        return opened

    def unpack(self) -> None:
        """Make it a plain hash again, and keep it so for ten minutes. It reads the same at every moment in between."""
        broken = None
        while self._restore(b"", {}) is False:
            stored = self._connection.command("HGET", self._key, pack.FIELD)
            try:
                if stored and all(self._restore(stored, page) for page in self._open(stored).pages()):
                    self._restore(stored, {}, is_last=True)
            except MissingState:
                if stored == broken:
                    raise
                broken = stored

    def _restore(self, stored: bytes, fields: dict[bytes, bytes], *, is_last: bool = False) -> bool:
        """Returns False, having written nothing, unless `stored` is what the field `pack` has."""
        request = msgspec.json.encode({"run": self._run, "hold": _HELD_MS, "is_last": is_last})
        payloads = [stored, *chain.from_iterable(fields.items())]
        [reply] = self._connection.script("unpack", (request, self._connection.skew, *payloads))
        return bool(msgspec.json.decode(reply)["result"])


def _size_of(found: bytes | int | None) -> int:
    return found if isinstance(found, int) else len(found or b"")
