"""What applies to any step applies to a polled one."""

import pytest

import orchestrator
from orchestrator.engine import records
from orchestrator.record import Cause, TaskQueue
from tests.support.conductor import defined, fan_out, fork, loop, simple, sub, work, workflow
from tests.support.polling import Poller
from tests.support.waiting import until

ROOM_FOR_A_SLOW_TEST = 600


@pytest.fixture
def poller(server):
    yield Poller(server)
    server.fleet.use().cancel_all(patience=0)
    server.fleet.assert_no_leaks()


def causes(poller, run):
    waits = records.open_history(poller.server.fleet.app.orchestrator, run).waiting_for()
    return {waiting.cause: waiting for waiting in waits}


def test_a_fork_mixes_celery_tasks_with_polled_ones(poller):
    local_first = [simple("echo", "local", n=1), simple(poller.name, "then_polled", n="${local.output.n}")]
    polled_first = [simple(poller.name, "polled", n=10), simple("echo", "then_local", n="${polled.output.n}")]
    run = poller.server.fleet.start(workflow(fork(local_first, polled_first)))
    for one in poller.take_all(2):
        poller.answer(one, output={"n": 2 * one["inputData"]["n"]})
    assert poller.finish(run)["output"] == {"then_polled": {"n": 2}, "then_local": {"n": 20}}


def test_all_branches_of_a_wide_fork_are_with_pollers_at_once(poller):
    run = poller.start(workflow(fan_out(poller.name), work("after")), {"items": list(range(150))})
    taken = poller.take_all(150)
    assert orchestrator.progress(run)[:5] == (150, 0, 0, 150, 0)
    for one in taken:
        poller.answer(one, output={"n": one["inputData"]["input"]})
    record = poller.finish(run)
    joined = next(one for one in record["tasks"] if one["taskType"] == "JOIN")["outputData"]
    assert [part["n"] for part in joined.values()] == list(range(150))
    assert poller.server.fleet.starts() == {"after": 1} and orchestrator.progress(run)[:2] == (151, 151)


def test_a_wide_fork_is_offered_whole_while_celery_has_no_free_slot(poller):
    fleet = poller.server.fleet
    slots = sum(worker.slots for worker in fleet.app.orchestrator.workers.live())
    fleet.start(workflow(fan_out("work")), {"items": [{"key": str(n), "hold": "busy"} for n in range(slots + 20)]})
    until(lambda: len(fleet.starts()) == slots)
    poller.start(workflow(fan_out(poller.name)), {"items": list(range(1000))})
    until(lambda: poller.size() == 1000, timeout=60)
    assert len(fleet.starts()) == slots


@pytest.mark.parametrize("width", [5, 105])
def test_a_forks_limit_counts_its_polled_branches(poller, width):
    poller.start(workflow(fan_out(poller.name, maxParallelism=2)), {"items": list(range(width))})
    first, _ = poller.take_all(2)
    assert not poller.poll()
    poller.answer(first)
    assert poller.take()["inputData"]["input"] == 2 and not poller.poll()


def test_a_failed_branch_takes_the_others_from_their_pollers_and_a_retry_offers_them_again(poller):
    run = poller.start(workflow(fan_out(poller.name)), {"items": [0, 1, 2]})
    until(lambda: poller.size() == 3)
    failing, held = poller.poll(2, worker="w1")
    poller.answer(failing, "FAILED")
    poller.answer(held, "IN_PROGRESS")
    assert poller.finish(run)["status"] == "FAILED" and poller.size() == 0
    orchestrator.retry(run)
    again = poller.take_all(3)
    poller.answer(held, "FAILED")
    assert {one["retriedTaskId"] for one in again} > {failing["taskId"], held["taskId"]}
    for one in again:
        poller.answer(one)
    assert poller.finish(run)["status"] == "COMPLETED"
    cancelled, _ = poller.attempts(run, held["referenceTaskName"])
    assert (cancelled["status"], cancelled["workerId"], cancelled["pollCount"]) == ("CANCELED", "w1", 1)


