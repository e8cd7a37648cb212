"""store/links.py leans on redis-py's internals, and must answer and raise as redis-py does."""

import hiredis
import pytest
import redis

from orchestrator.store.links import round_trip


@pytest.fixture
def link(bare_fleet):
    link = redis.Connection(port=bare_fleet.port, protocol=2, socket_timeout=30)
    link.connect()
    yield link
    link.disconnect()


def ask(link, *words):
    return round_trip(link, hiredis.pack_command(words))


@pytest.mark.parametrize("size", [0, 10, 440, 441, 1_000_000])
def test_an_answer_of_any_size_arrives_whole_and_leaves_nothing_behind(link, size):
    assert [ask(link, "ECHO", b"x" * size), ask(link, "GET", "nothing")] == [b"x" * size, None]


def test_a_refusal_has_redis_pys_class_and_leaves_the_link_usable(link):
    with pytest.raises(redis.exceptions.NoScriptError):
        ask(link, "EVALSHA", "0" * 40, 0)
    assert ask(link, "PING") == b"PONG"


def test_silence_is_a_timeout(link):
    link._sock.settimeout(0.01)
    with pytest.raises(redis.TimeoutError):
        ask(link, "BLPOP", "nothing", 0)


def test_a_closed_connection_is_a_connection_error(bare_fleet, link):
    bare_fleet.client.client_kill_filter(_id=ask(link, "CLIENT", "ID"))
    with pytest.raises(redis.ConnectionError):
        ask(link, "PING")
