"""Packs runs that have ended, as format/pack.py describes.

Redis's WATCH is the fence: whatever writes to a run between its reading and its replacement, the replacement is
refused. So no script has to know of packing in order to be safe from it.
"""

import heapq
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby, islice
from secrets import token_hex
from typing import Any, NamedTuple

import hiredis
import msgspec
import redis

from orchestrator.errors import StoreUnavailable
from orchestrator.store.connection import Connection
from orchestrator.store.format import fields, pack
from orchestrator.store.format.ids import MAIN_LANE, ROOT, Millis
from orchestrator.store.run_hash import RunHash, pages_key
from orchestrator.store.transitions import chunks

Command = Sequence[Any]
Field = tuple[bytes, bytes, int]  # its order, its name and the size of its value

PAGE_BYTES = 64 * 1024  # before compression; a run that takes less of Redis is packed in one piece
_SCANNED_BYTES = 256 * 1024  # in one call
_SORTED_AT_ONCE = 50_000
_LARGE_BYTES = 1024 * 1024
_LARGE_AFTER_MS = 30_000  # a large run is slow to unpack and to pack, so it waits to see if anybody retries it
_AGAIN_MS = 2000
_STAGED_SECONDS = 600  # for which pages outlive a worker that dies while it writes them
_ORPHANS = fields.ORPHANED_CLAIM.prefix.encode()  # stay plain, since Lua removes them as their tasks end
# What a list shows of a run, which stays plain in one that has pages.
_LISTED = {b"status", b"updated", fields.HEADER.name(ROOT).encode(), fields.LANE.name(MAIN_LANE).encode()}


class Due(NamedTuple):
    """Runs that have been taken from the queue `packing`, where they have this time until they are dealt with."""

    runs: list[str]
    until: Millis


class _Watch:
    """One connection, which is never made anew, since that would forget what it watches."""

    def __init__(self, link: Any) -> None:
        self._link = link

    def ask(self, *commands: Command) -> list[Any]:
        packed = b"".join(hiredis.pack_command(tuple(words)) for words in commands)
        self._link.send_packed_command([packed], check_health=False)
        return [self._link.read_response() for _ in commands]

    def commit(self, *commands: Command) -> bool:
        """Returns False, having done nothing, if a watched key has changed."""
        answers = self.ask(["MULTI"], *commands, ["EXEC"])[-1]
        if error := next((one for one in answers or () if isinstance(one, Exception)), None):
            raise error
        return answers is not None


