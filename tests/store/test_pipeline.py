"""Pipelined reads are as patient as single commands, since a worker makes some with an outcome yet to record."""

import pytest
import redis

from orchestrator.errors import StoreUnavailable
from orchestrator.store import pipeline
from orchestrator.store.connection import Connection
from tests.engine.recovery.proxy import Break, proxying


@pytest.fixture
def cut_five_times(bare_fleet):
    with proxying(bare_fleet) as proxy:
        cuts = [Break.REQUEST] * 5
        proxy.judge = lambda request: cuts.pop() if b"ECHO" in request and cuts else None
        yield Connection(redis.connection.parse_url(proxy.url), "orchestrator:", 30)


def test_a_worker_waits_out_an_outage(cut_five_times):
    cut_five_times.is_patient = True
    assert list(pipeline.answers(cut_five_times, [("ECHO", "a"), ("ECHO", "b")])) == [b"a", b"b"]


def test_anyone_else_is_told_of_it(cut_five_times):
    with pytest.raises(StoreUnavailable):
        list(pipeline.answers(cut_five_times, [("ECHO", "a")]))
