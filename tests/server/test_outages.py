"""Who gets a task as servers and workers come and go, and what outlives them.

TEST_POLLED_WIDTH=5000 runs the fork that is broken into at its full size.
"""

import json
import os
import sys
from collections import Counter

import pytest

import orchestrator
from orchestrator.engine import records
from orchestrator.engine.client import polling, updates
from orchestrator.engine.client.stranded import offer_stranded
from orchestrator.engine.execution.onward import drive_on
from orchestrator.engine.runtime.routing import with_priority
from orchestrator.record import StepStatus, TaskQueue
from tests.support.conductor import fan_out, simple, task, work, workflow
from tests.support.polling import Poller
from tests.support.ports import free_port
from tests.support.server import Server
from tests.support.waiting import until

WIDTH = int(os.environ.get("TEST_POLLED_WIDTH", "400"))


@pytest.mark.timeout(900)
def test_killing_the_server_a_poller_and_redis_loses_no_task_and_the_join_fires_once(bare_fleet):
    fleet, port = bare_fleet.use(), free_port()
    server = Server(fleet, port=port)
    fleet.start_worker()
    server.define("double", retryCount=100, retryDelaySeconds=0, responseTimeoutSeconds=2)
    command = [sys.executable, "-m", "tests.support.poller_process", server.url, "double"]
    pollers = [fleet.spawn(command) for _ in range(2)]
    items = [{"n": n, "is_last": n == WIDTH - 1} for n in range(WIDTH)]
    run = Poller(server).start(workflow(fan_out("double"), work("after")), {"items": items})

    def reach(part):
        until(lambda: orchestrator.progress(run).completed >= WIDTH * part, timeout=300, what=f"{part:.0%} to be done")

    reach(0.1)
    fleet.kill(server.process)
    Server(fleet, port=port)
    reach(0.3)
    fleet.kill(pollers.pop())
    reach(0.5)
    fleet.kill(fleet.redis)
    fleet.start_redis()
    fleet.release("last")
    reach(1)
    record = Poller(server).finish(run)
    completed = [one for one in record["tasks"] if one["status"] == "COMPLETED"]
    assert record["status"] == "COMPLETED" and pollers[0].poll() is None
    assert Counter(one["taskType"] for one in completed) == {"FORK": 1, "double": WIDTH, "JOIN": 1, "work": 1}
    (join,) = (one for one in record["tasks"] if one["taskType"] == "JOIN")
    assert [part["n"] for part in join["outputData"].values()] == list(range(0, 2 * WIDTH, 2))
    assert fleet.starts() == {"after": 1}
    fleet.assert_no_leaks()


def test_a_task_is_for_pollers_only_where_the_api_is_in_use_or_it_has_had_some(bare_fleet):
    fleet, engine = bare_fleet.use(), bare_fleet.app.orchestrator
    fleet.start_worker()

    def fails_at_once(name):
        run = fleet.start(workflow(simple(name)))
        until(lambda: run.ready() or engine.offers.size(TaskQueue(name)))
        return "no worker has the task" in fleet.record(run).get("reasonForIncompletion", "")

    assert fails_at_once("ecko")
    engine.offers.mark_served()  # as a server does, whose mark outlasts a restart
    assert not fails_at_once("ecko") and fleet.client.ttl("orchestrator:served") > 600
    assert not polling.poll(engine, TaskQueue("pack"), "w1", 1).tasks
    fleet.client.delete("orchestrator:served")
    assert fails_at_once("pak") and not fails_at_once("pack")


def test_a_celery_worker_that_comes_before_any_poller_gets_the_task(bare_fleet):
    fleet, server = bare_fleet.use(), Server(bare_fleet)
    poller = Poller(server, "work")
    handed_back = poller.start(workflow(work("polled")))
    poller.answer(first := poller.take(), "IN_PROGRESS")
    unpolled = poller.start(workflow(fan_out("work")), {"items": [{"key": "a"}, {"key": "b"}]})
    until(lambda: poller.size() > 1)
    worker = fleet.start_worker()
    branches = [one for one in poller.finish(unpolled)["tasks"] if one["taskType"] == "work"]
    assert [(one["status"], one["workerId"]) for one in branches] == [("COMPLETED", worker.name)] * 2
    assert fleet.starts() == {"a": 1, "b": 1} and not any("responseTimeoutSeconds" in one for one in branches)
    assert poller.take()["taskId"] == first["taskId"]
    poller.answer(first)
    assert poller.finish(handed_back)["status"] == "COMPLETED"
    fleet.assert_no_leaks()


