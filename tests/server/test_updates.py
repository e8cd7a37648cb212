"""Updates of steps that no poller has, by reference and by id."""

import pytest

import orchestrator
from tests.support.conductor import defined, fork, loop, simple, statuses, sub, task, wait, work, workflow
from tests.support.polling import Poller
from tests.support.waiting import until


@pytest.fixture
def poller(server):
    return Poller(server)


def by_reference(server, run, reference, status="COMPLETED", output=None, path=""):
    return server.call("POST", f"/tasks/{run}/{reference}/{status}{path}", output or {})


@pytest.mark.parametrize("kind", ["WAIT", "HUMAN", "SIMPLE"])
def test_an_open_step_is_completed_by_its_reference_as_soon_as_its_run_has_started(server, poller, kind):
    run = poller.start(workflow(task(kind, "ask"), wait("next")))
    said = by_reference(server, run, "ask", "IN_PROGRESS", {"a": 1})
    record = by_reference(server, run, "ask", output={"b": 2}, path="/sync").json()
    assert statuses(record) == {"ask": "COMPLETED", "next": "IN_PROGRESS"}
    assert (record["tasks"][0]["taskId"], record["tasks"][0]["outputData"]) == (said.text, {"a": 1, "b": 2})


def test_a_step_that_is_not_open_is_not_updated(server, poller):
    run = poller.start(workflow(wait("first"), wait("second")))
    assert by_reference(server, run, "first").text
    for reference in ("first", "unknown"):
        assert by_reference(server, run, reference, "FAILED").text == ""
        assert by_reference(server, run, reference, "FAILED", path="/sync").status_code == 404
    assert by_reference(server, "no-such-run", "first").status_code == 404
    assert statuses(poller.record(run)) == {"first": "COMPLETED", "second": "IN_PROGRESS"}


def test_a_wait_is_failed_and_retried_by_its_id(server, poller):
    run = poller.start(workflow(defined(wait("ask"), retryCount=1)))
    asked = {"taskId": server.reach(run, "ask").task_id}
    poller.answer(asked, "FAILED", reasonForIncompletion="not yet")
    assert poller.statuses(run, "ask") == ["FAILED", "IN_PROGRESS"]
    poller.answer(asked, "FAILED_WITH_TERMINAL_ERROR", reasonForIncompletion="never")
    assert poller.finish(run)["reasonForIncompletion"] == "ask: never"


def test_a_reference_in_a_loop_may_lack_its_suffix(server, poller):
    run = poller.start(workflow(loop("each", wait("ask"), items=[1, 2])))
    assert by_reference(server, run, "ask").text
    assert not by_reference(server, run, "ask__1").text
    assert by_reference(server, run, "ask__2").text
    assert poller.finish(run)["status"] == "COMPLETED"


def test_a_task_that_has_done_its_work_and_stays_open_is_completed(server, poller):
    run = poller.start(workflow(simple("echo", "send", n=1) | {"asyncComplete": True}))
    until(lambda: poller.attempts(run, "send")[0]["outputData"])
    by_reference(server, run, "send", output={"paid": True})
    assert poller.finish(run)["output"] == {"n": 1, "paid": True}


@pytest.mark.parametrize("before", [[], [work("first")]])
def test_a_celery_task_that_is_running_is_overruled(server, poller, before):
    run = server.fleet.start(workflow(before, work("slow", hold="slow"), wait("next"))).id
    server.fleet.await_starts("slow")
    assert by_reference(server, run, "slow", output={"by": "hand"}).text
    server.fleet.release("slow")
    until(lambda: not server.fleet.app.orchestrator.workers.claimed_lanes())
    (slow,) = poller.attempts(run, "slow")
    assert (slow["status"], slow["outputData"], server.fleet.starts()["slow"]) == ("COMPLETED", {"by": "hand"}, 1)


def test_an_update_is_recorded_during_a_pause_and_nothing_follows_it(server, poller):
    run = poller.start(workflow(wait("ask"), wait("next")))
    server.reach(run, "ask")
    orchestrator.pause(run)
    assert statuses(by_reference(server, run, "ask", path="/sync").json()) == {"ask": "COMPLETED"}
    orchestrator.resume(run)
    server.reach(run, "next")


def test_a_sub_workflow_is_completed_by_hand_and_a_join_is_not(server, poller):
    child = workflow(simple(poller.name), name="child")
    run = poller.start(workflow(fork(sub("child", child), wait("other"))))
    until(poller.size)
    assert by_reference(server, run, poller.name).text == ""
    poller.take()
    by_reference(server, run, "child", "IN_PROGRESS")
    assert not poller.poll()
    refused = by_reference(server, run, "fork_join")
    assert refused.status_code == 400 and "ends with the steps inside it" in refused.json()["message"]
    by_reference(server, run, "child", output={"n": 1})
    (step,) = poller.attempts(run, "child")
    assert (step["status"], step["outputData"], poller.size()) == ("COMPLETED", {"n": 1}, 0)
    assert poller.record(step["subWorkflowId"])["status"] == "TERMINATED"


def test_every_task_of_a_record_is_found_by_its_id(server, poller):
    child = workflow(fork(work("flaky", fail=1), [work("inner"), work("last")]), name="child")
    record = poller.finish(poller.start(workflow(loop("once", defined(sub("child", child), retryCount=1), items=[1]))))
    second = [one["subWorkflowId"] for one in record["tasks"] if "subWorkflowId" in one][-1]
    newest = {one["taskId"]: one for one in record["tasks"] + poller.record(second)["tasks"]}
    for id, listed in newest.items():
        found = server.call("GET", f"/tasks/{id}").json()
        same = ("taskId", "referenceTaskName", "workflowInstanceId", "status", "endTime", "inputData", "outputData")
        assert [found[key] for key in same] == [listed[key] for key in same]
    for id in (record["workflowId"], f"{second}.9", f"{record['workflowId']}~0.999", f"{next(iter(newest))}~1"):
        assert server.call("GET", f"/tasks/{id}").status_code == 404
