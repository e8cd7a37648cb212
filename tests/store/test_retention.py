"""The longest retention that a live worker has applies to every run that has ended, whenever it ended."""

import json

import pytest

import orchestrator
from orchestrator.api import current_engine
from orchestrator.store import retention
from tests.store.format import dumps
from tests.support.conductor import task, wait, workflow

DAY = 24 * 3600
LEASE = 3600  # so long that the time a test takes counts for nothing


@pytest.fixture
def work(workflows, setting):
    """Let some workers, each given with its days of retention, work through some leases."""
    setting("lease_seconds", LEASE)

    def work(leases=0.25, **workers):
        for _ in range(int(leases * 4)):
            current_engine().connection.skew += LEASE * 250
            for name, days in workers.items():
                setting("retention_seconds", days * DAY)
                while retention.tidy(current_engine().store, name):
                    pass

    return work


@pytest.fixture
def old_run(workflows, work):
    """One that ended ten days ago, under a worker with a retention of 30."""
    run = workflows.run(workflow(task("NOOP", "nothing")))["workflowId"]
    current_engine().connection.skew += 10 * DAY * 1000
    work(2, old=30)
    return run


def kept():
    return [run["workflowId"] for run in orchestrator.list_runs(limit=100)]


def test_a_shorter_one_applies_once_the_last_worker_with_a_longer_has_gone(work, old_run):
    work(3, new=7, old=30)
    assert (kept(), retention.in_force(current_engine().connection)) == ([old_run], 30 * DAY * 1000)
    work(1.5, new=7)
    assert (kept(), retention.in_force(current_engine().connection)) == ([], 7 * DAY * 1000)
    assert current_engine().connection.client.keys(f"*{old_run}*") == []


def test_a_longer_one_applies_at_once(work, old_run):
    work(new=90, old=30)
    current_engine().connection.skew += 70 * DAY * 1000
    work(2, old=30, new=90)
    assert kept() == [old_run]


def test_the_first_worker_back_after_an_outage_does_not_decide_alone(work, old_run):
    work(2, stray=1, old=30)
    current_engine().connection.skew += 5 * LEASE * 1000
    work(0.75, stray=1)
    work(2, stray=1, old=30)
    assert kept() == [old_run]


def test_a_worker_that_is_too_busy_to_speak_counts_while_it_has_a_heartbeat(work, old_run):
    for _ in range(12):
        current_engine().workers.heartbeat("old", LEASE * 1000)
        work(stray=1)
    assert kept() == [old_run]


def test_a_shorter_one_empties_a_redis_that_is_full(work, old_run):
    client = current_engine().connection.client
    client.config_set("maxmemory", 1)
    try:
        work(2, new=7)
    finally:
        client.config_set("maxmemory", 0)
    assert kept() == []


def test_it_counts_from_a_runs_last_end(workflows, work):
    run = orchestrator.start_workflow.delay(workflow(wait("approval")))
    for action, expected in ((orchestrator.cancel, 1), (orchestrator.retry, 1), (orchestrator.cancel, 1), (str, 0)):
        action(run.id)
        current_engine().connection.skew += 6 * DAY * 1000
        work(worker=7)
        assert len(kept()) == expected


def test_runs_of_the_first_format_go_by_it_too_without_stopping_its_workers(work):
    client, keys = current_engine().connection.client, json.loads((dumps.FOLDER / "format-1.json").read_text())["keys"]
    dumps.load(client, keys)
    before, started = set(kept()), max(keys["orchestrator:runs"]["value"].values())
    current_engine().connection.skew += started + 10 * DAY * 1000 - current_engine().connection.now()
    work(2, worker=30)
    assert set(kept()) == before
    work(2, worker=7)
    assert before - set(kept()) == {"finished", "failed"}
    assert client.get("orchestrator:format") == b"1"
