"""A repair is refused if it would pay twice, pay the wrong thing, or put something false in the record."""

from decimal import Decimal

import pytest
from celery import signature

import orchestrator
from orchestrator import NotFound, Refused, start_workflow
from orchestrator.canvas import each, wait_for
from orchestrator.engine.client import control
from orchestrator.values import edited, from_python, to_python
from tests.support.canvas import Declined, decline, same, tag, total
from tests.support.conductor import simple, sub, work, workflow
from tests.support.waiting import until


def test_a_task_that_was_cancelled_is_not_repaired_while_it_runs_or_once_it_has_finished(fleet):
    run = fleet.start(workflow(work("pay", hold="go")))
    fleet.await_starts("pay")
    orchestrator.cancel(run.id)
    with pytest.raises(Refused, match="still running"):
        orchestrator.retry(run.id, skip=["pay"])
    fleet.release("go")
    until(lambda: next(orchestrator.failures(run.id)).error.endswith("but its task finished after all"))
    with pytest.raises(Refused, match="finished after all"):
        orchestrator.retry(run.id, inputs={"pay": {"key": "other"}})
    assert (orchestrator.retry(run.id).get(timeout=60), fleet.starts()) == ({"key": "pay"}, {"pay": 1})


def test_a_child_run_with_completed_steps_gets_another_input_only_by_force(workflows):
    charge, _ = workflows.task("charge"), workflows.task("ship", Declined(), {})
    record = workflows.run(workflow(sub("order", workflow(simple("charge"), simple("ship"), name="child"), to="a")))
    with pytest.raises(Refused, match="has completed steps"):
        workflows.retry(record, inputs={"order": {"to": "b"}})
    assert len(charge.calls) == 1
    assert workflows.retry(record, inputs={"order": {"to": "b"}}, force=True)["status"] == "COMPLETED"


@pytest.mark.parametrize("typed_in", [40.1, "40.10", Decimal("40.10")])
def test_an_output_takes_its_types_from_a_branch_that_completed(workflows, typed_in):
    def amount(item):
        if not item:
            raise Declined()
        return Decimal("1.10")

    workflows.task(tag, amount)
    record = workflows.run(each(same.s() | tag.s()) | total.s(), [0, 1, 2])
    assert workflows.retry(record, outputs={"tag.0": typed_in})["output"] == Decimal("42.30")


def test_a_new_item_of_a_list_takes_the_types_of_the_others():
    real = from_python([{"paid": Decimal("1.10")}], "it")
    assert to_python(edited(real, real, [{"paid": 1.1}, {"paid": 2.5}]))[1] == {"paid": Decimal("2.5")}
    assert type(to_python(edited(real, real, [{"paid": 1.1}, {"paid": 2.5}]))[1]["paid"]) is Decimal


def test_objects_that_are_swapped_do_not_get_each_others_masked_values(workflows):
    workflows.task("pay", Declined())
    accounts = {"source": {"id": 1, "pan": "4000000000000001"}, "target": {"id": 2, "pan": "4000000000000002"}}
    record = workflows.run(workflow(simple("pay", **accounts), maskedFields=["pan"]))
    with pytest.raises(Refused, match="give that part in full"):
        workflows.retry(record, inputs={"pay": {"source": {"id": 2, "pan": "***"}, "target": {"id": 1, "pan": "***"}}})


def test_a_secret_that_is_moved_is_refused_and_one_that_stays_is_filled_in(workflows, monkeypatch):
    monkeypatch.setenv("CONDUCTOR_SECRET_KEY", "a-long-secret")
    pay, reference = workflows.task("pay", Declined(), {}), "${workflow.secrets.KEY}"
    record = workflows.run(workflow(simple("pay", k=reference, n=1)))
    for moved in ({"key": reference}, {"k": f"Bearer {reference}"}):
        with pytest.raises(Refused, match="leave it as it was"):
            workflows.retry(record, inputs={"pay": moved})
    workflows.retry(record, inputs={"pay": {"k": reference, "n": 2}})
    assert pay.calls[1] == {"k": "a-long-secret", "n": 2}


def test_hidden_arguments_stay_hidden_when_they_are_corrected(workflows):
    pay = workflows.task(tag, Declined(), "paid")
    record = workflows.run(tag.s("4111111111111111").set(argsrepr="(card,)"))
    with pytest.raises(Refused, match="is hidden"):
        workflows.retry(record, inputs={"tag": {"args": ["5111111111111111"]}})
    record = workflows.retry(record, inputs={"tag": {"_masked": {"args": ["5111111111111111"]}}})
    assert pay.calls[1] == ["5111111111111111"] and "5111111111111111" not in repr(record)


def test_the_timeout_of_a_canvass_wait_is_not_corrected(workflows):
    record = workflows.run(wait_for("approval", timeout=1))
    with pytest.raises(Refused, match="settle it"):
        workflows.retry(record, inputs={"approval": {"seconds": 2}})
    assert workflows.retry(record, outputs={"approval": "yes"})["output"] == "yes"


def test_another_item_is_not_suggested_for_one_that_did_not_fail(workflows):
    record = workflows.run(each(decline.s()), [0])
    with pytest.raises(NotFound, match=r"'decline\.1'; it stopped at 'decline\.0'"):
        workflows.retry(record, skip=["decline.1"])


def test_a_dry_run_refuses_what_the_retry_would_and_changes_nothing(fleet):
    run = fleet.start(workflow(simple("boom")))
    fleet.finish(run)
    control.retry(fleet.app.orchestrator, run.id, skip=["boom"], is_dry_run=True)
    refused = fleet.cli("retry", run.id, "--skip", "bom", "--dry-run")
    assert (refused.returncode, "did you mean 'boom'" in refused.stderr) == (2, True)
    assert [task["status"] for task in fleet.record(run)["tasks"]] == ["FAILED"]


def test_a_pause_does_not_let_a_signal_beat_its_timeout(workflows):
    run = start_workflow.delay(signature("same") | wait_for("first") | wait_for("approval", timeout=60, default="no"))
    orchestrator.signal(run.id, "first")
    while [task["status"] for task in orchestrator.get_run(run.id)["tasks"]][2:] != ["IN_PROGRESS"]:
        workflows._pump.turn()
    orchestrator.pause(run.id)
    start_workflow.app.orchestrator.connection.skew += 61_000
    with pytest.raises(Refused, match="has run out"):
        orchestrator.signal(run.id, "approval", "yes")
    orchestrator.resume(run.id)
    assert run.get() == "no"
