"""A round trip on one of redis-py's connections. Its own way costs a twentieth of a wide fork's time, so this reaches
for the socket and the parser. tests/store/test_links.py fails if those change."""

import os
from typing import Any

import redis
from redis._parsers.hiredis import NOT_ENOUGH_DATA

Link = Any  # one of redis-py's connections

_FIRST_BYTES = 448  # more than most answers, and little enough for Python's quickest allocator


def round_trip(link: Link, packed: bytes) -> Any:
    """Raises as redis-py does. After anything but a ResponseError, the caller must disconnect the link."""
    socket, reader = link._sock, link._parser._reader
    try:
        socket.sendall(packed)
        os.sched_yield()  # a Redis on this machine can then answer before we go to sleep, which saves a wake-up
        reader.feed(socket.recv(_FIRST_BYTES))
    except TimeoutError:
        raise redis.TimeoutError("Timeout waiting for Redis") from None
    except OSError as error:
        raise redis.ConnectionError(str(error)) from None
    if (answer := reader.gets()) is NOT_ENOUGH_DATA:
        return link.read_response()
    if isinstance(answer, Exception):
        raise answer
    return answer
