"""Nothing new starts in a paused run, nothing in it is lost, and it holds up nobody else."""

import pytest

import orchestrator
from orchestrator.api import current_engine
from orchestrator.engine.records import open_history
from tests.support.conductor import defined, fan_out, fork, latest, simple, statuses, sub, task, wait, work, workflow
from tests.support.waiting import until


def await_held(fleet, run, lanes=1):
    """Until the run has come to rest with so many lanes held, and no message or slot of its own."""

    def is_at_rest():
        busy = fleet.client.keys("orchestrator:claims:*") + fleet.client.keys("orchestrator:ready:*")
        return not busy and fleet.client.zcard(f"orchestrator:paused:{run.id}") >= lanes

    until(is_at_rest)
    assert fleet.record(run)["status"] == "PAUSED" and not run.ready()


def paused_at(fleet, key, definition, given=None):
    run = fleet.start(definition, given)
    fleet.await_starts(*key.split())
    assert orchestrator.pause(run)
    fleet.release("go")
    return run


FOLLOWERS = {
    "a task": work("next"),
    "a variable": task("SET_VARIABLE", "next", {"n": 1}),
    "a timer": wait("next", "0s"),
    "a fork": fork(work("inner"), ref="next"),
    "a child run": sub("next", workflow(work("inner"), name="child")),
    "an end": task("TERMINATE", "next", {"terminationStatus": "COMPLETED"}),
}


@pytest.mark.parametrize("before", [[], [task("NOOP", "before")]], ids=["first", "later"])
@pytest.mark.parametrize("follower", FOLLOWERS)
def test_a_running_task_is_recorded_and_what_follows_it_waits(fleet, before, follower):
    run = paused_at(fleet, "pay", workflow(before, work("pay", hold="go"), FOLLOWERS[follower]))
    await_held(fleet, run)
    record = fleet.record(run)
    assert list(statuses(record).items())[len(before) :] == [("pay", "COMPLETED")]
    assert latest(record)["pay"]["workerId"] and latest(record)["pay"]["outputData"] == {"key": "pay"}
    assert [orchestrator.pause(run), orchestrator.resume(run)] == [False, True]
    assert (statuses(fleet.finish(run))["next"], fleet.starts()["pay"]) == ("COMPLETED", 1)
    assert [orchestrator.pause(run), orchestrator.resume(run)] == [False, False]


def test_a_wide_fork_of_child_runs_hands_over_no_branch(fleet):
    child = [simple("work", key="${workflow.input.key}", hold="go"), simple("work", "then", key="then")]
    orchestrator.register(workflow(child, name="paused_child"))
    run = fleet.start(workflow(fan_out(workflow="paused_child")), {"items": [{"key": str(n)} for n in range(150)]})
    until(lambda: fleet.starts().total() == 64)
    orchestrator.pause(run)
    fleet.release("go")
    await_held(fleet, run, 64)
    assert fleet.starts().total() == 64
    child_id = latest(fleet.record(run))["_fan_0"]["subWorkflowId"]
    assert fleet.record(child_id)["status"] == "PAUSED"
    assert [one["workflowId"] for one in orchestrator.list_runs(status="PAUSED")] == [run.id]
    with pytest.raises(orchestrator.Refused, match=f"is a child run; resume {run.id}"):
        orchestrator.resume(child_id)
    orchestrator.resume(run)
    assert fleet.finish(run)["status"] == "COMPLETED"
    assert fleet.starts() == {str(n): 1 for n in range(150)} | {"then": 150}


def test_a_wide_fork_of_tasks_hands_over_no_branch(fleet):
    run = fleet.start(workflow(fan_out("work")), {"items": [{"key": str(n), "hold": "go"} for n in range(150)]})
    until(lambda: fleet.starts().total() == 64)
    orchestrator.pause(run)
    fleet.release("go")
    await_held(fleet, run, 64)
    assert fleet.starts().total() == 64
    orchestrator.resume(run)
    assert (len(run.get(timeout=60)), fleet.starts().total()) == (150, 150)


