from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
import requests
from celery import signature

import orchestrator
from orchestrator.canvas import wait_for
from tests.support.conductor import fork, simple, sub, task, wait, work, workflow
from tests.support.server import Server
from tests.support.waiting import until

PATIENT = "waitForSeconds=50"  # so a call that only ends with its time says so, in signalTimeout


def execute(server, name, query=PATIENT):
    return requests.post(f"{server.url}/workflow/execute/{name}/1?{query}", json={"input": {"n": 1}}, timeout=90)


def signal(server, run, output, query=""):
    return server.call("POST", f"/tasks/{run}/COMPLETED/signal/sync?timeoutMillis=50000&{query}", output)


def test_the_sdk_executes_a_workflow_to_its_end_however_that_is(server):
    server.register(
        workflow(simple("echo", n="${workflow.input.n}"), name="returns"), workflow(simple("boom"), name="raises")
    )
    run = server.executor.execute("returns", 1, {"n": 2}, wait_for_seconds=50, request_id="mine")
    assert (run.status, run.output, run.request_id, len(run.tasks)) == ("COMPLETED", {"n": 2}, "mine", 1)
    failed = execute(server, "raises").json()
    assert (failed["status"], failed["signalTimeout"], "boom" in failed["reasonForIncompletion"]) == (
        "FAILED",
        False,
        True,
    )
    assert execute(server, "returns", f"{PATIENT}&returnStrategy=BLOCKING_TASK").content == b""


@pytest.mark.parametrize("step", [wait("timer", "1h"), task("HUMAN", "person"), work("held", hold="all")])
def test_only_a_wait_with_no_time_blocks_and_a_run_outlives_the_call(server, step):
    server.register(workflow(step, name="unhurried"))
    answer = execute(server, "unhurried", "waitForSeconds=0.3&waitUntilTaskRef=None").json()
    assert (answer["signalTimeout"], answer["status"], server.read(answer["workflowId"]).status) == (
        True,
        "RUNNING",
        "RUNNING",
    )


def test_it_answers_once_a_named_task_has_ended_in_a_child_too(server):
    child = workflow(simple("echo", "inner", n=7), work("held", hold="all"), name="child")
    server.register(workflow(simple("echo", "outer"), sub("call", child), name="nested"))
    for name in ("outer", "inner"):
        answer = execute(
            server, "nested", f"{PATIENT}&waitUntilTaskRef=other,%20{name}&returnStrategy=BLOCKING_TASK"
        ).json()
        assert (answer["referenceTaskName"], answer["status"], answer["signalTimeout"]) == (name, "COMPLETED", False)
    assert (answer["output"], answer["targetWorkflowStatus"]) == ({"n": 7}, "RUNNING")


@pytest.mark.parametrize("strategy", ["TARGET_WORKFLOW", "BLOCKING_WORKFLOW", "BLOCKING_TASK", "BLOCKING_TASK_INPUT"])
def test_each_strategy_describes_its_part_of_a_run_that_waits_in_a_child(server, strategy):
    child = workflow(simple("echo"), task("WAIT", "approval", {"ask": "boss"}), name="asks")
    server.register(child, workflow(sub("call", "asks", m=2), name="delegates"))
    answer = execute(server, "delegates", f"{PATIENT}&returnStrategy={strategy}").json()
    run = answer["targetWorkflowId"]
    child_id = server.read(run).tasks[0].sub_workflow_id
    wanted = {"TARGET_WORKFLOW": (run, {"n": 1}, "RUNNING"), "BLOCKING_WORKFLOW": (child_id, {"m": 2}, "RUNNING")}
    assert (answer["workflowId"], answer["input"], answer["status"]) == wanted.get(
        strategy, (child_id, {"ask": "boss"}, "IN_PROGRESS")
    )
    assert (answer["responseType"], answer["targetWorkflowStatus"], answer["signalTimeout"]) == (
        strategy,
        "RUNNING",
        False,
    )


@pytest.mark.parametrize("arrange", [list, lambda waits: [fork(*waits)]], ids=["in a row", "in a fork"])
def test_signals_that_come_at_once_each_end_a_wait_of_their_own(server, arrange):
    numbers = list(range(6))
    server.register(workflow(*arrange([wait(f"w{n}") for n in numbers]), name="crowded"))
    server.reach(run := server.start("crowded"), "w0")

    def send(n):
        return requests.post(f"{server.url}/tasks/{run}/COMPLETED/signal", json={"n": n}, timeout=30).status_code

    with ThreadPoolExecutor(len(numbers)) as senders:
        assert set(senders.map(send, numbers)) == {200}
    until(lambda: server.read(run).status == "COMPLETED")
    ended = [one for one in server.read(run).tasks if (one.task_type, one.status) == ("WAIT", "COMPLETED")]
    assert sorted(one.output_data["n"] for one in ended) == numbers


