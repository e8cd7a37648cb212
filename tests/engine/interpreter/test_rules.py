"""Retries, timeouts, and the limits that hold across the fleet."""

import time
from itertools import pairwise

import pytest

import orchestrator
from orchestrator.engine.execution.driver import dispatch, fire_timers
from orchestrator.engine.execution.onward import drive_on
from tests.support.conductor import defined, fan_out, fork, latest, simple, statuses, sub, task, wait, work, workflow
from tests.support.waiting import until


@pytest.mark.parametrize(
    ("definition", "delays"),
    [
        ({}, [100, 100, 100]),
        ({"retryLogic": "LINEAR_BACKOFF", "backoffScaleFactor": 2}, [200, 400, 600]),
        ({"retryLogic": "EXPONENTIAL_BACKOFF"}, [100, 200, 400]),
        ({"retryLogic": "EXPONENTIAL_BACKOFF", "maxRetryDelaySeconds": 300}, [100, 200, 300]),
        ({"totalTimeoutSeconds": 150, "timeoutPolicy": "RETRY"}, [100]),
    ],
)
def test_retries_back_off_as_the_task_definition_says(workflows, definition, delays):
    workflows.task("pay", RuntimeError("no"))
    record = workflows.run(workflow(defined(simple("pay"), retryCount=3, retryDelaySeconds=100, **definition)))
    started = [one for one in record["tasks"] if one["startTime"]]
    assert [
        round((later["startTime"] - earlier["endTime"]) / 1000, -1) for earlier, later in pairwise(started)
    ] == delays


def test_a_registered_definition_applies_and_the_task_overrides_its_count(workflows):
    pay = workflows.task("pay", RuntimeError("no"))
    workflows.register({"name": "pay", "retryCount": 5, "inputTemplate": {"region": "${workflow.input.region}"}})
    workflows.run(workflow(simple("pay") | {"retryCount": 1}), {"region": "eu"})
    assert pay.calls == [{"region": "eu"}] * 2


def test_a_child_run_is_retried_from_its_top_with_the_same_step_ids(fleet):
    child = workflow(work("first"), work("second", fail=1), name="child")
    record = fleet.run(workflow(defined(sub("call", child), retryCount=1)))
    assert (record["status"], fleet.starts()) == ("COMPLETED", {"first": 2, "second": 2})
    assert [one["retried"] for one in record["tasks"]] == [True, False]
    assert len({one["subWorkflowId"] for one in record["tasks"]}) == len({call["id"] for call in fleet.calls()}) == 2


def test_retry_after_is_honoured(workflows):
    workflows.http("*", (429, "slow down", {"Retry-After": "120"}), {})
    record = workflows.run(workflow(defined(task("HTTP", "call", {"uri": "https://api.example"}), retryCount=1)))
    first, second = record["tasks"]
    assert round((second["startTime"] - first["endTime"]) / 1000, -1) == 120


def test_a_start_delay_postpones_the_task(workflows):
    workflows.task("pay")
    record = workflows.run(workflow(simple("pay") | {"startDelay": 600}))
    assert round((latest(record)["pay"]["startTime"] - record["startTime"]) / 1000, -1) == 600


@pytest.mark.parametrize(
    ("policy", "status", "attempts"),
    [("TIME_OUT_WF", "TIMED_OUT", ["TIMED_OUT"]), ("RETRY", "COMPLETED", ["TIMED_OUT", "COMPLETED_WITH_ERRORS"])],
)
def test_a_task_timeout_follows_its_policy(fleet, policy, status, attempts):
    slow = defined(work("slow", hold="go"), timeoutSeconds=0.2, timeoutPolicy=policy, retryCount=1) | {"optional": True}
    record = fleet.run(workflow(slow))
    fleet.release("go")
    assert (record["status"], [one["status"] for one in record["tasks"]]) == (status, attempts)


