"""How long a run is kept, whose clock counts, and data from a newer release."""

import json
import sys

import pytest

import orchestrator
from orchestrator.errors import NotFound, StoreUnavailable
from tests.engine.recovery.runs import await_count, await_redis_time, redis_time
from tests.support.conductor import defined, fork, latest, simple, sub, wait, work, workflow
from tests.support.waiting import until

RETENTION = 1


@pytest.fixture(scope="module")
def staffed_fleet(module_fleet):
    module_fleet.start_worker(env={"ORCHESTRATOR_RETENTION_SECONDS": str(RETENTION)})
    return module_fleet


def keys_of(fleet, run):
    return sorted(fleet.client.keys(f"*{run.id}*"))


def test_result_expires_and_ignore_result_touch_no_live_run(bare_fleet):
    fleet = bare_fleet
    variants = [{"result_expires": 0}, {"result_expires": None}, {"result_expires": 1, "task_ignore_result": True}]
    for settings in variants:
        env = {"TEST_CELERY_SETTINGS": json.dumps(settings | {"worker_prefetch_multiplier": 1, "task_acks_late": True})}
        fleet.start_worker("threads", 1, app="tests.engine.recovery.own_app", env=env)
    fleet.app.conf.result_expires = 1
    runs = [
        fleet.start(workflow(fork(work(f"quick{n}"), work(f"slow{n}", hold="go")), work("after"))) for n in range(3)
    ]
    fleet.await_starts("slow0", "slow1", "slow2")
    await_redis_time(fleet, 1.5)
    assert {fleet.client.ttl(key) for run in runs for key in keys_of(fleet, run)} == {-1}
    fleet.release("go")
    assert [run.get(timeout=30) for run in runs] == [{"key": "after"}] * 3
    assert {fleet.client.ttl(key) for run in runs for key in keys_of(fleet, run)} == {-1}


class TestRetention:
    def test_all_that_a_finished_run_stored_goes_together(self, fleet):
        cut_short = fork(wait("never"), sub("child", workflow(simple("boom"))), *(work(f"w{n}") for n in range(3)))
        run = fleet.start(workflow(cut_short))
        until(lambda: not fleet.client.exists(f"orchestrator:live:{run.id}"))  # by when it may be gone already
        seen = set()
        until(lambda: seen.add(len(keys_of(fleet, run))) or 0 in seen)
        assert len(seen) <= 2
        assert orchestrator.list_runs() == []
        with pytest.raises(NotFound):
            orchestrator.get_run(run.id)
        standing = {"format", "workers", "profiles", "known-tasks", "pulse", "routes", "metrics", "metrics:names"}
        standing |= {"retentions", "runs:indexed"}
        until(lambda: {key.decode().partition(":")[2] for key in fleet.client.keys("orchestrator:*")} <= standing)

    def test_a_finished_child_is_kept_while_its_parent_is_live(self, fleet):
        run = fleet.start(workflow(sub("child", workflow(work("a"))), work("b", hold="go")))
        fleet.await_starts("b")
        await_redis_time(fleet, RETENTION + 0.5)
        child = latest(fleet.record(run))["child"]["subWorkflowId"]
        assert fleet.record(child)["output"] == {"key": "a"}
        fleet.release("go")
        until(lambda: not keys_of(fleet, run))


def test_workers_with_wrong_clocks_keep_their_steps_and_their_deadlines(bare_fleet):
    fleet = bare_fleet
    for error in (-3600, 3600):
        fleet.start_worker(
            "threads", 1, include="tests.engine.recovery.wrong_clock", env={"TEST_CLOCK_ERROR": str(error)}
        )
    began = redis_time(fleet)
    branches = [[defined(work(key, hold="go"), timeoutSeconds=600), wait(f"{key}_pause", "1s")] for key in "ab"]
    run = fleet.start(workflow(fork(*branches), timeoutSeconds=600, timeoutPolicy="TIME_OUT_WF"))
    await_count(fleet, 2)
    assert sorted(round((call["at"] - began) / 3600) for call in fleet.calls()) == [-1, 1]
    await_redis_time(fleet, 1)
    fleet.release("go")
    record = fleet.finish(run)
    assert (record["status"], fleet.starts()) == ("COMPLETED", {"a": 1, "b": 1})
    for name, task in latest(record).items():
        assert began - 1 < task["startTime"] / 1000 <= task["endTime"] / 1000 < redis_time(fleet) + 1
        assert not name.endswith("pause") or task["endTime"] - task["startTime"] >= 1000


def test_a_newer_stored_format_is_refused_and_left_alone(bare_fleet):
    fleet, worker = bare_fleet.use(), bare_fleet.start_worker()
    run = fleet.start(workflow(work("a", hold="go"), work("b")))
    fleet.await_starts("a")
    newer = fleet.client.incr("orchestrator:format")
    refusal = f"holds stored format {newer}, from a newer release; upgrade celery-orchestrator"
    stored = fleet.client.hgetall(f"orchestrator:run:{run.id}")
    fleet.release("go")
    until(lambda: refusal in worker.log.read_text())

    for call in (
        lambda: fleet.start(workflow(work("c"))),
        lambda: orchestrator.register(workflow(work("c"))),
        lambda: orchestrator.get_run(run.id),
        lambda: orchestrator.cancel(run.id),
        orchestrator.list_runs,
    ):
        with pytest.raises(StoreUnavailable, match=refusal):
            call()
    starting = fleet.spawn([sys.executable, "-m", "celery", "-A", "orchestrator", "worker"])
    assert starting.wait(timeout=60) == 1
    assert refusal in starting.log.read_text()
    assert "Traceback" not in starting.log.read_text()
    assert fleet.client.hgetall(f"orchestrator:run:{run.id}") == stored
    assert fleet.starts() == {"a": 1}