def test_signals_take_a_run_from_wait_to_wait_its_own_before_its_childs(server):
    both = fork(sub("call", workflow(wait("inner"), name="child")), wait("outer"))
    outputs = {"inner": {"n": "${call.output.n}"}, "outer": "${outer.output}", "last": "${last.output}"}
    server.register(workflow(both, simple("echo"), wait("last"), name="signed", outputParameters=outputs))
    run = server.start("signed")
    server.reach(run, "outer")
    server.reach(server.reach(run, "call").sub_workflow_id, "inner")
    for number, following in [(1, "inner"), (2, "last")]:
        assert (
            signal(server, run, {"n": number}, "returnStrategy=BLOCKING_TASK").json()["referenceTaskName"] == following
        )
    answer = signal(server, run, {"n": 3}).json()
    assert (answer["status"], answer["output"]) == (
        "COMPLETED",
        {"outer": {"n": 1}, "inner": {"n": 2}, "last": {"n": 3}},
    )
    assert signal(server, run, {}).status_code == 404
    assert server.call("POST", f"/tasks/{run}/COMPLETED/signal", {}).status_code == 200
    assert server.call("POST", "/tasks/no-such-run/COMPLETED/signal", {}).status_code == 404


def test_a_signal_to_a_child_answers_when_the_child_ends(server):
    server.register(
        workflow(
            sub("call", workflow(wait("inner"), simple("echo"), name="child")), task("HUMAN", "after"), name="above"
        )
    )
    child = execute(server, "above", f"{PATIENT}&returnStrategy=BLOCKING_WORKFLOW").json()["workflowId"]
    answer = signal(server, child, {}).json()
    assert (answer["workflowId"], answer["status"], answer["signalTimeout"]) == (child, "COMPLETED", False)


def test_a_signal_cuts_a_timer_short_and_does_not_reach_a_human_task(server):
    server.register(workflow(wait("timer", "1h"), task("HUMAN", "person"), name="timed"))
    server.reach(run := server.start("timed"), "timer")
    server.executor.signal_async(run, "COMPLETED", {})
    server.reach(run, "person")
    assert signal(server, run, {}).status_code == 404


def test_many_callers_wait_with_no_thread_each_and_through_an_outage(bare_fleet):
    """More of them than the server has threads, so one that held a thread would keep the last from starting."""
    server, callers = Server(bare_fleet), 60
    server.register(workflow(task("HUMAN", "person"), name="slow"))
    bare_fleet.use().start_worker()
    with ThreadPoolExecutor(callers) as pool:
        answers = [pool.submit(execute, server, "slow", "waitForSeconds=80") for _ in range(callers)]
        until(lambda: len(bare_fleet.client.pubsub_channels("*~waits")) == callers, timeout=60)
        assert psutil.Process(server.process.pid).num_threads() < callers
        bare_fleet.kill(bare_fleet.redis)
        bare_fleet.start_redis()
        for run in orchestrator.list_runs(limit=callers):
            orchestrator.cancel(run["workflowId"])
        assert {(one.result().json()["status"], one.result().json()["signalTimeout"]) for one in answers} == {
            ("TERMINATED", False)
        }
    until(lambda: not bare_fleet.client.pubsub_channels("*~waits"), what="the subscriptions to end")


def test_a_server_that_is_stopped_tells_those_who_wait_which_run_is_theirs(server):
    server.register(workflow(task("HUMAN", "person"), name="interrupted"))
    other = Server(server.fleet)
    with ThreadPoolExecutor(1) as pool:
        call = pool.submit(execute, other, "interrupted", "waitForSeconds=600")
        [run] = until(lambda: orchestrator.list_runs("interrupted"), timeout=60)
        other.process.terminate()
        answer = call.result().json()
    assert (answer["workflowId"], answer["status"], answer["signalTimeout"]) == (run["workflowId"], "RUNNING", True)
    other.process.wait(60)
    assert "Traceback" not in other.process.log.read_text()


def test_a_signal_right_after_the_start_can_fail_the_wait(server):
    server.register(workflow(wait("approval"), name="declined"))
    answer = server.call(
        "POST", f"/tasks/{server.start('declined')}/FAILED/signal/sync?timeoutMillis=50000", {"why": "no"}
    )
    [step] = answer.json()["tasks"]
    assert (answer.json()["status"], step["status"], step["outputData"]) == ("FAILED", "FAILED", {"why": "no"})


def test_a_canvas_that_waits_blocks_a_call_and_gets_its_signal_as_it_was_sent(server):
    orchestrator.register(wait_for("approval") | signature("add", (1,)), name="approved")
    run = server.call("POST", f"/workflow/execute/approved/1?{PATIENT}", {}).json()["workflowId"]
    assert signal(server, run, 41).json()["output"] == {"result": 42}
