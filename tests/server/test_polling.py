"""Polled tasks, as their workers see them."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import requests

from tests.support.conductor import defined, fan_out, simple, sub, task, work, workflow
from tests.support.polling import Poller
from tests.support.waiting import until


@pytest.fixture
def poller(server):
    return Poller(server)


def test_the_sdk_polls_a_task_and_completes_it(server, poller):
    server.define(poller.name, responseTimeoutSeconds=120)
    run = poller.start(workflow(simple(poller.name, "box", size=3), name="parcel"), correlationId="order-1")
    until(poller.size)
    assert poller.statuses(run, "box") == ["SCHEDULED"]
    (one,) = server.tasks.batch_poll_tasks(poller.name, "w1", 5, 5000)
    assert (one.task_type, one.task_def_name, one.reference_task_name) == (poller.name, poller.name, "box")
    assert (one.workflow_instance_id, one.workflow_type, one.correlation_id) == (run, "parcel", "order-1")
    assert (one.status, one.poll_count, one.worker_id, one.response_timeout_seconds) == ("IN_PROGRESS", 1, "w1", 120)
    assert one.input_data == {"size": 3} and one.start_time >= one.scheduled_time
    shown = server.tasks.get_task(one.task_id)
    assert (shown.status, shown.worker_id, shown.start_time, poller.size()) == ("IN_PROGRESS", "w1", one.start_time, 0)
    assert poller.answer({"taskId": one.task_id}, output={"kg": 2}).text == one.task_id
    record = poller.record(run)
    assert (record["status"], record["output"]) == ("COMPLETED", {"kg": 2})
    assert [(one["pollCount"], one["workerId"]) for one in record["tasks"]] == [(1, "w1")]
    assert [one.worker_id for one in server.tasks.get_task_poll_data(poller.name)] == ["w1"]


def test_an_empty_queue_gives_nothing(server, poller):
    assert server.call("GET", f"/tasks/poll/{poller.name}").status_code == 204
    assert poller.poll(timeout=20) == []
    assert server.call("GET", f"/tasks/poll/batch/{poller.name}?timeout=5001").status_code == 400


def test_waiting_polls_share_the_tasks_that_come(server, poller):
    def wait():
        with requests.Session() as own:
            own.trust_env = False
            return until(lambda: own.get(f"{server.url}/tasks/poll/batch/{poller.name}?timeout=5000").json())

    with ThreadPoolExecutor(6) as pool:
        polls = [pool.submit(wait) for _ in range(6)]
        until(lambda: server.tasks.get_task_poll_data(poller.name))
        poller.start(workflow(fan_out(poller.name)), {"items": list(range(6))})
        assert sorted(one["inputData"]["input"] for poll in polls for one in poll.result()) == list(range(6))


def test_update_v2_gives_the_next_task_of_the_same_queue(poller):
    run = poller.start(workflow(simple(poller.name, "a"), simple(poller.name, "b", after="${a.output.n}")))
    first = poller.take()
    assert poller.answer(first, "IN_PROGRESS", path="/update-v2").status_code == 204
    second = poller.answer(poller.take(), output={"n": 1}, path="/update-v2", workerId="w2").json()
    assert (second["referenceTaskName"], second["inputData"], second["workerId"]) == ("b", {"after": 1}, "w2")
    assert poller.answer(second, path="/update-v2").status_code == 204
    assert poller.record(run)["status"] == "COMPLETED"


def test_each_attempt_has_its_own_id_and_a_late_or_repeated_update_changes_nothing(poller):
    step = defined(simple(poller.name, "pay"), retryCount=2)
    run = poller.start(workflow(step, work("after"), outputParameters={"by": "${pay.output.by}"}))
    first = poller.take()
    poller.answer(first, "FAILED", {"code": 7}, reasonForIncompletion="busy")
    second = poller.take()
    assert second["taskId"] != first["taskId"] == second["retriedTaskId"] and second["retryCount"] == 1
    for status in ("COMPLETED", "FAILED", "IN_PROGRESS"):
        poller.answer(first, status, {"by": "late"})
    assert poller.statuses(run, "pay") == ["FAILED", "IN_PROGRESS"] and not poller.poll()
    poller.answer(second, output={"by": "first"})
    poller.answer(second, output={"by": "repeat"})
    assert poller.finish(run)["output"] == {"by": "first"} and poller.server.fleet.starts() == {"after": 1}
    failed, completed = poller.attempts(run, "pay")
    assert (failed["outputData"], failed["reasonForIncompletion"]) == ({"code": 7}, "busy")
    assert (failed["taskId"], completed["taskId"]) == (first["taskId"], second["taskId"])


@pytest.mark.parametrize(("status", "ends"), [("FAILED_WITH_TERMINAL_ERROR", "FAILED"), ("CANCELED", "TERMINATED")])
def test_some_statuses_are_never_retried(poller, status, ends):
    run = poller.start(workflow(defined(simple(poller.name, "pay"), retryCount=2)))
    poller.answer(poller.take(), status, reasonForIncompletion="stolen")
    record = poller.finish(run)
    assert (record["status"], record["reasonForIncompletion"]) == (ends, "pay: stolen")
    assert poller.statuses(run, "pay") == [status]


def test_a_task_that_is_handed_back_keeps_its_id_and_its_output(poller):
    run = poller.start(workflow(simple(poller.name, "slow")))
    first = poller.take()
    poller.answer(first, "IN_PROGRESS", {"part": 1})
    again = poller.take(worker="other")
    assert (again["taskId"], again["pollCount"], again["outputData"]) == (first["taskId"], 2, {"part": 1})
    assert (again["startTime"], again["workerId"]) == (first["startTime"], "other")
    poller.answer(again, "IN_PROGRESS", {"part": 2}, callbackAfterSeconds=600)
    (shown,) = poller.attempts(run, "slow")
    assert (shown["status"], shown["callbackAfterSeconds"], shown["outputData"]) == ("SCHEDULED", 600, {"part": 2})
    assert not poller.poll()
    poller.answer(again, output={"part": 3})
    assert poller.finish(run)["output"] == {"part": 3} and poller.attempts(run, "slow")[0]["pollCount"] == 2


def test_secrets_are_filled_in_at_the_poll_and_never_stored(server, poller):
    secret, given = "s3cr3t-marker", {"key": "${workflow.secrets.API_KEY}"}
    run = poller.start(workflow(defined(simple(poller.name, "call", **given), retryCount=1)))
    first = poller.take()
    assert first["inputData"] == {"key": secret}
    server.tasks.add_task_log(first["taskId"], f"using {secret}")
    poller.answer(first, "IN_PROGRESS", {"echo": secret}, logs=[{"log": f"still {secret}"}])
    poller.answer(poller.take(), "FAILED", reasonForIncompletion=f"bad {secret}", logs=[{"log": f"lost {secret}"}])
    server.tasks.add_task_log(first["taskId"], f"late {secret}")
    second = poller.take()
    assert [one.log for one in server.tasks.get_task_logs(first["taskId"])] == ["using ***", "still ***", "lost ***"]
    assert secret not in str(server.fleet.client.hgetall(f"orchestrator:run:{run}"))
    poller.answer(second, output={"echo": secret})
    assert poller.finish(run)["output"] == {"echo": "***"}
    assert poller.attempts(run, "call")[1]["inputData"] == given


def test_an_input_that_does_not_fit_with_its_secret_fails_at_the_poll(poller):
    schema = {"data": {"properties": {"key": {"maxLength": 3}}}}
    step = simple(poller.name, "call", key="${workflow.secrets.API_KEY}")
    run = poller.start(workflow(defined(step, enforceSchema=True, inputSchema=schema)))
    until(poller.size)
    assert not poller.poll()
    record = poller.finish(run)
    assert record["status"] == "FAILED" and "key" in record["reasonForIncompletion"]
    assert "s3cr3t" not in record["reasonForIncompletion"]


def test_a_poller_gets_a_large_shared_input_in_full(poller):
    fork, join = fan_out(poller.name)
    fork["inputParameters"]["terms"] = "x" * 5000
    poller.start(workflow(fork, join), {"items": [1]})
    assert poller.take()["inputData"]["terms"] == "x" * 5000


def test_an_update_keeps_ten_lines_of_log(server, poller):
    run = poller.start(workflow(simple(poller.name)))
    one = poller.take()
    assert server.call("GET", f"/tasks/{one['taskId']}/log").status_code == 204
    poller.answer(one, logs=[{"log": str(n), "createdTime": 1000 + n} for n in range(12)])
    until(lambda: server.fleet.client.hexists(f"orchestrator:run:{run}", "pack"))
    poller.answer(one, logs=[{"log": "repeat"}])
    server.tasks.add_task_log(one["taskId"], "afterwards")
    lines = server.tasks.get_task_logs(one["taskId"])
    assert [line.log for line in lines] == [*map(str, range(10)), "afterwards"] and lines[0].created_time == 1000


def test_a_higher_priority_is_polled_first(poller):
    for priority in (0, 9, 5):
        size = poller.size()
        poller.start(workflow(simple(poller.name, n=priority)), priority=priority)
        until(lambda size=size: poller.size() > size)
    assert [one["inputData"]["n"] for one in poller.poll(3)] == [9, 5, 0]


@pytest.mark.parametrize(
    ("own", "of_child", "domain"),
    [
        ({"*": "green"}, None, "green"),
        ({"*": "green", "NAME": "blue"}, None, "blue"),
        ({"*": "green"}, {"NAME": "blue"}, "blue"),
        ({"NAME": "green"}, {"other": "blue"}, None),
        ({"NAME": "unpolled, NO_DOMAIN"}, None, None),
        ({"NAME": "unpolled, blue, NO_DOMAIN"}, None, "blue"),
        ({"NAME": "unpolled, green"}, None, "green"),
    ],
)
def test_a_task_goes_to_its_domain_alone(poller, own, of_child, domain):
    def named(mapping):
        return mapping and {key.replace("NAME", poller.name): value for key, value in mapping.items()}

    child = sub("child", workflow(simple(poller.name), name="child"))
    child["subWorkflowParam"]["taskToDomain"] = named(of_child)
    assert not poller.poll(domain="blue")
    run = poller.start(workflow(child, work("on_celery")), taskToDomain=named(own))
    queue = f"{domain}:{poller.name}" if domain else poller.name
    until(lambda: poller.server.call("GET", "/tasks/queue/all").json().get(queue))
    assert not any(poller.poll(domain=other) for other in {None, "blue", "green"} - {domain})
    one = poller.take(domain=domain)
    poller.answer(one)
    record = poller.finish(run)
    assert (one.get("domain"), record["status"], record["taskToDomain"]) == (domain, "COMPLETED", named(own))


def test_a_started_workflow_has_its_own_domains_and_a_failure_workflow_inherits(server, poller):
    server.register(workflow(simple(poller.name, why="refund"), name=poller.name))
    started = {"workflowDef": workflow(simple(poller.name, why="started")), "taskToDomain": {"*": "own"}}
    steps = task("START_WORKFLOW", "start", {"startWorkflow": started}), simple(poller.name, why="pay")
    poller.start(workflow(*steps, failureWorkflow=poller.name), taskToDomain={"*": "blue"})
    assert poller.take(domain="own")["inputData"] == {"why": "started"}
    poller.answer(poller.take(domain="blue"), "FAILED")
    assert poller.take(domain="blue")["inputData"] == {"why": "refund"}


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        ({"taskId": "no-such-task", "status": "COMPLETED"}, 404, "no-such-task"),
        ({"taskId": "a~0.1.2~x~y", "status": "COMPLETED"}, 404, "a~0.1.2~x~y"),
        ({"status": "COMPLETED"}, 400, "taskId"),
        ({"taskId": "a", "status": "DONE"}, 400, "status"),
        ({"taskId": "a", "status": "COMPLETED", "outputData": [1]}, 400, "outputData"),
        ({"taskId": "a", "externalOutputPayloadStoragePath": "out.json"}, 400, "send the output itself"),
    ],
)
def test_a_bad_update_is_refused_with_its_cause(server, body, status, cause):
    answer = server.call("POST", "/tasks", body)
    assert answer.status_code == status and cause in answer.json()["message"]


def test_a_task_is_polled_by_its_name_however_its_step_names_it(poller):
    dynamic = task("DYNAMIC", "chosen", {"which": poller.name}, dynamicTaskNameParam="which")
    document = {"dsl": "1.0.0", "namespace": "test", "name": "called", "version": "1.0.0"}
    called = {"document": document, "do": [{"first": {"call": poller.name, "with": {"n": 1}}}]}
    runs = poller.start(workflow(dynamic)), poller.server.fleet.start(called)
    for one in poller.take_all(2):
        assert one["taskType"] == one["taskDefName"] == poller.name
        poller.answer(one, output={"done": True})
    assert [poller.finish(run)["output"] for run in runs] == [{"done": True}] * 2
