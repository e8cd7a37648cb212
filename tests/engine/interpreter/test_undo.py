"""Undos run once each, newest first, before a run that did not complete ends."""

from collections import Counter

import pytest
from celery import chain, group, signature, xstarmap

import orchestrator
from orchestrator import start_workflow
from orchestrator.canvas import each, race, undoable, wait_for, within
from orchestrator.engine.interpreter import failures
from orchestrator.store.format import fields
from tests.support.canvas import Declined, add, decline, failure_of, note, pay_unless, result_of, same
from tests.support.conductor import statuses, sub, workflow
from tests.support.tasks import become
from tests.support.waiting import until


def kept(value, **options):
    return undoable(same.si(value).set(**options), note.s())


def work(key, **inputs):
    return signature("work", kwargs={"key": key, **inputs}, immutable=True)


def booked(key, **inputs):
    return undoable(work(key, **inputs), work(f"undo {key}"))


def keys(fleet):
    return [call["key"] for call in fleet.calls()]


def test_undos_get_their_results_newest_first(workflows, noted):
    failure = failure_of(
        chain(kept("stock"), undoable(same.si(1) | add.s(1), add.s(1) | note.s()), decline.s(), kept("mail"))
    )
    assert (noted, type(failure.__cause__)) == ([(3,), ("stock",)], Declined)


def test_newest_is_by_when_a_step_ended(workflows, noted):
    failure_of(group(kept("slow", countdown=60), same.si().set(countdown=10) | kept("quick")) | decline.s())
    assert noted == [("slow",), ("quick",)]


def test_a_run_that_completes_undoes_nothing(workflows, noted):
    assert (result_of(kept(1) | add.s(1)), noted) == (2, [])


def test_only_the_members_that_succeeded_are_undone(workflows, noted):
    refund = workflows.task(add)
    failure_of(each(undoable(pay_unless.s(declined=[7]), add.s(0))), list(range(120)))
    assert sorted(item for item, _ in refund.calls) == [item for item in range(120) if item != 7]


def test_a_timeout_and_a_cancellation_undo_too(workflows, noted):
    assert failure_of(kept("timed") | within(60, wait_for("never"))).status == "TIMED_OUT"
    run = start_workflow.delay(kept("cancelled") | wait_for("never"))
    with pytest.raises(Exception, match="waiting for a signal"):
        run.get()
    orchestrator.cancel(run.id, "by the customer")
    failure = run.get(propagate=False)
    assert (failure.status, "by the customer" in failure.reason, noted) == (
        "TERMINATED",
        True,
        [("timed",), ("cancelled",)],
    )


def test_a_replacement_may_be_undoable_or_be_what_is_undone(workflows, noted):
    failure_of(become.s(kept("inside")) | undoable(become.s(group(same.s(1), same.s(2))), note.s()) | decline.s())
    assert noted == [([1, 2],), ("inside",)]


def test_a_task_that_was_replaced_has_not_succeeded_by_that(workflows, noted):
    failure_of(undoable(become.s(decline.s() | same.s()), note.s()))
    assert noted == []


def test_a_step_is_undone_although_the_run_stopped_during_its_callback(workflows, noted):
    failure_of(within(60, kept("paid", link=wait_for("never"))))
    assert noted == [("paid",)]


def test_a_failed_undo_stops_no_other_and_is_in_the_reason(workflows, noted):
    failure = failure_of(kept("stock") | undoable(same.s(), decline.s()) | add.s(1))
    assert noted == [("stock",)] and type(failure.__cause__) is TypeError
    assert failure.reason.startswith("add: TypeError") and "; an undo failed too: decline: Declined" in failure.reason


def test_a_retry_must_be_forced_once_an_undo_has_run_and_undoes_nothing_twice(workflows, noted):
    workflows.task(add, Declined(), 1)
    record = workflows.run(kept("first") | add.s(1) | kept("second") | decline.s())
    with pytest.raises(orchestrator.Refused, match="has undone steps"):
        workflows.retry(record)
    assert (workflows.retry(record, force=True)["status"], noted) == ("FAILED", [("first",), ("second",)])


def test_a_do_that_failed_can_be_retried_and_is_then_undone(workflows, noted):
    workflows.task(add, Declined(), 5)
    record = workflows.run(undoable(add.s(1, 1), note.s()) | decline.s())
    assert noted == [] and "undo" not in statuses(record)
    workflows.retry(record)
    assert noted == [(5,)]


def test_a_run_that_has_used_up_its_steps_is_still_undone(workflows, noted, setting):
    setting("max_steps", 10)
    assert "ORCHESTRATOR_MAX_STEPS" in failure_of(kept("paid") | chain([same.s()] * 20)).reason
    assert noted == [("paid",)]


def test_a_sub_workflow_is_stopped_before_it_does_what_could_not_be_undone(workflows, noted):
    workflows.register(undoable(note.s(), note.s()), name="child")
    assert "cannot be used in a sub-workflow" in workflows.run(workflow(sub("call", "child")))["reasonForIncompletion"]
    assert noted == []


