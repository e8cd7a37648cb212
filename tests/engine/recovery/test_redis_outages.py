"""Redis restarts, forgets its last writes, fills up or refuses writes."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from orchestrator.errors import StoreUnavailable
from tests.engine.recovery.runs import await_count, await_quiet, finish_batch, start_batch
from tests.support.conductor import work, workflow
from tests.support.waiting import until


@pytest.fixture(scope="module")
def staffed_fleet(module_fleet):
    module_fleet.workers = [
        module_fleet.start_worker("prefork", 2),
        module_fleet.start_worker("threads", 2, app="tests.engine.recovery.own_app"),
        module_fleet.start_worker("gevent", 2),
    ]
    return module_fleet


@pytest.fixture(autouse=True)
def workers_stay_alive(fleet):
    yield
    for worker in fleet.workers:
        assert worker.poll() is None, worker.log.read_text()[-4000:]


@contextmanager
def redis_down(fleet):
    fleet.kill(fleet.redis)
    try:
        yield
    finally:
        fleet.start_redis()


@contextmanager
def redis_setting(fleet, name, value):
    fleet.client.config_set(name, value)
    try:
        yield
    finally:
        fleet.client.config_set(name, 0)


def await_complaint(fleet, words):
    until(lambda: any(words in worker.log.read_text() for worker in fleet.workers), what=words)


def test_a_run_completes_through_three_restarts_and_a_flushed_script_cache(fleet):
    run = start_batch(fleet, 60, {"seconds": 0.1}, maxParallelism=5)
    for started in (5, 20, 35):
        await_count(fleet, started)
        with redis_down(fleet):
            pass
    await_count(fleet, 50)
    fleet.client.script_flush()
    assert finish_batch(fleet, run, 60) == {}


def test_tasks_that_end_during_an_outage_record_their_results_and_get_waits_through_it(fleet):
    run = start_batch(fleet, 3, {"hold": "go", "seconds": 4})  # so that the outage is longer than a lease
    await_count(fleet, 3)
    with ThreadPoolExecutor() as caller:
        waiting = caller.submit(run.get, timeout=60)
        until(lambda: fleet.client.pubsub_channels(f"*{run.id}"))
        with redis_down(fleet):
            fleet.release("go")
            until(lambda: len(fleet.calls("end")) == 3)
            with pytest.raises(StoreUnavailable, match=f"cannot use Redis at 127.0.0.1:{fleet.port}"):
                fleet.start(workflow(work("refused")))
        assert waiting.result() == {"count": 3}
    assert finish_batch(fleet, run, 3) == {}


def test_a_full_redis_refuses_new_starts_and_harms_no_run(fleet):
    run = start_batch(fleet, 30, {"hold": "go"})
    await_count(fleet, 4)
    with redis_setting(fleet, "maxmemory", 1):
        with pytest.raises(StoreUnavailable, match="is full: it has reached its maxmemory"):
            fleet.start(workflow(work("refused")), task_id="refused")
        fleet.release("go")
        await_complaint(fleet, "maxmemory; waiting for it")
        beat = fleet.client.hget("orchestrator:pulse", "last")  # or its workers would be reported dead
        until(lambda: fleet.client.hget("orchestrator:pulse", "last") != beat, what="a heartbeat")
    assert finish_batch(fleet, run, 30) == {}
    assert fleet.client.keys("*refused*") == []
    assert fleet.client.zscore("orchestrator:runs", "refused") is None


def test_a_task_keeps_its_result_while_redis_has_too_few_replicas_to_write(fleet):
    run = fleet.start(workflow(work("a", hold="go")))
    fleet.await_starts("a")
    with redis_setting(fleet, "min-replicas-to-write", 1):
        fleet.release("go")
        await_complaint(fleet, "replicas to write.; waiting for it")
    assert run.get(timeout=30) == {"key": "a"}
    assert fleet.starts() == {"a": 1}


def test_a_run_goes_on_from_what_redis_kept_when_it_loses_its_last_writes(fleet):
    run = start_batch(fleet, 3, {"hold": "go"})
    await_count(fleet, 3)
    log, kept = fleet.folder / "appendonlydir", fleet.folder / "kept"
    shutil.copytree(log, kept)
    fleet.release("go")
    run.get(timeout=30)
    with redis_down(fleet):
        shutil.rmtree(log)
        kept.rename(log)
    assert run.get(timeout=30) == {"count": 3}
    await_quiet(fleet)
    assert set(fleet.starts().values()) == {2}
