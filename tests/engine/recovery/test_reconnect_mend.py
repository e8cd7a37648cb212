from tests.engine.recovery.runs import await_count
from tests.support.conductor import work, workflow
from tests.support.waiting import until


def lose_redis_while_holding_a_message(fleet):
    run = fleet.start(workflow(work("a", hold="go")))
    await_count(fleet, 1)
    until(lambda: fleet.client.info("clients")["blocked_clients"], what="the worker to ask for another message")
    fleet.kill(fleet.redis)
    fleet.start_redis()
    return run


def test_survive_reconnects_is_still_needed(bare_fleet):
    """When this fails, Celery has mended itself, and `celery_internals.survive_reconnects` can go."""
    worker = bare_fleet.start_worker(include="tests.engine.recovery.unmended")
    lose_redis_while_holding_a_message(bare_fleet)
    until(lambda: "Unrecoverable error" in worker.log.read_text(), what="the unmended worker to give up")
    until(lambda: "AttributeError: 'NoneType' object has no attribute 'hostname'" in worker.log.read_text())


def test_survive_reconnects_keeps_the_worker_consuming(bare_fleet):
    bare_fleet.start_worker()
    run = lose_redis_while_holding_a_message(bare_fleet)
    assert bare_fleet.start(workflow(work("b"))).get(timeout=30) == {"key": "b"}
    bare_fleet.release("go")
    assert run.get(timeout=30) == {"key": "a"}
