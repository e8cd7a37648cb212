import pytest

from tests.support.conductor import simple, sub, wait, work, workflow


@pytest.fixture
def waiting(server):
    """Starts a run that waits for a signal."""
    server.register(workflow(wait("approval"), name="waits"))

    def start():
        server.reach(run := server.start("waits"), "approval")
        return run

    return start


@pytest.fixture
def completed(server):
    server.register(workflow(simple("echo"), name="ends"))
    return server.finish(server.start("ends")).workflow_id


def test_a_run_is_paused_resumed_and_terminated_and_repeats_do_no_harm(server, waiting):
    run = waiting()
    for _ in range(2):
        server.workflows.pause_workflow(run)
    assert server.workflows.get_workflow_status(run).status == "PAUSED"
    server.workflows.resume_workflow(run)
    assert server.workflows.get_workflow_status(run).status == "RUNNING"
    for reason in ("not wanted", "again"):
        server.workflows.terminate_workflow(run, reason=reason)
    record = server.read(run)
    assert (record.status, record.reason_for_incompletion) == ("TERMINATED", "not wanted")


@pytest.mark.parametrize(
    ("method", "path"), [("PUT", "/pause"), ("PUT", "/resume"), ("DELETE", ""), ("POST", "/retry")]
)
def test_a_completed_run_is_a_conflict_and_an_unknown_one_is_not_found(server, completed, method, path):
    refused = server.call(method, f"/workflow/{completed}{path}")
    assert (refused.status_code, "COMPLETED" in refused.json()["message"]) == (409, True)
    assert server.call(method, f"/workflow/no-such-run{path}").status_code == 404


def test_a_retry_runs_only_what_failed(server):
    server.register(workflow(work("once"), work("flaky", fail=1), name="retried"))
    run = server.finish(server.start("retried"))
    assert run.status == "FAILED"
    assert server.call("POST", f"/workflow/{run.workflow_id}/retry").status_code == 204
    assert server.finish(run.workflow_id).status == "COMPLETED"
    assert server.fleet.starts() == {"once": 1, "flaky": 2}


def test_a_live_run_is_removed_only_when_it_is_not_to_be_archived(server, waiting):
    run = waiting()
    assert server.call("DELETE", f"/workflow/{run}/remove").status_code == 400
    server.workflows.delete_workflow(run, archive_workflow=False)
    assert [
        server.call(*one).status_code for one in [("GET", f"/workflow/{run}"), ("DELETE", f"/workflow/{run}/remove")]
    ] == [404, 404]


def test_a_child_run_that_cannot_be_removed_is_not_ended_either(server):
    server.register(workflow(sub("child", workflow(wait("inner"), name="inner")), name="parent"))
    child = server.reach(server.start("parent"), "child").sub_workflow_id
    assert server.call("DELETE", f"/workflow/{child}/remove?archiveWorkflow=false").status_code == 400
    assert server.read(child).status == "RUNNING"


def test_bulk_operations_report_each_run(server, waiting, completed):
    runs = [waiting(), waiting()]

    def outcome(method, operation, *others):
        answer = server.call(method, f"/workflow/bulk/{operation}", [*others, *runs]).json()
        return (
            answer["bulkSuccessfulResults"],
            list(answer["bulkErrorResults"]),
            server.call("GET", f"/workflow/{runs[1]}").json()["status"],
        )

    assert outcome("PUT", "pause", completed, "unknown") == (runs, [completed, "unknown"], "PAUSED")
    assert outcome("PUT", "resume") == (runs, [], "RUNNING")
    assert outcome("DELETE", "remove") == ([], runs, "RUNNING")
    assert outcome("POST", "terminate?reason=None", completed) == (runs, [completed], "TERMINATED")
    assert server.read(runs[0]).reason_for_incompletion == "terminated through the API"
    assert outcome("POST", "retry") == (runs, [], "RUNNING")
    assert outcome("DELETE", "terminate-remove", completed) == ([completed, *runs], [], 404)
    assert server.call("PUT", "/workflow/bulk/pause", ["x"] * 1001).status_code == 400
