"""What a run waits for, and what cancelling one of its children would do."""

import pytest

import orchestrator
from orchestrator.api import current_engine
from orchestrator.canvas import undoable, wait_for
from orchestrator.engine.records import diagnosis, open_history
from orchestrator.record import Cause
from tests.support.conductor import defined, fan_out, fork, latest, simple, sub, wait, work, workflow
from tests.support.waiting import until

SLEEPER = workflow(wait("cool", "1h"), name="sleeper")


def await_waits(run_id, expected):
    def found():
        waits = open_history(current_engine(), run_id).waiting_for()
        return {(one.cause, one.total) for one in waits} == expected and waits

    return until(found, what=expected)


def test_every_child_on_a_timer_is_counted_and_each_knows_its_own_wait(fleet, monkeypatch):
    orchestrator.register(SLEEPER)
    run = fleet.start(workflow(fan_out(workflow="sleeper")), {"items": [{}] * 300})
    [waiting] = await_waits(run.id, {(Cause.TIMER, 300)})
    assert str(waiting).startswith("300 x sleeper.cool: waiting until 20")
    child = latest(fleet.record(run))["_fan_299"]["subWorkflowId"]
    [own] = await_waits(child, {(Cause.TIMER, 1)})
    assert open_history(current_engine(), child).step(own.first[1]).run_id == own.first[0] == child
    monkeypatch.setattr(diagnosis, "_LANES_READ", 101)  # one is the main lane
    await_waits(run.id, {(Cause.TIMER, 100), (Cause.UNREAD, 200)})
    orchestrator.cancel(run.id)


def test_a_step_that_waits_in_an_undo_is_found_in_its_own_run(fleet):
    task = fleet.app.signature
    run = fleet.start(undoable(task("echo", immutable=True), wait_for("refunded")) | task("boom", immutable=True))
    [waiting] = await_waits(run.id, {(Cause.SIGNAL, 1)})
    history = open_history(current_engine(), waiting.first[0])
    step = history.step(waiting.first[1])
    assert history.takes_signal(step)
    orchestrator.signal(step.run_id, step.name)
    assert fleet.finish(run)["status"] == "FAILED"


def test_a_retry_is_told_apart_from_a_timer(fleet):
    flaky = defined(simple("boom"), retryCount=1, retryDelaySeconds=3600)
    run = fleet.start(workflow(fork(flaky, wait("cool", "1h"))))
    waits = await_waits(run.id, {(Cause.RETRY, 1), (Cause.TIMER, 1)})
    assert {one.cause: one.steps for one in waits} == {Cause.RETRY: "test.boom", Cause.TIMER: "test.cool"}
    orchestrator.cancel(run.id)


def test_a_retried_step_sleeps_until_its_cancelled_task_has_ended(fleet):
    run = fleet.start(workflow(defined(work("long", hold="go", fail=1), pollTimeoutSeconds=3600)))
    fleet.await_starts("long")
    orchestrator.cancel(run.id)
    orchestrator.retry(run.id)
    await_waits(run.id, {(Cause.ORPHAN, 1)})
    assert fleet.client.zscore("orchestrator:timers", f"{run.id}~0") is None
    fleet.release("go")
    assert (fleet.finish(run)["status"], fleet.starts()) == ("COMPLETED", {"long": 2})


@pytest.mark.parametrize(
    ("tasks", "effect", "status"),
    [
        ([sub("a", SLEEPER)], "Its parent will stop too.", "TERMINATED"),
        ([sub("a", SLEEPER) | {"optional": True}, wait("next")], "Its parent tolerates that", "RUNNING"),
        (fork(sub("a", SLEEPER), wait("b"), wait("c")), "its 2 other unfinished branches will be", "TERMINATED"),
        (fork(sub("a", SLEEPER), wait("b"), failFast=False), "The other branches go on", "RUNNING"),
        (fork(sub("a", SLEEPER), wait("b"), maxFailures=1), "The other branches go on", "RUNNING"),
        (fork(sub("a", SLEEPER), wait("b"), maxFailures=0), "its other unfinished branch will be", "TERMINATED"),
    ],
)
def test_the_effect_of_cancelling_a_child_run_is_foretold(fleet, tasks, effect, status):
    run = fleet.start(workflow(tasks))
    child = until(lambda: latest(fleet.record(run)).get("a", {}).get("subWorkflowId"))
    assert effect in open_history(current_engine(), child).effect_of_cancelling()
    orchestrator.cancel(child)
    until(lambda: latest(fleet.record(run))["a"]["status"] == "CANCELED" and fleet.record(run)["status"] == status)
    orchestrator.cancel(run.id)