def test_alert_only_stops_nothing(fleet):
    slow = defined(work("slow", seconds=0.4), timeoutSeconds=0.1, timeoutPolicy="ALERT_ONLY")
    assert fleet.run(workflow(slow, timeoutSeconds=0.1))["status"] == "COMPLETED"


@pytest.mark.parametrize("pool", ["threads", "prefork", "gevent"])
def test_timeouts_need_no_free_slot(bare_fleet, pool):
    bare_fleet.start_worker(pool, 1)
    run = bare_fleet.start(workflow(fork(defined(work("stuck", hold="never"), timeoutSeconds=0.3))))
    assert bare_fleet.finish(run)["reasonForIncompletion"].startswith("stuck: timed out after")
    queued = bare_fleet.run(workflow(work("never"), timeoutSeconds=0.3, timeoutPolicy="TIME_OUT_WF"))
    assert (queued["status"], statuses(queued)) == ("TIMED_OUT", {"never": "CANCELED"})


def test_a_child_runs_timeout_is_its_own(workflows):
    child = workflow(wait("long", "1d"), name="child", timeoutSeconds=60, timeoutPolicy="TIME_OUT_WF")
    record = workflows.run(workflow(sub("call", child) | {"optional": True}, wait("next", "1h")))
    assert statuses(record) == {"call": "COMPLETED_WITH_ERRORS", "next": "COMPLETED"}


def test_poll_timeout_counts_the_time_before_a_start(fleet):
    def limited(step, seconds):
        return workflow(defined(step, concurrentExecLimit=1, pollTimeoutSeconds=seconds))

    running = fleet.start(limited(work("running", hold="go"), 3600))
    fleet.await_starts("running")
    throttled = fleet.run(limited(work("throttled"), 1))
    assert throttled["reasonForIncompletion"] == "throttled: timed out waiting for a worker"
    fleet.release("go")
    assert fleet.finish(running)["status"] == "COMPLETED"


