"""What a commit may store ahead of itself, since nothing reads it before: sources, and the items of forks and loops."""

from collections.abc import Iterable, Iterator
from itertools import chain

from orchestrator.store.format import fields
from orchestrator.store.format.ids import Position
from orchestrator.store.transitions import CHUNK, chunks
from orchestrator.values import Json, serialize_lines

Part = list[bytes | str]  # the names and values of the fields of one call, in turn


class Staged:
    """There may be a million items, so they wait as one text for each part, with a line for each."""

    def __init__(self) -> None:
        self._sources: dict[str, bytes] = {}
        self.count = 0
        self._items: dict[str, list[bytes]] = {}  # by what the names of their fields begin with
        self._split: tuple[bytes, list[bytes]] = (b"", [])  # the part that a loop has got to

    def put_source(self, digest: str, encoded: bytes) -> None:
        self._sources[fields.SOURCE.name(digest)] = encoded
        self.count += 1

    def put_items(self, position: Position, items: Iterable[Json]) -> None:
        texts = []
        for chunk in chunks(items):
            texts.append(serialize_lines(chunk))
            self.count += len(chunk)
        self._items[fields.ITEM.name(position)] = texts

    def find(self, name: str) -> bytes | None:
        start, _, index = name.rpartition(".")
        if start not in self._items:
            return self._sources.get(name)
        part, line = divmod(int(index), CHUNK)
        for text in self._items[start][part : part + 1]:
            if self._split[0] is not text:
                self._split = text, text.splitlines()
            return self._split[1][line] if line < len(self._split[1]) else None
        return None

    def parts(self) -> Iterator[Part]:
        for chunk in chunks(self._sources.items()):
            yield list(chain.from_iterable(chunk))
        for start, texts in self._items.items():
            for number, text in enumerate(texts):
                lines, first = text.splitlines(), number * CHUNK
                part: Part = [b""] * (2 * len(lines))
                part[::2], part[1::2] = [f"{start}.{index}" for index in range(first, first + len(lines))], lines
                yield part