def test_a_concurrency_limit_is_applied_at_the_poll(poller):
    poller.server.define(poller.name, concurrentExecLimit=2)
    runs = [poller.start(workflow(simple(poller.name, "a"))) for _ in range(5)]
    until(lambda: poller.size() == 5)
    first, second = poller.poll(5)
    assert sum(Cause.THROTTLED in causes(poller, run) for run in runs) == 3
    poller.answer(first)
    (third,) = poller.poll(5)
    poller.answer(second, "IN_PROGRESS", callbackAfterSeconds=ROOM_FOR_A_SLOW_TEST)
    assert len(poller.poll(5)) == 1
    orchestrator.cancel(third["workflowInstanceId"])
    assert poller.take()


def test_a_rate_limit_spaces_the_polls(poller):
    poller.server.define(poller.name, rateLimitPerFrequency=2, rateLimitFrequencyInSeconds=1)
    poller.start(workflow(fan_out(poller.name)), {"items": [0, 1, 2]})
    starts = sorted(one["startTime"] for one in poller.take_all(3))
    assert starts[2] - starts[0] >= 1000


def test_a_silent_poller_costs_a_retry_and_then_the_run(poller):
    step = defined(simple(poller.name, "a"), retryCount=1, responseTimeoutSeconds=0.2, timeoutSeconds=600)
    run = poller.start(workflow(step))
    first, second = poller.take(), poller.take()
    assert second["scheduledTime"] - first["startTime"] >= 200
    record = poller.finish(run)
    assert (record["status"], record["reasonForIncompletion"]) == ("TIMED_OUT", "a: its poller was silent for 0.2 s")
    assert poller.statuses(run, "a") == ["TIMED_OUT"] * 2


def test_a_lease_moves_the_response_timeout_and_does_nothing_else(poller):
    run = poller.start(workflow(defined(simple(poller.name, "a"), responseTimeoutSeconds=ROOM_FOR_A_SLOW_TEST)))
    one, client = poller.take(), poller.server.fleet.client
    due = client.zscore("orchestrator:timers", f"{run}~0")
    assert due == one["startTime"] + ROOM_FOR_A_SLOW_TEST * 1000

    def extend():
        poller.answer(one, "COMPLETED", {"ignored": 1}, extendLease=True)
        return client.zscore("orchestrator:timers", f"{run}~0") > due

    until(extend)
    (shown,) = poller.attempts(run, "a")
    assert (shown["status"], shown["outputData"], poller.poll()) == ("IN_PROGRESS", {}, [])


def test_a_callback_is_offered_again_at_its_time_and_is_no_silence(poller):
    poller.start(workflow(simple(poller.name, "a")))
    first = poller.take()
    poller.answer(first, "IN_PROGRESS", callbackAfterSeconds=0.3)
    again = poller.take()
    assert again["updateTime"] - first["updateTime"] >= 300 and again["callbackAfterSeconds"] == 0


def test_a_timeout_counts_from_the_first_poll_through_callbacks(poller):
    run = poller.start(workflow(defined(simple(poller.name, "a"), timeoutSeconds=0.3, retryCount=1)))
    poller.answer(poller.take(), "IN_PROGRESS", callbackAfterSeconds=ROOM_FOR_A_SLOW_TEST)
    record = poller.finish(run)
    assert (record["status"], record["reasonForIncompletion"]) == ("TIMED_OUT", "a: timed out after 0.3 s")
    assert [one["endTime"] - one["startTime"] >= 300 for one in record["tasks"]] == [True]


def test_a_task_that_nobody_polls_for_times_out_in_its_queue(poller):
    record = poller.finish(poller.start(workflow(defined(simple(poller.name, "a"), pollTimeoutSeconds=0.1))))
    assert (record["status"], record["reasonForIncompletion"]) == ("TIMED_OUT", "a: timed out waiting for a worker")


def test_a_poll_ends_the_time_in_the_queue(poller):
    run = poller.start(workflow(defined(simple(poller.name, "a"), pollTimeoutSeconds=ROOM_FOR_A_SLOW_TEST)))
    one = poller.take()
    assert poller.server.fleet.client.zscore("orchestrator:timers", f"{run}~0") == one["startTime"] + 3600_000