def test_a_rate_limit_holds_across_workers_and_runs(bare_fleet):
    fleet = bare_fleet
    for _ in range(4):
        fleet.start_worker("threads", 1)
    orchestrator.register({"name": "work", "rateLimitPerFrequency": 10, "retryCount": 1, "retryDelaySeconds": 0})
    batches = [{"items": [{"key": f"{run}{n}", "fail": int(n < 2)} for n in range(24)]} for run in "ab"]
    runs = [fleet.start(workflow(fan_out("work")), batch) for batch in batches]
    until(lambda: fleet.client.zcard("orchestrator:gate:waiting:work"))
    other = fleet.run(workflow(simple("echo")))
    records = [fleet.finish(run) for run in runs]
    starts = sorted(one["startTime"] for record in records for one in record["tasks"] if one["taskType"] == "work")
    assert len(starts) == 52 and other["endTime"] < starts[-1]
    assert all(start - records[0]["startTime"] >= position // 10 * 1000 for position, start in enumerate(starts))
    fleet.assert_no_leaks()


def test_a_rate_limit_is_a_sliding_window(workflows):
    workflows.task("pay")
    workflows.register({"name": "pay", "rateLimitPerFrequency": 3, "rateLimitFrequencyInSeconds": 600})
    record = workflows.run(workflow(simple("pay", "first"), wait("pause", "400s"), fan_out("pay", [{}] * 5)))
    starts = sorted(one["startTime"] - record["startTime"] for one in record["tasks"] if one["taskType"] == "pay")
    assert [round(start / 1000, -2) for start in starts] == [0, 400, 400, 600, 1000, 1000]


def test_a_concurrency_limit_holds_across_runs_and_a_cancellation(bare_fleet):
    fleet = bare_fleet
    fleet.start_worker("threads", 3)
    fleet.start_worker("threads", 3)
    orchestrator.register({"name": "work", "concurrentExecLimit": 2})
    doomed = fleet.start(workflow(fan_out("work")), {"items": [{"key": f"d{n}", "hold": "go"} for n in range(5)]})
    until(lambda: fleet.starts().total() == 2)
    batch = fleet.start(workflow(fan_out("work")), {"items": [{"key": f"b{n}"} for n in range(200)]})
    assert fleet.run(workflow(simple("echo")))["status"] == "COMPLETED"  # throttled steps take no slot
    orchestrator.cancel(doomed.id)
    fleet.release("go")
    assert len(batch.get(timeout=100)) == 200
    assert (fleet.peak(), fleet.starts().total()) == (2, 202)
    fleet.assert_no_leaks()


def test_poll_timeout_applies_to_a_branchs_first_task(bare_fleet):
    bare_fleet.start_worker("threads", 1)
    queued = defined(work("queued"), pollTimeoutSeconds=0.2)
    record = bare_fleet.run(workflow(fork(work("ahead", seconds=0.4), queued)))
    assert (record["status"], bare_fleet.starts()) == ("TIMED_OUT", {"ahead": 1})


@pytest.mark.parametrize(("most", "waited"), [(5, 5), (0, 600)])
def test_retry_after_counts_up_to_the_longest_delay(workflows, most, waited):
    workflows.http("*", (503, {}, {"Retry-After": "600"}), {})
    call = defined(task("HTTP", "get", {"uri": "http://busy.test/"}), retryCount=1, maxRetryDelaySeconds=most)
    first, second = workflows.run(workflow(call))["tasks"]
    assert waited <= (second["startTime"] - first["endTime"]) / 1000 + 0.01 < waited + 60


@pytest.mark.parametrize(("fail", "calls"), [(0, 1), (1, 2)])
def test_an_operators_retry_waits_for_a_timed_out_task(fleet, fail, calls):
    run = fleet.start(workflow(defined(work("pay", hold="go", fail=fail), timeoutSeconds=3, pollTimeoutSeconds=3)))
    assert fleet.finish(run)["status"] == "TIMED_OUT"
    orchestrator.retry(run.id)
    again = until(lambda: (tasks := fleet.record(run)["tasks"])[1:] and tasks[1])
    until(lambda: time.time() * 1000 > again["scheduledTime"] + 3200)  # the wait is not one for a worker
    assert fleet.starts() == {"pay": 1}
    fleet.release("go")
    assert (fleet.finish(run)["output"], fleet.starts()) == ({"key": "pay"}, {"pay": calls})


def test_a_retried_wait_names_its_own_timeout(workflows):
    rules = {"timeoutSeconds": 5, "timeoutPolicy": "RETRY", "retryCount": 1, "retryDelaySeconds": 60}
    record = workflows.run(workflow(defined(task("HUMAN", "approve"), **rules)))
    assert [one["reasonForIncompletion"] for one in record["tasks"]] == ["timed out after 5 s"] * 2


def test_poll_timeout_holds_for_a_step_that_is_claimed_and_has_not_begun(bare_fleet):
    engine = bare_fleet.use().app.orchestrator
    drive_on(engine, run := bare_fleet.start(workflow(defined(work("late"), pollTimeoutSeconds=600))).id)
    assert engine.store.claim(run, engine.store.inspect(run, "0").target, "worker 1 1 message").result.lane.claim
    assert statuses(bare_fleet.record(run)) == {"late": "SCHEDULED"}
    engine.connection.skew += 601_000
    dispatch(engine, fire_timers(engine).sends)
    record = bare_fleet.record(run)
    assert (record["status"], record["tasks"][0]["startTime"]) == ("TIMED_OUT", 0)


def test_poll_timeout_holds_while_the_only_worker_with_the_task_is_away(bare_fleet):
    away = bare_fleet.start_worker(include="tests.engine.recovery.tasks")
    until(lambda: bare_fleet.app.orchestrator.workers.known_task("other_work"))
    bare_fleet.kill(away)
    bare_fleet.start_worker()
    run = bare_fleet.start(workflow(defined(simple("other_work", key="late"), pollTimeoutSeconds=0.5)))
    assert bare_fleet.finish(run, timeout=15)["reasonForIncompletion"] == "other_work: timed out waiting for a worker"
