"""Pausing, counting and repairing workflows that are written in Python."""

import asyncio

import pytest
from celery import chord, current_task, group, signature
from celery.exceptions import TimeoutError as ResultTimeout

import orchestrator
from orchestrator.canvas import each, undoable, within
from tests.support.conductor import latest


def s(name, *args):
    return signature(name, args)


@pytest.fixture
def calls(workflows):
    """Each call of `pay`, which declines a negative amount, and of the tasks that only say what they got."""
    made = []

    def note(name):
        def run(*args):
            made.append((name, *args))
            return args[0] if args else None

        return run

    def pay(amount):
        made.append(("pay", amount, current_task.request.id))
        if amount < 0:
            raise ValueError(f"{amount} is declined")
        return amount

    workflows.task("pay", pay)
    for name in ("collect", "refund", "ship"):
        workflows.task(name, note(name))
    workflows.task("alert", lambda *_: made.append(("alert",)))
    workflows.task("split", lambda amounts: current_task.replace(group(s("pay", one) for one in amounts)))
    return made


AMOUNTS = [1, -2, -3, -4]
BATCHES = {
    "chord": lambda: chord([s("pay", one) for one in AMOUNTS], s("collect")),
    "each": lambda: s("ship", AMOUNTS) | each(s("pay")) | s("collect"),
    "replaced": lambda: s("split", AMOUNTS) | s("collect"),
    "with errbacks": lambda: chord([s("pay", one).on_error(s("alert")) for one in AMOUNTS], s("collect")),
    "with a time limit": lambda: within(60, group(s("pay", one) for one in AMOUNTS)) | s("collect"),
}


@pytest.mark.parametrize("batch", BATCHES)
def test_a_batch_is_skipped_settled_and_corrected(workflows, calls, batch):
    record = workflows.run(BATCHES[batch]())
    found = list(orchestrator.failures(record["workflowId"]))
    assert [one.input["args"] for one in found] == [[-2], [-3], [-4]]
    assert all(one.traceback.rstrip().endswith("is declined") and __file__ in one.traceback for one in found)
    assert orchestrator.progress(record["workflowId"]).failed == 3
    skipped, settled, corrected = (one.step for one in found)
    record = workflows.retry(record, skip=[skipped], outputs={settled: 3}, inputs={corrected: {"args": [4]}})
    assert record["output"] == [1, None, 3, 4]
    assert len({call[2] for call in calls if call[0] == "pay"}) == 5
    progress = orchestrator.progress(record["workflowId"])
    assert progress.completed == progress.total == sum(one["taskType"].islower() for one in latest(record).values())


def test_a_task_with_an_id_of_its_own_gets_another_with_another_input(workflows, calls):
    record = workflows.retry(workflows.run(s("pay", -1).set(task_id="payment-7")))
    with pytest.raises(orchestrator.Refused, match=r"does not fit the step 'pay'.*args"):
        workflows.retry(record, inputs={"pay": {"amount": 1}})
    record = workflows.retry(record, inputs={"pay": {"args": [1]}})
    assert [call[2] for call in calls] == ["payment-7", "payment-7", latest(record)["pay"]["taskId"]]


def test_a_step_that_was_settled_is_undone_and_one_that_was_skipped_is_not(workflows, calls):
    payments = group(undoable(s("pay", amount), s("refund")) for amount in (-1, -2))
    record = workflows.run(payments | signature("pay", (-9,), immutable=True))
    skipped, settled = (one.step for one in orchestrator.failures(record["workflowId"]))
    record = workflows.retry(record, skip=[skipped], outputs={settled: 2})
    assert [call for call in calls if call[0] == "refund"] == [("refund", 2)]
    (last,) = orchestrator.failures(record["workflowId"])
    with pytest.raises(orchestrator.Refused, match="has undone steps"):
        workflows.retry(record, skip=[last.step])
    assert workflows.retry(record, skip=[last.step], force=True)["status"] == "COMPLETED"


@pytest.mark.parametrize("status", ["TERMINATED", "TIMED_OUT"])
def test_a_paused_run_that_is_cancelled_or_times_out_is_undone(workflows, calls, status):
    workflows.task("hold", lambda amount: orchestrator.pause(current_task.request.root_id))
    checkout = undoable(s("pay", 5), s("refund")) | s("hold") | group(s("ship"), s("collect"))
    run = orchestrator.start_workflow.delay(within(3600, checkout) if status == "TIMED_OUT" else checkout)
    if status == "TERMINATED":
        with pytest.raises(ResultTimeout, match="held until the run is resumed"):
            run.get()
        orchestrator.cancel(run)
    assert run.get(propagate=False).status == status
    assert [call[:2] for call in calls] == [("pay", 5), ("refund", 5)]


def test_a_task_that_replaces_itself_during_a_pause_starts_nothing(workflows, calls):
    def split():
        orchestrator.pause(current_task.request.root_id)
        return current_task.replace(group(s("pay", 1), s("pay", 2)))

    workflows.task("split", split)
    with pytest.raises(AssertionError, match="held until the run is resumed"):
        workflows.run(s("split"))
    (run,) = (one["workflowId"] for one in orchestrator.list_runs(status="PAUSED"))
    assert not calls and orchestrator.resume(run)

    async def output():
        return await orchestrator.start_workflow.AsyncResult(run)

    assert asyncio.run(output()) == [1, 2]
