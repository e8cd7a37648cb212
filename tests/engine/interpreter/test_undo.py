"""Undos run once each, newest first, before a run that did not complete ends."""

import pytest
from celery import chain, group, signature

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