@pytest.mark.parametrize("priority", [None, 7])
def test_a_step_that_a_celery_worker_comes_for_keeps_its_runs_priority(bare_fleet, priority):
    engine = bare_fleet.use().app.orchestrator
    engine.offers.mark_served()
    drive_on(engine, run := bare_fleet.start(workflow(work("a")), priority=priority).id)
    assert engine.offers.size(TaskQueue("work")) == 1
    bare_fleet.start_worker("threads", 1, "-Q", "other")  # so that the step stays where it is sent
    until(lambda: not engine.offers.size(TaskQueue("work")))
    assert engine.store.inspect(run, "0").route == with_priority(engine.router.route("work"), priority)


def test_an_update_whose_answer_was_lost_knows_that_it_ended_its_step(bare_fleet, monkeypatch):
    """Or a signal would go on to a second WAIT."""
    engine, said = bare_fleet.use().app.orchestrator, updates.Update(StepStatus.COMPLETED, {})
    drive_on(engine, run := bare_fleet.start(workflow(task("WAIT", "first"), task("WAIT", "second"))).id)
    step, script = records.standing(engine, run).step, engine.connection.script

    def repeating(name, *asked):
        if name == "report":
            script(name, *asked)
        return script(name, *asked)

    monkeypatch.setattr(engine.connection, "script", repeating)
    assert updates.update(engine, step.task_id, said).is_applied
    assert records.standing(engine, run).step.name == "second"
    assert not updates.update(engine, step.task_id, said).is_applied


def test_a_poll_that_is_repeated_after_its_answer_was_lost_gives_the_same_tasks(bare_fleet, monkeypatch):
    engine = bare_fleet.use().app.orchestrator
    engine.offers.mark_served()
    for n in range(3):
        drive_on(engine, bare_fleet.start(workflow(simple("pack", n=n))).id)
    script = engine.connection.script
    monkeypatch.setattr(engine.connection, "script", lambda *asked: script(*asked) and script(*asked))
    taken = polling.poll(engine, TaskQueue("pack"), "w1", 2).tasks
    assert [one.step.polls.total for one in taken] == [1, 1] and engine.offers.size(TaskQueue("pack")) == 1


def test_a_run_with_a_header_of_the_first_format_is_polled(bare_fleet):
    engine, run = bare_fleet.use().app.orchestrator, bare_fleet.start(workflow(simple("pack")))
    key = f"orchestrator:run:{run.id}"
    header = json.loads(bare_fleet.client.hget(key, "w:")) | {"correlation_id": 12345}  # which could be any value
    bare_fleet.client.hset(key, "w:", json.dumps(header))
    engine.offers.mark_served()
    drive_on(engine, run.id)
    assert [one.correlation_id for one in polling.poll(engine, TaskQueue("pack"), "w1", 1).tasks] == ["12345"]


def test_a_step_reads_the_environment_of_a_worker_and_not_of_the_server(server):
    engine, poller = server.fleet.app.orchestrator, Poller(server)
    second = simple(poller.name, "second", region="${workflow.env.REGION}")
    poller.start(workflow(simple(poller.name, "first"), second))
    updates.update(engine, poller.take()["taskId"], updates.Update(StepStatus.COMPLETED, {}))  # where it is not set
    assert poller.take()["inputData"] == {"region": "eu-west"}


def test_steps_that_were_sent_to_a_queue_whose_workers_have_gone_are_offered_to_pollers(bare_fleet):
    fleet, engine, queue = bare_fleet.use(), bare_fleet.app.orchestrator, TaskQueue("pack")
    at_their_step = [fleet.start(workflow(simple("pack"))) for _ in range(3)]
    for run in at_their_step:
        drive_on(engine, run.id)
    fleet.start(workflow(simple("pack")))
    fleet.start(workflow(task("INLINE", "script", {"expression": "1"})))
    assert not polling.poll(engine, queue, "w1", 1).tasks
    offer_stranded(engine)
    assert engine.offers.size(queue) == 4 and [one.steps for one in engine.workers.backlogs()] == [1]


def test_a_poll_is_noted_under_a_retention_that_stands_for_ever(bare_fleet, setting):
    engine = bare_fleet.use().app.orchestrator
    setting("retention_seconds", 1e18)
    assert not polling.poll(engine, TaskQueue("pack"), "w1", 1).tasks
    assert engine.offers.has_poller(TaskQueue("pack"))