class Packer:
    def __init__(self, connection: Connection) -> None:
        self._connection, self._prefix = connection, connection.prefix
        self._queue, self._names = f"{self._prefix}packing", f"{self._prefix}run-names"

    def pack_all(self, due: Due) -> None:
        large = self._pack_small(due)
        if large is None:  # one of them was written to
            large = [run for one in due.runs for run in self._pack_alone(due._replace(runs=[one]))]
        for run in large:
            if not self._pack_large(run, due.until):
                self._postpone(run, due.until)

    def _pack_alone(self, due: Due) -> list[str]:
        if (large := self._pack_small(due)) is None:
            self._postpone(due.runs[0], due.until)
        return large or []

    def _postpone(self, run: str, until: Millis) -> None:
        if int(self._connection.command("ZSCORE", self._queue, run) or 0) == until:
            self._connection.command("ZADD", self._queue, "XX", self._connection.now() + _AGAIN_MS, run)

    @contextmanager
    def _watching(self, runs: Sequence[str]) -> Iterator[_Watch]:
        pool = self._connection.client.connection_pool
        try:
            link = pool.get_connection()
            try:
                watch = _Watch(link)
                watch.ask(["WATCH", *map(self._key, runs)])
                yield watch
                watch.ask(["UNWATCH"])
            except BaseException:
                link.disconnect()
                raise
            finally:
                pool.release(link)
        except redis.RedisError as error:
            raise StoreUnavailable(f"cannot pack runs in Redis at {self._connection.address}: {error}") from error

    def _key(self, run: str) -> str:
        return f"{self._prefix}run:{run}"

    def _survey(self, watch: _Watch, due: Due) -> tuple[dict[str, tuple[pack.Note, int]], list[Command]]:
        """Those that can be packed now, each with about how many bytes it takes, and what to do about the others."""
        asked: list[Command] = [["ZMSCORE", self._queue, *due.runs], ["HMGET", self._names, *due.runs]]
        for run in due.runs:
            asked += [["HMGET", self._key(run), "status", "result", "cuts", "updated", pack.FIELD]]
            asked += [["MEMORY", "USAGE", self._key(run), "SAMPLES", 1000]]
        times, names, *answers = watch.ask(*asked)
        found, others, now = {}, list[Command](), self._connection.now()
        for run, time, listed, known, size in zip(due.runs, times, names, answers[::2], answers[1::2], strict=True):
            status, result, cuts, updated, packed = known
            if int(time or 0) != due.until:  # it has been retried or unpacked since it was taken
                continue
            if packed:  # whoever began to unpack it has died
                RunHash(self._connection, run).unpack()
            elif not (status and listed and result) or fields.STATUS.decode(status).is_live:
                others.append(["ZREM", self._queue, run])
            elif cuts:
                others.append(["ZADD", self._queue, now + _AGAIN_MS, run])
            elif size > _LARGE_BYTES and (later := int(updated or 0) + _LARGE_AFTER_MS) > now:
                others.append(["ZADD", self._queue, later, run])
            else:
                found[run] = pack.Note(result.decode().removesuffix(run), msgspec.json.decode(listed)), size
        return found, others

    def _pack_small(self, due: Due) -> list[str] | None:
        """Returns those that are too large for one piece, or None if a run has changed and nothing was done."""
        with self._watching(due.runs) as watch:
            found, commands = self._survey(watch, due)
            small = [run for run, (_, size) in found.items() if size <= PAGE_BYTES]
            for run, flat in zip(small, watch.ask(*(["HGETALL", self._key(run)] for run in small)), strict=True):
                stored = dict(zip(flat[::2], flat[1::2], strict=True))
                plain = {name: stored.pop(name) for name in list(stored) if name.startswith(_ORPHANS)}
                del stored[b"result"]
                page = pack.encode_page(sorted(stored.items()))
                commands += self._replacing(run, plain | {pack.FIELD: pack.encode(found[run][0], page)})
            commands += self._done_with(small) if small else []
            return [run for run in found if run not in small] if watch.commit(*commands) else None

    def _replacing(self, run: str, plain: dict[bytes, bytes]) -> list[Command]:
        return [["UNLINK", self._key(run)], ["HSET", self._key(run), *(one for pair in plain.items() for one in pair)]]

    def _done_with(self, runs: Sequence[str]) -> list[Command]:
        return [["HDEL", self._names, *runs], ["ZREM", self._queue, *runs]]

    def _pack_large(self, run: str, until: Millis) -> bool:
        """Its pages are written beside it, and take its place at once. Returns False if it has changed meanwhile."""
        with self._watching([run]) as watch:
            found, others = self._survey(watch, Due([run], until))
            if not found:
                return watch.commit(*others)
            note, size = found[run]
            note.pages = token_hex(4)
            key, pages = self._key(run), pages_key(self._connection, run, note)
            kept, count, expiry = list[bytes](), 0, ["EXPIRE", pages, _STAGED_SECONDS]
            for page, encoded in _pages(watch, key, _sorted_fields(watch, key, size), kept):
                # An expiry comes before the bulk, so that a connection that is cut leaves none without.
                watch.ask(["HSET", pages, page, b""], expiry, ["HSET", pages, page, encoded])
                count += 1
            _, length, *values = watch.ask(["WATCH", pages], ["HLEN", pages], *(["HGET", key, one] for one in kept))
            plain = dict(zip(kept, values, strict=True)) | {pack.FIELD: pack.encode(note)}
            is_whole = length == count and None not in plain.values()
            if is_whole and watch.commit(*self._replacing(run, plain), ["PERSIST", pages], *self._done_with([run])):
                return True
            watch.ask(["UNLINK", pages])
            return False


def _pages(watch: _Watch, key: str, found: Iterator[Field], kept: list[bytes]) -> Iterator[tuple[bytes, bytes]]:
    """Each page by its name, and last the index. The names of the fields that stay plain are added to `kept`."""

    def encoded(names: list[bytes]) -> bytes:
        [values] = watch.ask(["HMGET", key, *names])
        return pack.encode_page(pair for pair in zip(names, values, strict=True) if pair[1] is not None)

    index, names, room = pack.Index(), list[bytes](), PAGE_BYTES
    for order, name, size in found:
        if name in _LISTED or name.startswith(_ORPHANS):
            kept.append(name)
        elif size > PAGE_BYTES:
            index.large[name] = size
            yield pack.large_page(name), encoded([name])
        elif name != b"result":
            names.append(name)
            if (room := room - size - len(name)) <= 0:
                yield b"%d" % len(index.ends), encoded(names)
                index.ends.append(order)
                names, room = [], PAGE_BYTES
    if names:
        yield b"%d" % len(index.ends), encoded(names)
        index.ends.append(pack.order(names[-1]))
    yield pack.INDEX, pack.encode_index(index)


def _sorted_fields(watch: _Watch, key: str, size: int) -> Iterator[Field]:
    """They may be millions, so they are sorted in parts, which wait compressed."""
    scanned, parts = _scan(watch, key, size), []
    while part := sorted(islice(scanned, _SORTED_AT_ONCE)):
        parts.append([zlib.compress(msgspec.msgpack.encode(chunk), 1) for chunk in chunks(part, 500)])
    decode = msgspec.msgpack.Decoder(list[Field]).decode
    merged = heapq.merge(*((field for chunk in part for field in decode(zlib.decompress(chunk))) for part in parts))
    return (field for field, _ in groupby(merged))  # a scan may give one twice


def _scan(watch: _Watch, key: str, size: int) -> Iterator[Field]:
    cursor, [length] = b"0", watch.ask(["HLEN", key])
    while True:
        [(cursor, flat)] = watch.ask(["HSCAN", key, cursor, "COUNT", min(1000, 1 + _SCANNED_BYTES * length // size)])
        yield from ((pack.order(name), name, len(value)) for name, value in zip(flat[::2], flat[1::2], strict=True))
        if cursor == b"0":
            return
