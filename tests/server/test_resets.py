"""Restart, rerun, skip and start keys, through Conductor's SDK."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from celery import signature
from conductor.client.http.models import RerunWorkflowRequest, SkipTaskRequest
from conductor.client.http.rest import ApiException

import orchestrator
from tests.support.conductor import simple, sub, wait, work, workflow
from tests.support.waiting import until


def status_of(call, *arguments, **options):
    with pytest.raises(ApiException) as refusal:
        call(*arguments, **options)
    return refusal.value.status


def test_a_run_keeps_its_id_through_a_restart_and_reruns(server):
    server.register(workflow(work("first"), simple("echo", "second", n="${workflow.input.n}"), name="again"))
    run = server.finish(server.start("again", {"n": 1})).workflow_id
    server.workflows.restart_workflow(run)
    second = server.finish(run).tasks[1]
    partly = RerunWorkflowRequest(re_run_from_task_id=second.task_id, task_input={"n": 2})
    assert server.workflows.rerun_workflow(run, partly) == run
    assert (server.finish(run).output, server.fleet.starts()) == ({"n": 2}, {"first": 2})
    server.workflows.rerun_workflow(run, RerunWorkflowRequest(workflow_input={"n": 3}))
    assert (server.finish(run).output, server.fleet.starts()) == ({"n": 3}, {"first": 3})
    assert server.call("POST", "/workflow/bulk/restart", [run, "none"]).json()["bulkSuccessfulResults"] == [run]
    assert (server.finish(run).output, len({call["id"] for call in server.fleet.calls()})) == ({"n": 3}, 4)


def test_a_polled_task_is_offered_again_under_a_new_id_and_its_old_poller_changes_nothing(server):
    server.define("weigh_again")
    server.register(workflow(simple("weigh_again", "a"), simple("weigh_again", "b"), name="polled_again"))
    run = server.start("polled_again", task_to_domain={"*": "north"})

    def take():
        return until(lambda: server.tasks.batch_poll_tasks("weigh_again", "me", 1, 500, "north"))[0].task_id

    def complete(task_id):
        return server.call("POST", "/tasks", {"workflowInstanceId": run, "taskId": task_id, "status": "COMPLETED"})

    old = take()
    server.workflows.terminate_workflow(run)
    server.workflows.restart_workflow(run)
    new = take()
    lease = server.call("POST", "/tasks", {"taskId": old, "extendLease": True})
    assert complete(old).ok and lease.ok and server.call("POST", f"/tasks/{old}/log", "late").ok
    assert server.read(run).tasks[0].status == "IN_PROGRESS"
    server.workflows.skip_task_from_workflow(run, "b", SkipTaskRequest())
    complete(new)
    assert [task.status for task in server.finish(run).tasks] == ["COMPLETED", "SKIPPED"]
    server.workflows.rerun_workflow(run, RerunWorkflowRequest(re_run_from_task_id=new))
    assert take() not in (old, new)


@pytest.mark.parametrize("given", [{}, 41, [1], {"input": 41}])
def test_a_rerun_with_the_input_that_the_record_shows_gives_a_canvas_what_it_had(server, given):
    orchestrator.register(signature("tag"), name="shown")
    run = server.call("POST", "/workflow/shown", given).text
    first = server.finish(run)
    server.workflows.rerun_workflow(run, RerunWorkflowRequest(workflow_input=first.input))
    assert server.finish(run).output == first.output


def test_refusals_have_conductor_s_statuses(server):
    server.register(workflow(wait("gate"), name="once", restartable=False))
    run, workflows = server.start("once"), server.workflows
    assert status_of(workflows.restart_workflow, run) == 409
    assert status_of(workflows.rerun_workflow, run, RerunWorkflowRequest()) == 409
    orchestrator.signal(run, "gate")
    server.finish(run)
    assert status_of(workflows.restart_workflow, run) == status_of(workflows.restart_workflow, "none") == 404
    for task_id in ("nonsense", f"{run}~0.99", f"{run}~x"):
        assert status_of(workflows.rerun_workflow, run, RerunWorkflowRequest(re_run_from_task_id=task_id)) == 400
    assert server.call("PUT", f"/workflow/{run}/skiptask/gate").status_code == 409


def test_a_task_is_skipped_with_a_request_in_the_query_or_the_body(server):
    server.register(workflow(wait("gate"), work("a"), work("b"), name="skipping"))
    run = server.start("skipping")
    server.workflows.skip_task_from_workflow(run, "a", SkipTaskRequest(task_output={"paid": True}))
    assert server.read(run).tasks[-1].output_data == {"paid": True}
    assert server.call("PUT", f"/workflow/{run}/skiptask/b?skipTaskRequest=[").status_code == 400
    assert server.call("PUT", f"/workflow/{run}/skiptask/b", {"taskOutput": {"by": "hand"}}).ok
    orchestrator.signal(run, "gate")
    assert (server.finish(run).output, server.fleet.starts()) == ({"by": "hand"}, {})


@pytest.mark.parametrize(("resumes", "times"), [(True, 1), (False, 2)])
def test_a_retry_resumes_a_child_only_when_asked(server, resumes, times):
    server.register(workflow(sub("call", workflow(work("fine"), work("flaky", fail=1), name="inner")), name="outer"))
    run = server.finish(server.start("outer")).workflow_id
    server.workflows.retry_workflow(run, resumes)
    assert (server.finish(run).status, server.fleet.starts()) == ("COMPLETED", {"fine": times, "flaky": 2})


def start_with_key(server, name, key, strategy):
    answer = server.call("POST", "/workflow", {"name": name, "idempotencyKey": key, "idempotencyStrategy": strategy})
    return answer.text if answer.ok else answer.status_code


def test_a_start_key_follows_its_strategy_for_as_long_as_its_runs_are_kept(server):
    server.register(workflow(wait("gate"), name="keyed"), workflow(wait("gate"), name="also_keyed"))

    def outcomes():
        return [start_with_key(server, "keyed", "k", one) for one in ("FAIL", "RETURN_EXISTING", "FAIL_ON_RUNNING")]

    lists = set(server.fleet.client.keys("*~key:*"))
    first = start_with_key(server, "keyed", "k", "FAIL")
    orchestrator.pause(first)
    assert outcomes() == [409, first, 409]
    orchestrator.cancel(first)
    server.workflows.restart_workflow(first)
    assert outcomes() == [409, first, 409]
    orchestrator.cancel(first)
    refused, existing, second = outcomes()
    assert (refused, existing, server.read(second).status) == (409, first, "RUNNING")
    other = start_with_key(server, "also_keyed", "k", "FAIL")
    for run in (first, second, other):
        server.workflows.delete_workflow(run, archive_workflow=False)
    assert set(server.fleet.client.keys("*~key:*")) == lists
    assert server.read(start_with_key(server, "keyed", "k", "FAIL")).status == "RUNNING"


@pytest.mark.parametrize("strategy", ["FAIL", "RETURN_EXISTING", "FAIL_ON_RUNNING"])
def test_starts_with_one_key_at_once_make_one_run(server, strategy):
    server.register(workflow(wait("gate"), name=f"raced_{strategy}"))
    with ThreadPoolExecutor(8) as pool:
        answers = set(pool.map(lambda _: start_with_key(server, f"raced_{strategy}", "k", strategy), range(16)))
    (run,) = orchestrator.list_runs(f"raced_{strategy}")
    assert answers == {run["workflowId"], *([] if strategy == "RETURN_EXISTING" else [409])}
