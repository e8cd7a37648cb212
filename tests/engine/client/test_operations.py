"""Cancelling, revoking, retrying, signalling and listing runs."""

import base64
import json

import pytest

import orchestrator
from tests.support.conductor import (
    defined,
    fan_out,
    fork,
    latest,
    loop,
    simple,
    statuses,
    sub,
    task,
    wait,
    work,
    workflow,
)
from tests.support.waiting import until


def test_a_running_task_can_see_that_it_is_cancelled(fleet):
    run = fleet.start(workflow(simple("until_cancelled", key="k"), work("after")))
    fleet.await_starts("k")
    assert orchestrator.cancel(run.id, "wrong batch")
    with pytest.raises(orchestrator.WorkflowFailed, match="TERMINATED: wrong batch"):
        run.get(timeout=30)
    step = until(lambda: (one := latest(fleet.record(run))["until_cancelled"]).get("lateOutcome") and one)
    assert (step["status"], step["startTime"] > 0, step["lateOutcome"]["outputData"]) == (
        "CANCELED",
        True,
        {"noticed": True},
    )
    assert not orchestrator.cancel(run.id) and not orchestrator.is_cancelled()
    orchestrator.retry(run.id)  # it stopped because it was told to, so its work is still to do
    until(lambda: fleet.starts()["k"] == 2)
    orchestrator.cancel(run.id)


def test_a_retry_waits_for_a_cancelled_task_that_is_still_running_and_keeps_its_result(fleet):
    run = fleet.start(workflow(work("pay", hold="go")))
    fleet.await_starts("pay")
    orchestrator.cancel(run.id)
    orchestrator.retry(run.id)
    until(lambda: len(fleet.record(run)["tasks"]) == 2)
    fleet.release("go")
    assert (run.get(timeout=30), fleet.starts()) == ({"key": "pay"}, {"pay": 1})


def test_cancelling_ends_a_retry_that_is_waiting(fleet):
    run = fleet.start(workflow(defined(work("pay", fail=1), retryCount=1, retryDelaySeconds=3600)))
    until(lambda: len(fleet.record(run)["tasks"]) == 2)
    orchestrator.cancel(run.id)
    assert [(one["status"], one["startTime"] > 0) for one in fleet.record(run)["tasks"]] == [
        ("FAILED", True),
        ("CANCELED", False),
    ]


def test_cancelled_work_does_not_start_after_the_workers_restart(bare_fleet):
    fleet = bare_fleet
    worker = fleet.start_worker("threads", 1)
    run = fleet.start(workflow(fork(work("a", hold="go"), work("b", hold="go"), work("c", hold="go"))))
    until(fleet.starts)
    fleet.kill(worker)
    never_started = fleet.start(workflow(work("never")))
    assert orchestrator.cancel(run.id) and orchestrator.cancel(never_started.id)
    fleet.release("go")
    fleet.start_worker("threads", 1)
    fleet.run(workflow(simple("echo")))
    fleet.assert_no_leaks()
    assert fleet.starts().total() == 1
    assert statuses(fleet.record(never_started)) == {"never": "CANCELED"}


def message_ids(fleet, name):
    replies = fleet.app.control.inspect(timeout=10, limit=1).active()
    return [one["id"] for active in replies.values() for one in active if one["name"] == name]


@pytest.mark.parametrize("by", ["message", "step"])
def test_revoking_a_branch_terminates_the_run(fleet, by):
    run = fleet.start(workflow(fork(work("a", hold="go"), wait("timer", "1h")), work("after")))
    fleet.await_starts("a")
    fleet.app.control.revoke(message_ids(fleet, "test.a") if by == "message" else fleet.calls()[0]["id"])
    record = fleet.finish(run)
    fleet.release("go")
    assert (record["status"], record["reasonForIncompletion"]) == ("TERMINATED", "a: revoked through Celery")
    assert (statuses(record)["a"], fleet.starts()) == ("CANCELED", {"a": 1})