@pytest.mark.parametrize(
    "around", [lambda one: one, lambda one: group(one, same.s()), lambda one: race(one, wait_for("a"))]
)
def test_a_do_that_is_still_running_is_waited_for_however_often_the_run_is_cancelled(fleet, around):
    run = start_workflow.delay(booked("stock") | around(booked("card", hold="card")))
    fleet.await_starts("card")
    for _ in range(3):
        orchestrator.cancel(run.id)
    assert (run.ready(), keys(fleet)) == (False, ["stock", "card"])
    fleet.release("card")
    assert (fleet.finish(run)["status"], keys(fleet)[2:]) == ("TERMINATED", ["undo card", "undo stock"])


def test_a_do_that_fails_late_is_not_undone(fleet):
    run = start_workflow.delay(booked("card", hold="card", fail=1))
    fleet.await_starts("card")
    orchestrator.cancel(run.id)
    fleet.release("card")
    assert (fleet.finish(run)["status"], keys(fleet)) == ("TERMINATED", ["card"])


def test_a_do_that_was_stopped_with_no_outcome_is_named_in_the_reason(workflows, noted):
    failure = failure_of(within(60, undoable(group(same.s(), wait_for("never")), note.s())))
    assert (failure.reason.partition("; ")[2], noted) == ("stopped partway, and so not undone: group", [])


def test_a_long_reason_is_not_taken_for_that_of_a_failed_undo(workflows):
    workflows.task(add, Declined("long " * 1000))
    stopped = undoable(group(same.s(), wait_for("never")), note.s())
    reason = failure_of(group(stopped, add.s(1, 1).set(countdown=60)).set(fail_fast=True)).reason
    assert reason.endswith("and so not undone: group_2") and "an undo failed" not in reason


def test_a_task_that_replaced_itself_late_is_not_undone_and_a_retry_does_not_repeat_it(fleet):
    do = signature("work_and_become", (work("card"),), {"key": "decide", "hold": "decide"})
    run = start_workflow.delay(undoable(do, work("undo")))
    fleet.await_starts("decide")
    orchestrator.cancel(run.id)
    fleet.release("decide")
    fleet.finish(run)
    assert (orchestrator.retry(run.id).get(timeout=60), keys(fleet)) == ({"key": "card"}, ["decide", "card"])


def test_a_late_result_that_a_forced_retry_uses_is_not_undone_again(fleet):
    run = start_workflow.delay(booked("card", hold="card") | decline.s())
    fleet.await_starts("card")
    orchestrator.cancel(run.id)
    fleet.release("card")
    fleet.finish(run)
    assert (fleet.finish(orchestrator.retry(run.id, force=True))["status"], keys(fleet)) == (
        "FAILED",
        ["card", "undo card"],
    )


def test_a_step_that_begins_as_the_run_is_being_cancelled_is_undone(fleet, monkeypatch):
    run = start_workflow.delay(group(wait_for("go") | booked("card"), wait_for("never")))
    fleet.await_status(run, "never", "IN_PROGRESS")
    close = failures.runs.close

    def close_after_the_step(lane, *others):
        if not lane.reader.get(fields.UNDOS_LISTED):
            orchestrator.signal(run.id, "go")
            until(lambda: statuses(fleet.record(run)).get("work") == "COMPLETED")
        return close(lane, *others)

    monkeypatch.setattr(failures.runs, "close", close_after_the_step)
    orchestrator.cancel(run.id)
    assert (fleet.finish(run)["status"], keys(fleet)) == ("TERMINATED", ["card", "undo card"])


def test_undoing_goes_on_after_a_crash_and_repeats_only_what_was_running(bare_fleet):
    fleet = bare_fleet.use()
    worker = fleet.start_worker()
    held = undoable(work("card"), work("undo card", hold="undo"))
    run = start_workflow.delay(booked("stock") | held | booked("mail") | work("ship", fail=1))
    fleet.await_starts("undo card")
    fleet.kill(worker)
    fleet.release("undo")
    fleet.start_worker()
    assert (fleet.finish(run)["status"], keys(fleet)[4:]) == ("FAILED", ["undo mail", *["undo card"] * 2, "undo stock"])
    assert len({call["id"] for call in fleet.calls() if call["key"] == "undo card"}) == 1
    fleet.assert_no_leaks()


def undone(fleet):
    return [call["result"] for call in fleet.calls("undone")]


A, B = {"key": "a"}, {"key": "b"}
LATE = {
    "a group": (lambda: group(work("a", hold="x"), work("b", hold="x")), [A, B]),
    "a group that is half done": (lambda: group(work("a"), work("first") | work("b", hold="x")), [A, B]),
    "a race": (lambda: race(work("b", hold="x"), wait_for("never"), work("a", hold="x", fail=1)), B),
    "groups in groups": (
        lambda: within(600, group(within(600, group(work("a"), same.si(1))), work("b", hold="x").set(link=same.s()))),
        [[A, 1], B],
    ),
    "each": (lambda: same.si([1, 2]) | each(work("b", hold="x")), [B, B]),
    "a map": (lambda: xstarmap(signature("work"), [("a",), ("b", 0, 0, "x")]), [A, B]),
    "a replacement": (lambda: become.si(group(become.si(work("b", hold="x")), work("a"))), [B, A]),
}


