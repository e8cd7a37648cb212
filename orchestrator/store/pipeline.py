"""Many reads, in few round trips of which none is long."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, TypeVar

import redis

from orchestrator.errors import StoreUnavailable
from orchestrator.store.connection import Connection

T = TypeVar("T")

_AT_ONCE = 1000


def patiently(connection: Connection, call: Callable[..., T], *arguments: Any) -> T:
    """`Connection.patiently` for a call through a redis-py client, whose pool may lead to a primary that is gone."""

    def attempt() -> T:
        try:
            return call(*arguments)
        except (redis.ConnectionError, redis.TimeoutError, redis.ReadOnlyError):
            connection.drop_links()
            raise

    return connection.patiently(attempt)


def answers(connection: Connection, commands: Iterable[Sequence[Any]]) -> Iterator[Any]:
    """What Redis says to each command. They are no transaction, so other clients are served in between."""
    remaining = iter(commands)
    while batch := list(islice(remaining, _AT_ONCE)):
        try:
            found = patiently(connection, _send, connection, batch)
        except redis.RedisError as error:
            raise StoreUnavailable(f"cannot use Redis at {connection.address}: {error}") from error
        yield from found


def _send(connection: Connection, batch: list[Sequence[Any]]) -> list[Any]:
    pipeline = connection.client.pipeline(transaction=False)
    for words in batch:
        pipeline.execute_command(*words)
    return pipeline.execute()


def scan_hash(connection: Connection, key: str, pattern: str = "*") -> Iterator[tuple[bytes, bytes]]:
    """The fields that match, with their values. One may come twice."""
    cursor = b"0"
    while True:
        cursor, found = connection.command("HSCAN", key, cursor, "MATCH", pattern, "COUNT", _AT_ONCE)
        yield from zip(found[::2], found[1::2], strict=True)
        if cursor == b"0":
            return
