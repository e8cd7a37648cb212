import os
import signal
from collections import Counter

import psutil
import pytest

import orchestrator
from tests.engine.recovery.runs import LEASE, POOLS, await_count, finish_batch, keys_on, start_batch
from tests.support.conductor import defined, fork, simple, statuses, work, workflow
from tests.support.waiting import until

TASKS = "tests.engine.recovery.tasks"


@pytest.fixture(scope="module")
def staffed_fleet(module_fleet):
    module_fleet.start_worker("prefork", 2, include=TASKS)
    return module_fleet


@pytest.mark.parametrize("pool", POOLS)
def test_only_the_steps_of_a_killed_worker_run_again_with_the_same_idempotency_keys(bare_fleet, pool):
    victim, _ = bare_fleet.start_worker(pool, 2), bare_fleet.start_worker(pool, 2)
    run = start_batch(bare_fleet, 24, {"hold": "go"})
    await_count(bare_fleet, 4)
    bare_fleet.kill(victim)
    bare_fleet.release("go")
    assert finish_batch(bare_fleet, run, 24) == keys_on(bare_fleet, victim) != {}
    assert len({(call["key"], call["id"]) for call in bare_fleet.calls()}) == 25
    bare_fleet.assert_no_leaks()


def test_a_killed_prefork_child_repeats_its_step_and_not_its_siblings(fleet):
    run = start_batch(fleet, 6, {"hold": "go"})
    await_count(fleet, 2)
    victim = fleet.calls()[0]
    os.kill(victim["pid"], signal.SIGKILL)
    await_count(fleet, 3)
    fleet.release("go")
    assert finish_batch(fleet, run, 6) == {victim["key"]: 1}


def test_a_slow_task_that_holds_the_gil_in_a_prefork_child_runs_once(fleet):
    run = fleet.start(workflow(simple("hold_gil", key="slow", seconds=LEASE + 2)))
    assert run.get(timeout=60) == {"key": "slow"}
    assert fleet.starts() == {"slow": 1}


def test_a_step_that_keeps_killing_its_process_fails_the_run_by_name(fleet):
    fatal = defined(simple("die", "fatal_step", key="fatal"), retryCount=5)
    with pytest.raises(orchestrator.WorkflowFailed, match=r"fatal_step.*died 3 times.*limit.*MAX_DEATHS"):
        fleet.start(workflow(fatal, work("after"))).get(timeout=60)
    assert fleet.starts() == {"fatal": 3}


def test_the_late_result_of_a_worker_that_was_taken_for_dead_changes_nothing(bare_fleet):
    fleet, frozen = bare_fleet, bare_fleet.start_worker()
    run = fleet.start(workflow(work("a", hold="go"), work("b")))
    fleet.await_starts("a")
    other = fleet.start_worker()
    frozen.send_signal(signal.SIGSTOP)
    until(lambda: psutil.Process(frozen.pid).status() == psutil.STATUS_STOPPED)
    fleet.release("go")
    record = fleet.finish(run)
    frozen.send_signal(signal.SIGCONT)
    frozen.terminate()
    assert frozen.wait(timeout=60) == 0
    assert [call["key"] for call in fleet.calls("end")] == ["a", "b", "a"]
    assert [task["workerId"] for task in record["tasks"]] == [other.name] * 2
    assert fleet.record(run) == record
    fleet.assert_no_leaks()


def pair(task, name, **limits):
    return [defined(simple(task, f"{name}{index}", key=f"{name}{index}", hold="go"), **limits) for index in range(2)]


def test_a_killed_workers_step_stops_counting_towards_every_limit(bare_fleet):
    fleet, victim = bare_fleet, bare_fleet.start_worker(include=TASKS)
    forks = {
        "parallel": fork(*pair("work", "parallel"), maxParallelism=1),
        "concurrent": fork(*pair("work", "concurrent", concurrentExecLimit=1)),
        "rated": fork(*pair("other_work", "rated", rateLimitPerFrequency=2, rateLimitFrequencyInSeconds=1)),
    }
    runs = [fleet.start(workflow(one)) for one in forks.values()]
    await_count(fleet, 4)
    fleet.kill(victim)
    orphans = keys_on(fleet, victim)
    assert sorted(key[:-1] for key in orphans) == ["concurrent", "parallel", "rated", "rated"]
    fleet.release("go")
    fleet.start_worker(include=TASKS)
    assert [fleet.finish(run)["status"] for run in runs] == ["COMPLETED"] * 3
    assert fleet.starts() == orphans + Counter(f"{name}{index}" for name in forks for index in range(2))
    fleet.assert_no_leaks()


def test_recovery_never_resends_a_cancelled_step(bare_fleet):
    fleet, victim = bare_fleet.use(), bare_fleet.start_worker("threads", 3)
    steps = fork(*(work(f"cancelled{index}", hold="never") for index in range(4)))
    live = fleet.start(workflow(work("live", hold="go")))
    fleet.await_starts("live")
    cancelled = fleet.start(workflow(steps, work("after")))
    await_count(fleet, 3)
    fleet.kill(victim)
    before = fleet.starts()
    orchestrator.cancel(cancelled.id)
    fleet.release("go")
    fleet.start_worker()
    assert live.get(timeout=60) == {"key": "live"}
    fleet.assert_no_leaks()
    assert fleet.starts() - before == {"live": 1}
    assert set(statuses(fleet.record(cancelled)).values()) == {"COMPLETED", "CANCELED"}


def test_a_step_that_kills_a_threaded_worker_does_not_fail_its_neighbour(bare_fleet):
    fleet = bare_fleet
    worker = fleet.start_worker()
    neighbour = fleet.start(workflow(work("neighbour", seconds=2)))
    fleet.await_starts("neighbour")
    culprit = fleet.start(workflow(simple("die", key="culprit")))
    for _ in range(3):
        worker.wait(60)
        worker = fleet.start_worker()
    assert "died 3 times" in fleet.finish(culprit)["reasonForIncompletion"]
    assert (fleet.finish(neighbour)["status"], fleet.starts()["culprit"]) == ("COMPLETED", 3)