@pytest.mark.parametrize("in_branch", [False, True])
@pytest.mark.parametrize("name", LATE)
def test_a_do_of_many_tasks_that_finishes_late_is_undone_with_its_whole_result(fleet, name, in_branch):
    do, result = LATE[name]
    step = undoable(do(), signature("log_result"))
    run = start_workflow.delay(group(step, wait_for("other")) if in_branch else step)
    wanted = {"b": 2} if name == "each" else {"a": 1, "b": 1}
    until(lambda: fleet.starts() >= Counter(wanted) and statuses(fleet.record(run)).get("same") != "SCHEDULED")
    orchestrator.cancel(run.id)
    assert not run.ready()
    fleet.release("x")
    record = fleet.finish(run)
    assert (record["reasonForIncompletion"].endswith("cancelled"), undone(fleet)) == (True, [result])


@pytest.mark.parametrize(
    ("do", "named"),
    [
        (lambda: work("a", hold="x") | work("b"), "work"),
        (lambda: work("a") | work("b").set(countdown=600), "work"),
        (lambda: group(work("a", hold="x") | work("b"), same.si()), "group"),
        (lambda: group(work("a", hold="x", fail=1), same.si()), "group"),
    ],
)
def test_a_do_that_is_stopped_with_more_to_do_starts_nothing_and_is_named_in_the_reason(fleet, do, named):
    run = start_workflow.delay(undoable(do(), signature("log_result")))
    fleet.await_starts("a")
    orchestrator.cancel(run.id)
    fleet.release("x")
    reason = fleet.finish(run)["reasonForIncompletion"]
    until(lambda: fleet.calls("end"))
    assert (reason.partition("; ")[2], keys(fleet), undone(fleet)) == (
        f"stopped partway, and so not undone: {named}",
        ["a"],
        [],
    )


def test_a_do_that_never_began_is_not_named(workflows):
    assert "partway" not in failure_of(within(60, undoable(same.s().set(countdown=600) | same.s(), note.s()))).reason


def test_a_step_that_was_undone_during_its_callback_is_not_undone_again_after_a_forced_retry(workflows, noted):
    record = workflows.run(within(60, kept("paid", link=wait_for("slow", timeout=100, default=0))) | decline.s())
    orchestrator.retry(record["workflowId"], force=True)
    orchestrator.signal(record["workflowId"], "slow")
    assert "Declined" in start_workflow.AsyncResult(record["workflowId"]).get(propagate=False).reason
    assert noted == [("paid",)]


def failed(record):
    return [one.step for one in orchestrator.failures(record["workflowId"])]


@pytest.mark.parametrize("force", [False, True])
def test_a_retry_runs_the_undos_that_failed_and_nothing_else(workflows, noted, force):
    refund = workflows.task(add, Declined(), Declined(), 0)
    record = workflows.run(kept("stock") | undoable(same.si(5), add.s(0)) | decline.s())
    (failure,) = orchestrator.failures(record["workflowId"])
    assert (failure.step, failure.input["args"], "Declined" in failure.error) == ("add", [5, 0], True)
    assert "an undo failed too" in workflows.retry(record, force=force)["reasonForIncompletion"]
    again = workflows.retry(record, force=force)
    assert (again["status"], "undo" in again["reasonForIncompletion"]) == ("FAILED", False)
    assert (len(refund.calls), noted, failed(record)) == (3, [("stock",)], ["decline"])
    assert [one["referenceTaskName"] for one in again["tasks"]].count("decline") == 1
    assert orchestrator.progress(record["workflowId"])[:3] == (5, 4, 1)
    with pytest.raises(orchestrator.Refused, match="has undone steps"):
        workflows.retry(record)


def test_failed_undos_are_repaired_like_any_step_and_a_cancelled_run_stays_cancelled(workflows, noted):
    run = start_workflow.delay(same.si([1, 2]) | each(undoable(same.s(), pay_unless.s([1, 2]))) | wait_for("never"))
    with pytest.raises(Exception, match="waiting for a signal"):
        run.get()
    orchestrator.cancel(run.id, "by the customer")
    run.get(propagate=False)
    record = orchestrator.get_run(run.id)
    assert sorted(failed(record)) == ["pay_unless.0", "pay_unless.1"]
    again = workflows.retry(record, skip=["pay_unless.0"], inputs={"pay_unless.1": {"args": [2, []], "kwargs": {}}})
    assert (again["status"], again["reasonForIncompletion"]) == ("TERMINATED", "by the customer")
    assert [statuses(again)[f"pay_unless.{n}"] for n in (0, 1)] == ["SKIPPED", "COMPLETED"]
