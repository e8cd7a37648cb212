"""`POST /workflow/test`."""

from tests.support.conductor import defined, fan_out, fork, loop, simple, statuses, sub, task, wait, work, workflow
from tests.support.polling import Poller


def mocked(server, definition, mocks, **keys):
    answer = server.call("POST", "/workflow/test", {"workflowDef": definition, "taskRefToMockOutput": mocks, **keys})
    assert answer.ok, answer.text
    return answer.json()


def test_tasks_requests_and_waits_end_as_their_mocks_say_and_scripts_run(server, web):
    call = task("HTTP", "call", {"uri": web.url})
    script = task("INLINE", "sum", {"expression": "$.a + $.b", "a": "${pay.output.n}", "b": "${call.output.n}"})
    mocks = {"pay": [{"output": {"n": 1}}], "call": [{"output": {"n": 2}}], "ask": [{}]}
    record = mocked(server, workflow(fork(work("pay"), call), wait("ask"), script), mocks)
    assert (record["status"], record["output"]) == ("COMPLETED", {"result": 3})
    assert not server.fleet.starts() and not web.requests


def test_each_attempt_and_each_pass_uses_up_one_mock(server):
    step = defined(work("pay"), retryCount=1, retryDelaySeconds=600)
    mocks = {"pay": [{"status": "FAILED"}, {"executionTime": 5000, "queueWaitTime": 2000}, {}]}
    record = mocked(server, workflow(loop("each", step, items=[1, 2])), mocks)
    _, failed, slow, _ = record["tasks"]
    assert (record["status"], failed["status"], slow["queueWaitTime"]) == ("COMPLETED", "FAILED", 2000)
    assert slow["endTime"] - slow["startTime"] >= 5000


def test_a_mock_that_is_still_at_work_after_its_time_has_timed_out(server):
    mocks = {"pay": [{"status": "IN_PROGRESS", "executionTime": 61_000}]}
    assert mocked(server, workflow(defined(work("pay"), timeoutSeconds=60)), mocks)["status"] == "TIMED_OUT"


def test_it_answers_at_the_first_task_with_no_mock_which_no_poller_sees(server):
    poller = Poller(server)
    record = mocked(server, workflow(work("first"), simple(poller.name, "second")), {"first": [{}]})
    assert (record["status"], statuses(record)) == ("RUNNING", {"first": "COMPLETED", "second": "SCHEDULED"})
    assert not poller.poll()


def test_a_child_run_has_its_own_mocks_and_no_domain_lets_it_out(server):
    child = sub("child", workflow(work("pay"), name="child"))
    child["subWorkflowParam"]["taskToDomain"] = {"*": "real"}
    own = {"child": {"taskRefToMockOutput": {"pay": [{"output": {"by": "mock"}}]}}}
    assert mocked(server, workflow(child), {}, subWorkflowTestRequest=own)["output"]["by"] == "mock"


def test_a_failure_workflow_of_a_test_does_no_work_either(server):
    server.register(workflow(work("refund"), name="mocked_refund"))
    record = mocked(server, workflow(work("pay"), failureWorkflow="mocked_refund"), {"pay": [{"status": "FAILED"}]})
    handler = record["output"]["conductor.failure_workflow"]
    assert server.call("POST", f"/tasks/{handler}/refund/COMPLETED", {}).text
    assert server.finish(handler).status == "COMPLETED" and not server.fleet.starts()


def test_no_branch_of_a_wide_fork_is_run(server):
    items = [{"key": str(n)} for n in range(1000)]  # too many for the server to offer them all itself
    record = mocked(server, workflow(fan_out("work")), {}, input={"items": items})
    assert {one["status"] for one in record["tasks"] if one["taskType"] == "work"} == {"SCHEDULED"}
    assert not server.fleet.starts()


def test_it_neither_finds_a_real_run_by_its_start_key_nor_uses_the_key_up(server):
    poller, keys = Poller(server), {"idempotencyKey": "order-1", "idempotencyStrategy": "RETURN_EXISTING"}
    definition, mocks = workflow(simple(poller.name, "pay"), name=poller.name), {"pay": [{}]}
    before = mocked(server, definition, mocks, **keys)
    real = poller.start(definition, **keys)
    after = mocked(server, definition, mocks, **keys)
    assert real not in (before["workflowId"], after["workflowId"])
    assert poller.take()["workflowInstanceId"] == real


def test_it_takes_no_place_under_a_limit_on_real_runs(server):
    poller, limit = Poller(server), {"rateLimitKey": "all", "concurrentExecLimit": 1}
    definition = workflow(simple(poller.name, "pay"), name=poller.name, rateLimitConfig=limit)
    assert mocked(server, definition, {})["status"] == "RUNNING"
    real = poller.start(definition)
    assert poller.take()["workflowInstanceId"] == real
    assert mocked(server, definition, {"pay": [{}]})["status"] == "COMPLETED"
