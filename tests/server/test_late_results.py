"""A poller completes a task whose step has been cancelled, or has timed out, meanwhile."""

import pytest

import orchestrator
from tests.store.test_packing import is_packed
from tests.support.conductor import defined, fan_out, fork, simple, sub, workflow
from tests.support.polling import Poller
from tests.support.waiting import until


@pytest.fixture
def poller(server):
    return Poller(server)


def test_a_retry_does_not_pay_again_for_the_branches_that_a_failure_cancelled(poller):
    opener, join = fan_out(poller.name)
    opener["inputParameters"]["key"] = "${workflow.secrets.API_KEY}"
    run = poller.start(workflow(opener, join), {"items": [{"n": n} for n in range(30)]})
    declined, *paid, unanswered = poller.take_all(30)
    poller.answer(declined, "FAILED")
    for task in paid:
        poller.answer(task, output=task["inputData"])
    assert poller.finish(run)["status"] == "FAILED"
    orchestrator.retry(run)
    again = poller.take_all(2)
    assert {task["inputData"]["n"] for task in again} == {declined["inputData"]["n"], unanswered["inputData"]["n"]}
    for task in again:
        poller.answer(task, output=task["inputData"])
    outputs = poller.finish(run)["output"].values()
    assert [(one["n"], one["key"]) for one in outputs] == [(n, "***") for n in range(30)]


@pytest.mark.parametrize("place", [lambda step: step, fork, lambda step: sub("child", workflow(step))])
def test_the_first_late_result_is_kept_without_its_secrets(server, poller, place):
    run = poller.start(workflow(place(simple(poller.name, "pay", key="${workflow.secrets.API_KEY}"))))
    task = poller.take()
    server.workflows.terminate_workflow(run)
    poller.answer(task, output={"receipt": 1, "echo": task["inputData"]["key"]})
    poller.answer(task, output={"receipt": 2})
    shown, kept = server.call("GET", f"/tasks/{task['taskId']}").json(), {"receipt": 1, "echo": "***"}
    assert (shown["status"], shown["lateOutcome"]["outputData"]) == ("CANCELED", kept)
    assert task["inputData"]["key"] not in str(server.fleet.client.hgetall(server.fleet.keep_unpacked(run)))
    orchestrator.retry(run)
    assert poller.finish(run)["status"] == "COMPLETED"
    assert poller.attempts(task["workflowInstanceId"], "pay")[-1]["outputData"] == kept


def test_a_result_that_comes_after_its_run_has_timed_out_and_been_packed_is_kept(poller):
    run = poller.start(workflow(defined(simple(poller.name, "pay"), retryCount=0, responseTimeoutSeconds=1)))
    task = poller.take()
    assert poller.finish(run)["status"] == "TIMED_OUT"
    until(lambda: is_packed(run), timeout=60, what="the run to be packed")
    poller.answer(task, output={"receipt": 1})
    orchestrator.retry(run)
    assert poller.finish(run)["output"] == {"receipt": 1}


def test_a_restart_uses_no_late_result(server, poller):
    run = poller.start(workflow(simple(poller.name, "pay")))
    task = poller.take()
    server.workflows.terminate_workflow(run)
    poller.answer(task, output={"receipt": 1})
    server.workflows.restart_workflow(run)
    poller.take()
    server.workflows.terminate_workflow(run)
    poller.answer(task, output={"receipt": 1})
    orchestrator.retry(run)
    poller.answer(poller.take(), output={"receipt": 2})
    assert poller.finish(run)["output"] == {"receipt": 2}
