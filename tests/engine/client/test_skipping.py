"""Skipping a step before its run has reached it."""

import pytest
from celery import current_task

import orchestrator
from orchestrator.api import current_engine
from orchestrator.engine.client import skipping
from tests.support.conductor import fork, latest, loop, simple, statuses, sub, wait, work, workflow
from tests.support.waiting import until


def skip(run, name, *values):
    skipping.skip(current_engine(), getattr(run, "id", run), name, *values)


def test_a_step_that_would_follow_in_the_same_slot_is_passed_over_with_the_output_given(fleet):
    steps = work("first", hold="go"), work("second"), simple("echo", "third", got="${second.output.by}")
    run = fleet.start(workflow(*steps))
    fleet.await_starts("first")
    skip(run, "second", {"why": "asked"}, {"by": "hand"})
    assert statuses(fleet.record(run)) == {"first": "IN_PROGRESS", "second": "SKIPPED"}
    fleet.release("go")
    record = fleet.finish(run)
    assert [one["status"] for one in record["tasks"]] == ["COMPLETED", "SKIPPED", "COMPLETED"]
    assert (record["output"], latest(record)["second"]["inputData"]) == ({"got": "hand"}, {"why": "asked"})
    assert fleet.starts() == {"first": 1}


def test_a_skip_that_comes_while_a_task_runs_stops_what_its_worker_would_open_next(fleet):
    run = fleet.start(
        workflow(work("first", hold="go"), sub("call", workflow(work("inside"), name="inner")), wait("w"))
    )
    fleet.await_starts("first")
    skip(run, "call")
    skip(run, "w")
    fleet.release("go")
    assert statuses(fleet.finish(run)) == {"first": "COMPLETED", "call": "SKIPPED", "w": "SKIPPED"}
    assert fleet.starts() == {"first": 1}


def test_steps_are_skipped_in_a_wide_fork_a_child_and_a_loop_s_first_pass(fleet):
    twice = loop("twice", work("again"), loopCondition="$.twice.iteration < 2")
    branches = fork(*(work(f"b{n}") for n in range(120)), maxParallelism=2)
    run = fleet.start(workflow(sub("call", workflow(wait("gate"), work("inside"), name="inner")), branches, twice))
    child = until(lambda: latest(fleet.record(run)).get("call", {}).get("subWorkflowId"))
    fleet.await_status(child, "gate", "IN_PROGRESS")
    for target, name in ((child, "inside"), (run, "b110"), (run, "again")):
        skip(target, name)
    orchestrator.signal(child, "gate")
    record = fleet.finish(run)
    assert [name for name, status in statuses(record).items() if status != "COMPLETED"] == ["b110", "again__1"]
    assert fleet.starts() == dict.fromkeys([*(f"b{n}" for n in range(120) if n != 110), "again"], 1)


def test_a_skip_reaches_a_wide_fork_whose_branches_follow_each_other_in_one_slot(workflows, monkeypatch):
    def pay(n):
        if n == 5:
            skip(current_task.request.root_id, "b6")
        return {}

    monkeypatch.setattr("orchestrator.engine.execution.batching._QUICK_SECONDS", 600)
    monkeypatch.setattr("orchestrator.engine.execution.batching.SLICE_SECONDS", 600)
    monkeypatch.setattr("orchestrator.engine.execution.tracing.libraries", list)
    for bucket in (10, 50, 250, 1000, 5000):  # the fast path leaves the first step of a duration to commit.lua
        current_engine().connection.client.hset("orchestrator:metrics", f"step COMPLETED {bucket} pay", 1)
    paid = workflows.task("pay", pay)
    record = workflows.run(workflow(fork(*(simple("pay", f"b{n}", n=n) for n in range(102)), maxParallelism=1)))
    assert (record["status"], statuses(record)["b6"], len(paid.calls)) == ("COMPLETED", "SKIPPED", 101)


def test_only_a_step_that_does_work_and_is_still_to_come_can_be_skipped(fleet):
    run = fleet.start(workflow(work("first"), fork(work("a", hold="go")), work("last"), fork(work("b"), ref="later")))
    fleet.await_starts("a")
    skip(run, "last")
    for name, cause in {"first": "scheduled", "a": "scheduled", "last": "skipped already", "later": "decides"}.items():
        with pytest.raises(orchestrator.Refused, match=cause):
            skip(run, name)
    with pytest.raises(orchestrator.NotFound, match="did you mean 'last'"):
        skip(run, "lest")
    fleet.release("go")
    fleet.finish(run)
    with pytest.raises(orchestrator.Refused, match="is COMPLETED"):
        skip(run, "b")