def test_a_timeout_that_only_alerts_lets_the_poller_finish(poller):
    step = defined(simple(poller.name, poller.name), timeoutSeconds=0.1, timeoutPolicy="ALERT_ONLY")
    run = poller.start(workflow(step))
    one, processes = poller.take(), poller.server.fleet.processes
    until(lambda: any(f"{poller.name} has taken more than its 0.1 s" in each.log.read_text() for each in processes))
    poller.answer(one)
    assert poller.finish(run)["status"] == "COMPLETED"


def test_a_retry_waits_for_its_delay(poller):
    run = poller.start(workflow(defined(simple(poller.name, "a"), retryCount=1, retryDelaySeconds=0.3)))
    poller.answer(poller.take(), "FAILED")
    assert poller.take()["startTime"] - poller.attempts(run, "a")[0]["endTime"] >= 300


def test_a_pause_holds_offers_back_and_keeps_results(poller):
    run = poller.start(workflow(fork([simple(poller.name, "a"), simple(poller.name, "b")], simple(poller.name, "c"))))
    until(lambda: poller.size() == 2)
    (first,) = poller.poll()
    orchestrator.pause(run)
    assert poller.answer(first, path="/update-v2").status_code == 204
    assert poller.statuses(run, first["referenceTaskName"]) == ["COMPLETED"] and not poller.poll(5)
    orchestrator.resume(run)
    for _ in range(2):
        poller.answer(poller.take())
    assert poller.finish(run)["status"] == "COMPLETED"


def test_a_cancelled_run_leaves_its_queue_and_stays_cancelled(poller):
    run = poller.start(workflow(fork(simple(poller.name, "a"), simple(poller.name, "b")), work("after")))
    until(lambda: poller.size() == 2)
    (held,) = poller.poll()
    orchestrator.cancel(run)
    poller.answer(held)
    assert poller.statuses(run, "a") == poller.statuses(run, "b") == ["CANCELED"] and poller.size() == 0
    assert poller.record(run)["status"] == "TERMINATED"


def test_the_ids_of_passes_and_of_retried_child_runs_differ(poller):
    child = defined(sub("child", workflow(fork(simple(poller.name, "inner")), name="child")), retryCount=1)
    run = poller.start(workflow(loop("twice", child, items=[1, 2])))
    seen = []
    for status in ("FAILED", "COMPLETED", "COMPLETED"):
        seen.append(poller.take())
        for earlier in seen[:-1]:
            poller.answer(earlier, "FAILED_WITH_TERMINAL_ERROR")
        poller.answer(seen[-1], status)
    assert poller.finish(run)["status"] == "COMPLETED"
    shown = [poller.server.tasks.get_task(one["taskId"]) for one in seen]
    assert [one.status for one in shown] == ["FAILED", "COMPLETED", "COMPLETED"]
    assert len({one.workflow_instance_id for one in shown}) == 3


def test_a_run_says_what_its_polled_step_waits_for(poller):
    assert not Poller(poller.server, f"{poller.name}s").poll()
    run = poller.start(workflow(simple(poller.name, "a")))
    said = until(lambda: causes(poller, run).get(Cause.NO_POLLER))
    assert f"that has {poller.name!r}; did you mean '{poller.name}s'?" in str(said)
    findings = records.examine(poller.server.fleet.app.orchestrator, str)
    assert ("trouble", "polled task", f"{poller.name}: 1 waiting, and nobody polls for it") in findings
    one = poller.take(worker="w1")
    assert str(causes(poller, run)[Cause.RUNNING]) == "test.a: running on w1"
    other = poller.start(workflow(simple(poller.name, "a")))
    assert until(lambda: causes(poller, other).get(Cause.OFFERED)).subject == repr(poller.name)
    load = records.measure(poller.server.fleet.app.orchestrator).polled[TaskQueue(poller.name)]
    assert (load.waiting, load.running) == (1, 1)
    poller.answer(one, "IN_PROGRESS", callbackAfterSeconds=ROOM_FOR_A_SLOW_TEST)
    assert list(causes(poller, run)) == [Cause.CALLBACK]
