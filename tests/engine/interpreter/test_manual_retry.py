"""A retried run keeps its output, and its joins wait for what they waited for before."""

import pytest

import orchestrator
from tests.support.conductor import fork, latest, simple, statuses, sub, task, wait, work, workflow
from tests.support.waiting import until


def test_a_run_that_ends_as_soon_as_it_is_retried_keeps_its_output(workflows):
    definition = workflow(task("WAIT", "hold", {"duration": "${workflow.input.time}"}), outputParameters={"kept": 1})
    failed = workflows.run(definition, {"time": "soon"})
    assert failed["output"] == workflows.retry(failed)["output"] == {"kept": 1}


def test_a_retried_join_is_still_released_by_the_tasks_that_it_names(workflows):
    workflows.task("pay", ValueError("declined"), {"paid": True})
    stop = task("TERMINATE", "stop", {"terminationStatus": "COMPLETED"})
    failed = workflows.run(workflow(fork(simple("pay"), wait("hold"), join_on=["pay"]), stop))
    assert (failed["status"], workflows.retry(failed)["status"]) == ("FAILED", "COMPLETED")


def test_a_retried_join_waits_for_a_permissive_task_to_run_again(workflows):
    workflows.task("pay", ValueError("declined"), {"paid": True})
    branch = [simple("pay") | {"permissive": True}, wait("hold", "1h")]
    failed = workflows.run(workflow(fork(branch, join_on=["pay"])))
    assert (failed["status"], workflows.retry(failed)["output"]) == ("FAILED", {"pay": {"paid": True}})


def test_a_permissive_step_that_fails_again_can_be_retried_again(workflows):
    pay = workflows.task("pay", ValueError("declined"), ValueError("declined"), {"paid": True})
    ship = workflows.task("ship")
    again = workflows.retry(workflows.run(workflow(simple("pay") | {"permissive": True}, simple("ship"))))
    assert (again["status"], workflows.retry(again)["status"]) == ("FAILED", "COMPLETED")
    assert (len(pay.calls), len(ship.calls)) == (3, 1)


def test_a_run_that_is_cancelled_while_a_permissive_step_runs_again_goes_on_from_there(fleet):
    child = sub("call", workflow(work("pay", fail=1), wait("approve"), name="child")) | {"permissive": True}
    run = fleet.start(workflow(child, work("ship")))
    child_id = latest(fleet.finish(run))["call"]["subWorkflowId"]

    def retry_until_it_waits():
        orchestrator.retry(run.id)
        until(lambda: statuses(orchestrator.get_run(child_id)).get("approve") == "IN_PROGRESS")

    retry_until_it_waits()
    orchestrator.cancel(run.id)
    assert fleet.finish(run)["status"] == "TERMINATED"
    retry_until_it_waits()
    orchestrator.signal(child_id, "approve")
    assert (fleet.finish(run)["status"], fleet.starts()) == ("COMPLETED", {"pay": 2, "ship": 1})


def test_a_retried_run_waits_its_turn_under_its_workflows_limit(fleet):
    limit = {"rateLimitKey": "account", "concurrentExecLimit": 1}
    definition = workflow(wait("approve"), name="one_at_a_time", rateLimitConfig=limit)
    first = fleet.start(definition)
    fleet.await_status(first, "approve", "IN_PROGRESS")
    orchestrator.cancel(first.id)
    second = fleet.start(definition)
    fleet.await_status(second, "approve", "IN_PROGRESS")
    orchestrator.retry(first.id)
    until(lambda: fleet.client.keys("orchestrator:gate:waiting:*"))
    assert statuses(orchestrator.get_run(first.id)) == {"approve": "CANCELED"}
    orchestrator.signal(second.id, "approve")
    fleet.await_status(first, "approve", "IN_PROGRESS")
    orchestrator.signal(first.id, "approve")
    assert [fleet.finish(run)["status"] for run in (first, second)] == ["COMPLETED", "COMPLETED"]


def test_a_child_run_is_retried_through_its_root(workflows):
    workflows.task("pay", ValueError("declined"))
    record = workflows.run(workflow(sub("call", workflow(simple("pay"), name="child"))))
    with pytest.raises(orchestrator.Refused, match=f"is a child run; retry {record['workflowId']}"):
        orchestrator.retry(latest(record)["call"]["subWorkflowId"])
