"""When the engine cannot go on, the run ends with the cause, no task repeats, and a retry can take it up."""

import json
import socket
from decimal import Decimal

import pytest
import redis
from kombu.serialization import register, unregister

import orchestrator
from orchestrator.engine.execution.driver import Driver
from orchestrator.store.format.ids import MAIN_LANE
from orchestrator.store.requests import Commit, Ended, Ready
from orchestrator.store.transitions import Transitions
from tests.support.conductor import fan_out, fork, latest, simple, wait, work, workflow
from tests.support.waiting import until

ORDER = workflow(work("pay"), wait("approval"), work("ship"))


def waiting_order(fleet, *, has_layout=True):
    """A run that has paid, with no worker left."""
    worker, run = fleet.start_worker(), fleet.start(ORDER)
    fleet.await_status(run, "approval", "IN_PROGRESS")
    fleet.kill(worker)
    if not has_layout:
        key = f"orchestrator:run:{run.id}"
        [(field, source)] = fleet.client.hscan_iter(key, "d:*")
        fleet.client.hset(key, field, json.dumps(json.loads(source)[:3]))
    orchestrator.signal(run.id, "approval")
    return run


def later_worker(fleet, change):
    return fleet.start_worker(include="tests.engine.recovery.later_builder", env={"TEST_BUILDER": change})


def test_a_waiting_run_survives_a_builder_that_adds_nodes(bare_fleet):
    run = waiting_order(bare_fleet)
    later_worker(bare_fleet, "wrap")
    record = bare_fleet.finish(run)
    assert (record["status"], bare_fleet.starts()) == ("COMPLETED", {"pay": 1, "ship": 1})
    assert latest(record)["ship"]["taskId"] == f"{run.id}~0.3"


@pytest.mark.parametrize(("change", "has_layout"), [("reorder", True), ("wrap", False)])
def test_a_plan_that_does_not_fit_fails_its_run_until_a_release_that_fits_retries_it(bare_fleet, change, has_layout):
    fleet, run = bare_fleet, waiting_order(bare_fleet, has_layout=has_layout)
    worker = later_worker(fleet, change)
    with pytest.raises(orchestrator.WorkflowFailed, match="compiles to other steps"):
        run.get(timeout=30)
    assert fleet.starts() == {"pay": 1}
    fleet.kill(worker)
    fleet.start_worker()
    assert orchestrator.retry(run.id).get(timeout=30) == {"key": "ship"}
    assert fleet.starts() == {"pay": 1, "ship": 1}
    fleet.assert_no_leaks()


def test_a_run_whose_definition_is_gone_can_be_cancelled(bare_fleet):
    fleet = bare_fleet.use()
    run = fleet.start(workflow(work("gone")), countdown=600)
    key = f"orchestrator:run:{run.id}"
    fleet.client.hdel(key, *dict(fleet.client.hscan_iter(key, "d:*")))
    del fleet.app.orchestrator.plans
    assert orchestrator.cancel(run.id, "no longer wanted")
    with pytest.raises(orchestrator.WorkflowFailed, match="TERMINATED: no longer wanted"):
        run.get(timeout=30)
    fleet.assert_no_leaks()


def test_a_worker_with_a_lower_limit_fails_the_run_by_that_name(bare_fleet):
    run = bare_fleet.start(workflow(fork(fork(work("deep"), ref="inner"))))
    bare_fleet.start_worker(env={"ORCHESTRATOR_MAX_NESTING": "1"})
    assert "MAX_NESTING" in bare_fleet.finish(run)["reasonForIncompletion"]


@pytest.mark.parametrize("steps", [work("pay"), [work("first"), fork(work("pay"), wait("other", "1h"))]])
def test_an_error_in_the_engine_keeps_the_outcome_of_the_task_before_it(workflows, monkeypatch, steps):
    pay, stock = workflows.task("work", lambda key: {"key": key}), Driver.commit

    def commit(self, lane, coming):
        if {"key": "pay"} in pay.calls:
            raise ZeroDivisionError("a bug")
        return stock(self, lane, coming)

    with monkeypatch.context() as patched:
        patched.setattr(Driver, "commit", commit)
        record = workflows.run(workflow(steps, work("ship")))
    assert "internal error: ZeroDivisionError: a bug" in record["reasonForIncompletion"]
    assert latest(record)["pay"]["lateOutcome"]["outputData"] == {"key": "pay"}
    assert workflows.retry(record)["output"] == {"key": "ship"}
    assert pay.calls.count({"key": "pay"}) == 1


def test_a_bug_is_not_tolerated_as_an_optional_steps_failure(workflows, monkeypatch):
    monkeypatch.setattr("orchestrator.engine.interpreter.lane.ActiveLane.limit_time", lambda *_, **__: 1 / 0)
    record = workflows.run(workflow(wait("pause", "1s") | {"optional": True}))
    assert (record["status"], "internal error" in record["reasonForIncompletion"]) == ("FAILED", True)


def test_items_that_redis_loses_before_their_commit_are_stored_again(workflows, monkeypatch):
    stock, lost = Transitions.commit, []

    def commit(self, request, payloads):
        if request.staged and not lost:  # as a failover to a replica that has seen none of the parts
            client, key = self.connection.client, f"orchestrator:run:{request.run}"
            lost.append(client.hdel(key, *dict(client.hscan_iter(key, "b:*", 1000))))
            lane = json.loads(client.hget(key, "l:0"))
            client.hset(key, "l:0", json.dumps({name: value for name, value in lane.items() if name != "staged"}))
        return stock(self, request, payloads)

    monkeypatch.setattr(Transitions, "commit", commit)
    pay = workflows.task("pay")
    assert workflows.run(workflow(fan_out("pay")), {"items": list(range(2500))})["status"] == "COMPLETED"
    assert (lost, sorted(call["input"] for call in pay.calls)) == ([2500], list(range(2500)))