def test_revoking_a_run_terminates_it(fleet):
    run = fleet.start(workflow(wait("timer", "1h")))
    fleet.await_status(run, "timer", "IN_PROGRESS")
    run.revoke()
    assert fleet.finish(run)["status"] == "TERMINATED"


def test_celery_can_revoke_a_queued_step_and_terminate_a_running_one(bare_fleet):
    fleet = bare_fleet
    fleet.start_worker("prefork", 1)
    run = fleet.start(workflow(fork(work("a", hold="go"), work("b"), failFast=False)))
    fleet.await_starts("a")
    queued = json.loads(fleet.client.lindex("celery", 0))
    assert json.loads(base64.b64decode(queued["body"]))[0][0] == run.id
    fleet.app.control.revoke(queued["headers"]["id"])
    fleet.await_status(run, "b", "CANCELED")
    fleet.app.control.revoke(message_ids(fleet, "test.a"), terminate=True)
    assert fleet.finish(run)["status"] == "TERMINATED"
    fleet.assert_no_leaks()
    assert fleet.starts() == {"a": 1}


def test_cancelling_a_child_run_terminates_its_parent(fleet):
    run = fleet.start(workflow(sub("child", workflow(fork(wait("timer", "1h")), name="child")), work("after")))
    child = until(lambda: latest(fleet.record(run))["child"].get("subWorkflowId"))
    assert fleet.record(child)["parentWorkflowId"] == run.id
    assert orchestrator.cancel(child, "not today")
    record = fleet.finish(run)
    assert (record["status"], record["reasonForIncompletion"]) == ("TERMINATED", "child: not today")
    assert (statuses(record), fleet.record(child)["status"]) == ({"child": "CANCELED"}, "TERMINATED")


def test_a_failure_workflow_gets_the_error_and_the_charge(fleet):
    charged = "${workflow.input.failedWorkflow.tasks[0].outputData}"
    refund = simple("echo", order="${workflow.input.order}", why="${workflow.input.reason}", charge=charged)
    orchestrator.register(workflow(refund, name="refund"))
    record = fleet.run(workflow(work("charge"), simple("boom", "ship"), failureWorkflow="refund"), {"order": 7})
    handler = orchestrator.start_workflow.AsyncResult(record["output"]["conductor.failure_workflow"])
    assert handler.get(timeout=30) == {"order": 7, "why": "ship: RuntimeError: boom", "charge": {"key": "charge"}}
    assert fleet.record(record["workflowId"])["status"] == "FAILED"


def test_a_cancellation_starts_no_failure_workflow(fleet):
    run = fleet.start(workflow(wait("timer", "1h"), failureWorkflow="refund"))
    orchestrator.cancel(run.id)
    assert fleet.finish(run)["output"] == {}


def test_a_retry_goes_on_inside_child_runs_and_loops(fleet):
    second = simple("work", "second", key="second${workflow.input.input}", fail="${workflow.input.input}")
    orchestrator.register(
        workflow(simple("work", "first", key="first${workflow.input.input}"), second, name="two_steps")
    )
    passes = loop(
        "loop", fan_out(items="${loop.output.loopItem}", workflow="two_steps", failFast=False), items=[[0], [1]]
    )
    run = fleet.start(workflow(passes))
    assert fleet.finish(run)["reasonForIncompletion"] == "_fan_fan_0__2 > second: RuntimeError: second1 declined"
    record = fleet.finish(orchestrator.retry(run.id))
    assert set(statuses(record).values()) == {"COMPLETED"}
    assert fleet.starts() == {"first0": 1, "second0": 1, "first1": 1, "second1": 2}


def test_only_a_run_that_did_not_complete_can_be_retried(fleet):
    record = fleet.run(workflow(simple("echo")))
    with pytest.raises(orchestrator.Refused, match="COMPLETED"):
        orchestrator.retry(record["workflowId"])
    with pytest.raises(orchestrator.NotFound, match="no run 'nope'"):
        orchestrator.retry("nope")