def test_a_signal_is_kept_for_the_resume_however_many_lanes_are_held(fleet):
    run = fleet.start(workflow(fork(*(wait(f"w{n}") for n in range(300)))))
    until(lambda: [one.total for one in open_history(current_engine(), run.id).waiting_for()] == [1] * 300)
    orchestrator.pause(run)
    for n in range(300):
        orchestrator.signal(run, f"w{n}", {"n": n})
    await_held(fleet, run, 300)
    (held,) = open_history(current_engine(), run.id).waiting_for()
    assert str(held).endswith("held until the run is resumed")
    orchestrator.resume(run)
    assert run.get(timeout=60) == {f"w{n}": {"n": n} for n in range(300)}


def test_a_retry_that_comes_due_waits(fleet):
    run = paused_at(fleet, "pay", workflow(defined(work("pay", hold="go", fail=1), retryCount=1)))
    await_held(fleet, run)
    assert (statuses(fleet.record(run)), fleet.starts()) == ({"pay": "FAILED"}, {"pay": 1})
    orchestrator.resume(run)
    assert run.get(timeout=30) == {"key": "pay"}


def test_a_paused_run_makes_way_at_a_limiter_and_keeps_to_it_afterwards(fleet):
    def limited(key):
        return defined(work(key, hold="go"), concurrentExecLimit=1)

    run = fleet.start(workflow(fork(*map(limited, "abc"))))
    until(lambda: fleet.starts() and fleet.client.zcard("orchestrator:gate:waiting:work") == 2)
    orchestrator.pause(run)
    other = fleet.start(workflow(limited("other")))
    fleet.release("go")
    other.get(timeout=30)
    await_held(fleet, run, 2)
    assert fleet.starts().total() == 2
    orchestrator.resume(run)
    assert (fleet.finish(run)["status"], fleet.starts().total(), fleet.peak()) == ("COMPLETED", 4, 1)


def test_a_branch_that_fails_during_a_pause_still_fails_the_run(fleet):
    run = fleet.start(workflow(fork(work("pay", hold="go", fail=1), wait("approve"))))
    fleet.await_starts("pay")
    fleet.await_status(run, "approve", "IN_PROGRESS")
    assert orchestrator.pause(run)
    fleet.release("go")
    assert statuses(fleet.finish(run))["approve"] == "CANCELED"
    orchestrator.retry(run)
    orchestrator.signal(run, "approve")
    assert fleet.finish(run)["status"] == "COMPLETED"


def test_a_paused_run_can_be_cancelled_but_not_retried(fleet):
    run = paused_at(fleet, "pay", workflow(fork([work("pay", hold="go"), work("ship")])))
    await_held(fleet, run)
    with pytest.raises(orchestrator.Refused, match="is PAUSED"):
        orchestrator.retry(run)
    assert orchestrator.cancel(run)
    assert (fleet.finish(run)["status"], fleet.starts()) == ("TERMINATED", {"pay": 1})
    orchestrator.retry(run).get(timeout=30)
    assert fleet.starts() == {"pay": 1, "ship": 1}


def test_a_queued_run_starts_nothing_and_its_deadline_goes_on_counting(workflows):
    pay = workflows.task("pay")
    run = orchestrator.start_workflow.delay(workflow(simple("pay"), timeoutSeconds=3600, timeoutPolicy="TIME_OUT_WF"))
    orchestrator.pause(run)
    workflows.run(workflow(wait("long", "2h"), name="other"))
    assert (orchestrator.get_run(run)["status"], pay.calls) == ("TIMED_OUT", [])
    with pytest.raises(orchestrator.NotFound):
        orchestrator.pause("never")


def test_the_time_of_the_last_update_moves_with_a_run(workflows):
    run = orchestrator.start_workflow.delay(workflow(wait("first", "1h"), wait("approve")))
    with pytest.raises(AssertionError, match="has not ended"):
        workflows.run(workflow(wait("approve"), name="other"))
    (listed,), record = orchestrator.list_runs("test"), orchestrator.get_run(run)
    assert listed["updateTime"] == record["updateTime"] >= record["startTime"] + 3_600_000
