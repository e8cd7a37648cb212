"""A shutdown counts against no step, only a step that died alone fails for it, and suspects still run side by side."""

import os
import signal

from tests.engine.recovery.runs import await_count, finish_batch, start_batch
from tests.support.conductor import defined, fork, simple, statuses, work, workflow
from tests.support.waiting import until

TASKS = "tests.engine.recovery.tasks"


def test_a_crashing_item_fails_alone_under_a_concurrency_limit(bare_fleet):
    fleet, worker = bare_fleet, bare_fleet.start_worker(include=TASKS)
    items = [simple("risky", f"item{index}", key=f"item{index}", is_poison=not index) for index in range(4)]
    run = fleet.start(workflow(fork(*(defined(one, concurrentExecLimit=20) for one in items), failFast=False)))

    def has_ended():
        nonlocal worker
        worker = worker if worker.poll() is None else fleet.start_worker(include=TASKS)
        return run.ready()

    until(has_ended, timeout=100)
    assert [name for name, status in statuses(fleet.record(run)).items() if status == "FAILED"] == [
        "item0",
        "fork_join",
    ]
    fleet.assert_no_leaks()


def test_steps_that_died_together_twice_run_in_halves_and_then_complete(bare_fleet):
    fleet = bare_fleet
    run = start_batch(fleet, 8, {"hold": "go"})
    for deaths in (1, 2):
        worker = fleet.start_worker("threads", 8)
        await_count(fleet, 8 * deaths)
        fleet.kill(worker)
    fleet.start_worker("threads", 8)
    await_count(fleet, 20)
    until(lambda: [fleet.client.zcard(key) for key in fleet.client.keys("orchestrator:suspects:*")] == [8])
    assert fleet.starts().total() == 20
    fleet.release("go")
    assert set(finish_batch(fleet, run, 8).values()) == {2}
    fleet.assert_no_leaks()


def test_sigterm_to_a_whole_prefork_worker_repeats_nothing(bare_fleet):
    fleet, worker = bare_fleet, bare_fleet.start_worker("prefork", 3)
    run = start_batch(fleet, 3, {"hold": "go"})
    await_count(fleet, 3)
    os.killpg(worker.pid, signal.SIGTERM)
    until(lambda: fleet.app.orchestrator.workers.live()[0].is_stopping)
    fleet.release("go")
    assert worker.wait(60) == 0
    fleet.start_worker()
    assert finish_batch(fleet, run, 3) == {}


def test_sigterm_to_one_child_still_ends_it(bare_fleet):
    fleet = bare_fleet
    fleet.start_worker("prefork", 1)
    run = start_batch(fleet, 1, {"hold": "go"})
    await_count(fleet, 1)
    os.kill(fleet.calls()[0]["pid"], signal.SIGTERM)
    await_count(fleet, 2)
    fleet.release("go")
    assert finish_batch(fleet, run, 1) == {"item0": 1}


def test_a_worker_that_is_killed_as_it_drains_is_no_steps_fault(bare_fleet):
    fleet, strict = bare_fleet, {"ORCHESTRATOR_MAX_DEATHS": "1"}
    worker = fleet.start_worker(env=strict)
    run = fleet.start(workflow(work("slow", hold="go")))
    await_count(fleet, 1)
    worker.terminate()
    until(lambda: fleet.app.orchestrator.workers.live()[0].is_stopping)
    fleet.kill(worker)
    fleet.release("go")
    fleet.start_worker(env=strict)
    assert run.get(timeout=60) == {"key": "slow"}