def test_a_signal_may_come_before_its_step(fleet):
    run = fleet.start(workflow(work("ask", hold="go"), wait("approval")))
    with pytest.raises(orchestrator.NotFound, match="did you mean 'approval'"):
        orchestrator.signal(run.id, "aproval")
    with pytest.raises(orchestrator.Refused, match="does not wait"):
        orchestrator.signal(run.id, "ask")
    orchestrator.signal(run.id, "approval", {"ok": True})
    fleet.release("go")
    assert run.get(timeout=30) == {"ok": True}


def test_each_pass_of_a_loop_needs_its_own_signal(fleet):
    run = fleet.start(workflow(loop("loop", wait("step"), items=[1, 2])))
    for number, name in enumerate(["step", "step__2"], 1):
        fleet.await_status(run, f"step__{number}", "IN_PROGRESS")
        orchestrator.signal(run.id, name, {"n": number})
    assert latest(fleet.finish(run))["loop"]["outputData"]["2"] == {"step": {"n": 2}}


def test_async_complete_stays_open_after_its_request(fleet, web):
    run = fleet.start(workflow(task("HTTP", "order", {"uri": f"{web.url}/users/1"}, asyncComplete=True)))
    until(lambda: latest(fleet.record(run))["order"]["outputData"])
    assert statuses(fleet.record(run)) == {"order": "IN_PROGRESS"}
    orchestrator.signal(run.id, "order", {"shipped": True})
    assert (run.get(timeout=30), len(web.requests)) == ({"shipped": True}, 1)


def test_runs_are_listed_newest_first_by_workflow_and_status(fleet):
    ids = [fleet.run(workflow(simple(name), name="listed"))["workflowId"] for name in ("echo", "boom", "echo")]

    def listed(**filters):
        return [run["workflowId"] for run in orchestrator.list_runs("listed", **filters)]

    assert (listed(), listed(limit=1, offset=1)) == (ids[::-1], [ids[1]])
    assert (listed(status="failed"), listed(status="COMPLETED", offset=1)) == ([ids[1]], [ids[0]])


def test_a_bad_start_raises_in_the_caller(fleet, setting):
    orchestrator.register(workflow(simple("echo"), name="payouts"))
    start = orchestrator.start_workflow
    with pytest.raises(orchestrator.NotFound, match="did you mean 'payouts'"):
        start.delay("payout")
    with pytest.raises(orchestrator.NotFound, match="no version 2; it has 1"):
        start.delay("payouts", version=2)
    with pytest.raises(orchestrator.NotFound, match="'absent'"):
        start.delay(workflow(sub("child", "absent")))
    with pytest.raises(orchestrator.InvalidDefinition, match="taskReferenceName"):
        start.delay(workflow({"name": "echo"}))
    with pytest.raises(orchestrator.Refused, match="the input is not JSON"):
        start.delay("payouts", {"when": object()})
    with pytest.raises(orchestrator.Refused, match="linked"):
        start.apply_async(("payouts",), link=start.s("payouts"))
    setting("max_value_bytes", 1000)
    with pytest.raises(orchestrator.Refused, match="limit"):
        start.delay("payouts", {"big": "x" * 1000})


def test_a_countdown_is_a_timer(fleet):
    run = fleet.start(workflow(simple("echo")), countdown=0.3)
    record = fleet.finish(run)
    assert latest(record)["echo"]["startTime"] - record["startTime"] >= 295


def test_fan_out_of_sub_workflows_keeps_the_correlation_id(fleet):
    orchestrator.register(workflow(simple("echo", id="${workflow.correlationId}"), name="correlated"))
    run = orchestrator.start_workflow.delay(workflow(fan_out(items=[1], workflow="correlated")), correlation_id="c-1")
    assert run.get(timeout=30)["_fan_0"]["id"] == "c-1"