@pytest.mark.parametrize("lost", ["b:*", "in:"])
def test_state_that_is_missing_is_never_read_as_empty(workflows, lost):
    def lose():
        client = orchestrator.start_workflow.app.orchestrator.connection.client
        [key] = client.keys("orchestrator:run:*")
        client.hdel(key, *dict(client.hscan_iter(key, lost)))

    workflows.task("lose", lose)
    pay = workflows.task("pay")
    body = [simple("lose"), simple("pay", amount="${each.output.loopItem}", to="${workflow.input.to}")]
    each = {"name": "each", "taskReferenceName": "each", "type": "DO_WHILE", "items": [1, 2], "loopOver": body}
    record = workflows.run(workflow(each), {"to": "a"})
    assert "Redis has lost a part of it" in record["reasonForIncompletion"]
    assert pay.calls in ([], [{"amount": 1, "to": "a"}])


def test_a_commit_that_is_not_valid_writes_nothing(bare_fleet):
    run = bare_fleet.start(ORDER)
    store, key = bare_fleet.app.orchestrator.store, f"orchestrator:run:{run.id}"
    before, turn = bare_fleet.client.hgetall(key), store.inspect(run.id, MAIN_LANE).turn
    flaws = [{"move": Ended(outcome="done")}, {"reopens": ["0.9"]}, {"writes": 2}, {"move": {"type": "new"}}]
    valid = {"run": run.id, "lane": "0", "turn": turn, "move": Ready(target="0", route="{}", label="a"), "writes": 1}
    for flaw in flaws:
        request = Commit(**valid | flaw)
        with pytest.raises(redis.ResponseError, match="not valid"):
            store.commit(request, ["o:x", "1"])
    assert bare_fleet.client.hgetall(key) == before


def test_an_output_that_the_apps_serializer_refuses_still_completes_its_run(workflows):

    def encode(meta):
        return json.dumps(meta if isinstance(meta["result"], dict) and "big" not in meta["result"] else object())

    workflows.task("echo", lambda **given: given)
    register("picky", encode, json.loads, "application/x-picky")
    backend = orchestrator.start_workflow.app.orchestrator.backend
    backend.serializer = "picky"
    try:
        exact, big = (workflows.run(workflow(simple("echo", **given))) for given in ({"n": Decimal("0.5")}, {"big": 1}))
        assert [orchestrator.start_workflow.AsyncResult(one["workflowId"]).get() for one in (exact, big)] == [
            {"n": Decimal("0.5")},
            {"big": 1},
        ]
        assert repr(backend.get_task_meta(exact["workflowId"])["result"]) == "{'n': 0.5}"
        assert "cannot write its output" in str(backend.get_task_meta(big["workflowId"])["result"])
    finally:
        unregister("picky")


def test_one_unreadable_run_does_not_break_the_list(bare_fleet):
    runs = [bare_fleet.use().start(ORDER).id for _ in range(2)]
    bare_fleet.client.hset(f"orchestrator:run:{runs[0]}", "w:", "{")
    assert [run["workflowId"] for run in orchestrator.list_runs()] == runs[1:]


def test_a_finished_task_waits_out_a_replica_that_has_no_master(bare_fleet):
    fleet, worker = bare_fleet, bare_fleet.start_worker("prefork", 1)
    run = fleet.start(workflow(work("pay", hold="go"), work("ship")))
    fleet.await_starts("pay")
    with socket.create_server(("127.0.0.1", 0)) as silent_master:
        fleet.client.config_set("replica-serve-stale-data", "no")
        fleet.client.replicaof(*silent_master.getsockname())
        fleet.release("go")
        until(lambda: "Link with MASTER is down" in worker.log.read_text() and fleet.calls("end"))
        with pytest.raises(orchestrator.StoreUnavailable):
            orchestrator.list_runs()
        fleet.client.replicaof("NO", "ONE")
    assert (run.get(timeout=60), fleet.starts()) == ({"key": "ship"}, {"pay": 1, "ship": 1})


def test_an_error_in_the_engine_cancels_more_branches_than_one_call_can(workflows, monkeypatch):
    stock, naps = Driver.commit, []

    def commit(self, lane, coming):
        naps.append(lane.id)
        if len(set(naps)) > 600:
            raise ZeroDivisionError("a bug")
        return stock(self, lane, coming)

    workflows.register(workflow(wait("nap", "1h"), name="nap"))
    with monkeypatch.context() as patched:
        patched.setattr(Driver, "commit", commit)
        record = workflows.run(workflow(fan_out(workflow="nap")), {"items": [{}] * 700})
    assert "a bug" in record["reasonForIncompletion"]
    assert not orchestrator.start_workflow.app.orchestrator.connection.client.keys("orchestrator:live:*")
    assert workflows.retry(record)["status"] == "COMPLETED"


def test_a_lane_that_ends_every_process_that_reads_it_ends_its_run(bare_fleet):
    run = bare_fleet.start(ORDER)
    key = f"orchestrator:run:{run.id}"
    lane = json.loads(bare_fleet.client.hget(key, "l:0"))
    bare_fleet.client.hset(key, "l:0", json.dumps(lane | {"alone": 100, "deaths": 100}))
    bare_fleet.start_worker()
    with pytest.raises(orchestrator.WorkflowFailed, match=r"ended a process 100 times.*MAX_DEATHS"):
        run.get(timeout=30)
    assert not bare_fleet.starts()
