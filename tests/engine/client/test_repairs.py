"""Listing a run's failures, and skipping, settling or correcting them."""

from datetime import date
from decimal import Decimal

import pytest
from celery import current_task

import orchestrator
from orchestrator.api import current_engine
from orchestrator.engine.client import repairs
from orchestrator.engine.records import failed_steps, stops
from tests.support import graphs, serverless, twinit
from tests.support.conductor import (
    defined,
    fan_out,
    fork,
    latest,
    loop,
    simple,
    statuses,
    sub,
    task,
    wait,
    work,
    workflow,
)
from tests.support.waiting import until


class Bank:
    """Declines every IBAN that begins with "bad", and keeps the id that each call came under."""

    def __init__(self, workflows):
        self.calls = []
        workflows.task("pay", self)
        self.ship = workflows.task("ship", {"shipped": True})

    def __call__(self, iban, **others):
        self.calls.append((iban, current_task.request.id))
        self.others = others
        if iban.startswith("bad"):
            raise ValueError(f"{iban} is no IBAN")
        return {"paid": iban}


@pytest.fixture
def bank(workflows):
    return Bank(workflows)


def failed(record):
    return [one.step for one in orchestrator.failures(record["workflowId"])]


def every_task(record):
    for one in record["tasks"]:
        yield one
        if "subWorkflowId" in one:
            yield from every_task(orchestrator.get_run(one["subWorkflowId"]))


PAY, SHIP = simple("pay", iban="bad"), simple("ship")
PERMISSIVE = {"permissive": True}
CHILD = workflow(PAY, name="child")
SHAPES = {
    "a sequence": workflow(PAY, SHIP),
    "nested forks": workflow(fork([fork(PAY, wait("w", "1h"), ref="inner")], failFast=False), SHIP),
    "a loop": workflow(loop("each", PAY, items=[1]), SHIP),
    "a child run": workflow(sub("call", CHILD), SHIP),
    "a fork in a child in a fork": workflow(fork(sub("call", workflow(fork(PAY), name="child"))), SHIP),
    "a permissive step": workflow(PAY | PERMISSIVE, SHIP),
    "a permissive branch": workflow(fork(PAY | PERMISSIVE), SHIP),
    "a permissive child": workflow(sub("call", CHILD) | PERMISSIVE, SHIP),
    "a branch left running": workflow(fork([wait("w", "1h"), PAY], SHIP, join_on=["ship"])),
    "serverless": serverless.specification(
        guarded={"try": serverless.tasks(pay=serverless.call("pay", iban="bad")), "catch": {"when": "${ false }"}},
        ship=serverless.call("ship"),
    ),
    "zigflow": serverless.zigflow(pay=serverless.activity("pay", {"iban": "bad"}), ship=serverless.activity("ship")),
    "twinit": twinit.workflow(twinit.script("pay", "pay", iban="bad"), twinit.script("ship", "ship")),
    "parallelfork": graphs.graph(graphs.node("pay", "pay", "ship", iban="bad"), graphs.node("ship", "ship")),
}


def with_good_iban(value):
    if isinstance(value, dict):
        return {key: with_good_iban(item) for key, item in value.items()}
    return list(map(with_good_iban, value)) if isinstance(value, list) else "good" if value == "bad" else value


@pytest.mark.parametrize("remedy", ["skipped", "settled", "corrected"])
@pytest.mark.parametrize("shape", SHAPES)
def test_a_failed_step_is_repaired_in_any_format_and_at_any_depth(workflows, bank, shape, remedy):
    record = workflows.run(SHAPES[shape])
    (failure,) = orchestrator.failures(record["workflowId"])
    assert failure.step in ("pay", "pay__1") and "bad is no IBAN" in failure.error
    asked = {
        "skipped": {"skip": [failure.step]},
        "settled": {"outputs": {failure.step: {"paid": "by hand"}}},
        "corrected": {"inputs": {failure.step: with_good_iban(failure.input)}},
    }
    tried = len(bank.calls)
    record = workflows.retry(record, **asked[remedy])
    assert (record["status"], len(bank.ship.calls), failed(record)) == ("COMPLETED", 1, [])
    *earlier, last = (one for one in every_task(record) if one["referenceTaskName"] == failure.step)
    assert [(one["status"], one["retried"]) for one in earlier] == [("FAILED", True)] * tried
    assert (last["repair"], last["status"]) == (remedy, "SKIPPED" if remedy == "skipped" else "COMPLETED")
    assert ("by hand" in str(last["outputData"])) == (remedy == "settled")
    assert bank.calls[tried:] == [("good", last["taskId"])] * (remedy == "corrected")
    assert (last["taskId"] != earlier[0]["taskId"]) == (remedy == "corrected")
    progress = orchestrator.progress(record["workflowId"])
    assert progress.completed == progress.total > 1


def test_a_corrected_input_keeps_its_id_through_retries_until_it_changes_again(workflows, bank):
    record = workflows.run(workflow(defined(simple("pay", iban="bad", id="${CPEWF_TASK_ID}"), retryCount=1)))
    for inputs in ({"pay": {"iban": "bad 2"}}, {}, {"pay": {"iban": "bad 2"}}, {"pay": {"iban": "good"}}):
        record = workflows.retry(record, inputs=inputs)
    assert [iban for iban, _ in bank.calls] == ["bad"] * 2 + ["bad 2"] * 6 + ["good"]
    assert len(set(bank.calls)) == len({id for _, id in bank.calls}) == 3


def test_what_a_correction_leaves_as_it_was_shown_keeps_its_value_and_type(workflows, bank, monkeypatch):
    monkeypatch.setenv("CONDUCTOR_SECRET_BANK", "s3cr3t-of-the-worker")
    given = {"password": "hunter2-hunter2", "amount": Decimal("10.10"), "fee": Decimal(1), "day": date(2027, 1, 31)}
    reads = {key: f"${{workflow.input.{key}}}" for key in given}
    record = workflows.run(
        workflow(simple("pay", iban="bad", pin="${workflow.secrets.BANK}", **reads), maskedFields=["password"]), given
    )
    (failure,) = orchestrator.failures(record["workflowId"])
    assert "hunter2" not in str(failure) and "s3cr3t" not in str(failure)
    with pytest.raises(orchestrator.Refused, match="give that part in full"):
        workflows.retry(record, inputs={"pay": failure.input | {"password": "new-***"}})
    as_json = {"iban": "good", "amount": 10.1, "fee": 1.5, "day": "2027-02-01"}
    record = workflows.retry(record, inputs={"pay": failure.input | as_json})
    expected = given | {"fee": Decimal("1.5"), "day": date(2027, 2, 1), "pin": "s3cr3t-of-the-worker"}
    assert repr(sorted(bank.others.items())) == repr(sorted(expected.items())) and "s3cr3t" not in str(record)


def test_a_masked_value_stays_with_its_item_when_a_correction_moves_or_drops_items(workflows, bank):
    ann, bob, eve = ({"name": name, "pin": f"secret-of-{name}"} for name in ("ann", "bob", "eve"))
    definition = workflow(simple("pay", iban="bad", cards="${workflow.input.cards}"), maskedFields=["pin"])
    record = workflows.run(definition, {"cards": [ann, bob, eve]})

    def paid_with(*cards):
        workflows.retry(record, inputs={"pay": {"iban": "bad", "cards": [one | {"pin": "***"} for one in cards]}})
        return bank.others["cards"]

    assert paid_with(bob, ann, eve) == [bob, ann, eve]
    with pytest.raises(orchestrator.Refused, match="give that part in full"):
        paid_with(ann | {"name": "anne"}, eve)
    assert paid_with(ann, eve) == [ann, eve]
    assert paid_with(ann | {"name": "anne"}, eve) == [ann | {"name": "anne"}, eve]
    new = {"name": "new", "pin": "in full"}
    workflows.retry(record, inputs={"pay": {"iban": "bad", "cards": [new, ann | {"name": "anne", "pin": "***"}]}})
    assert bank.others["cards"] == [new, ann | {"name": "anne"}]


def test_a_skipped_step_of_a_serverless_loop_passes_on_what_it_got(workflows, bank):
    body = serverless.tasks(pay=serverless.call("pay", iban="${ $item }"))
    definition = serverless.specification(each={"for": {"in": "${ .ibans }"}, "do": body})
    record = workflows.run(definition, {"ibans": ["good", "bad"]})
    assert workflows.retry(record, skip="pay")["output"] == {"paid": "good"}


def batch_of_children(workflows, ibans):
    workflows.register(workflow(simple("pay", iban="${workflow.input.iban}"), name="child"))
    definition = workflow(fan_out(workflow="child", failFast=False))
    return workflows.run(definition, {"items": [{"iban": iban} for iban in ibans]})


def test_a_child_run_is_repaired_inside_or_as_a_whole(workflows, bank):
    record = batch_of_children(workflows, ["bad"] * 4)
    assert failed(record) == [f"_fan_{index} > pay" for index in range(4)]
    assert failed({"workflowId": latest(record)["_fan_2"]["subWorkflowId"]}) == ["_fan_2 > pay"]
    with pytest.raises(orchestrator.Refused, match=r"several failed steps are named 'pay'.*'_fan_0 > pay'"):
        workflows.retry(record, skip=["pay"])
    with pytest.raises(orchestrator.Refused, match="is inside '_fan_0'"):
        workflows.retry(record, skip=["_fan_0", "_fan_0 > pay"])
    record = workflows.retry(
        record, skip=["_fan_0 > pay", "_fan_1"], outputs={"_fan_2": {"by": "hand"}}, inputs={"_fan_3": {"iban": "good"}}
    )
    assert [statuses(record)[f"_fan_{index}"] for index in range(4)] == ["COMPLETED", "SKIPPED", *["COMPLETED"] * 2]
    assert (record["output"]["_fan_2"]["by"], record["output"]["_fan_3"]["paid"]) == ("hand", "good")
    assert len({id for _, id in bank.calls}) == len(bank.calls) == 5
    assert orchestrator.progress(record["workflowId"])[:3] == (4, 4, 0)


def test_many_failures_are_read_and_repaired_a_page_at_a_time(workflows, bank, monkeypatch):
    for module in (stops, failed_steps, repairs):
        monkeypatch.setattr(module, "PAGE", 4)
    record = batch_of_children(workflows, ["bad", "good"] * 9)
    assert failed(record) == [f"_fan_{index} > pay" for index in range(0, 18, 2)]
    assert workflows.retry(record, inputs={name: {"iban": "good"} for name in failed(record)})["status"] == "COMPLETED"


def test_namesakes_in_one_run_are_told_apart_by_their_ids(workflows, bank):
    branch = serverless.do(pay=serverless.call("pay", iban="bad"))
    workflows.task("pay", workflows.HANG)
    definition = serverless.specification(both=serverless.fork(a=branch, b=branch)) | {"timeout": {"after": "PT1H"}}
    record = workflows.run(definition)
    assert failed(record) == sorted(one["taskId"] for one in record["tasks"] if one["referenceTaskName"] == "pay")
    assert workflows.retry(record, skip=failed(record))["status"] == "COMPLETED"


def test_a_step_is_repaired_by_its_listed_name_though_a_child_run_has_a_namesake(workflows, bank):
    record = workflows.run(workflow(fork(PAY, sub("call", CHILD), failFast=False)))
    assert failed(record) == ["pay", "call > pay"]
    assert failed(record := workflows.retry(record, skip=["pay"])) == ["pay"]
    assert workflows.retry(record, skip=["pay"])["status"] == "COMPLETED"


def test_namesakes_on_different_pages_are_told_apart_by_their_ids(workflows, bank, monkeypatch):
    monkeypatch.setattr(failed_steps, "PAGE", 2)
    branches = dict.fromkeys("abc", serverless.do(pay=serverless.call("pay", iban="bad")))
    workflows.task("pay", workflows.HANG)
    record = workflows.run(serverless.specification(all=serverless.fork(**branches)) | {"timeout": {"after": "PT1H"}})
    assert workflows.retry(record, skip=failed(record))["status"] == "COMPLETED"


def test_only_what_a_retry_would_run_is_a_failure(workflows, bank):
    mended = defined(simple("flaky"), retryCount=1)
    workflows.task("flaky", ValueError("busy"), {})
    race = fork(wait("won", "1h"), wait("lost"), ref="race", compete=True)
    tolerated = simple("pay", "tolerated", iban="bad") | {"optional": True}
    assert failed(workflows.run(workflow(mended, tolerated, race, fork([wait("w", "1h"), PAY], wait("other"))))) == [
        "pay"
    ]


def test_a_branch_that_fails_between_steps_is_not_forgotten(workflows, bank):
    shaped = serverless.call("ship") | {"output": {"as": '${ error("unreadable") }'}}
    record = workflows.run(serverless.specification(both=serverless.fork(ship=shaped)))
    (failure,) = orchestrator.failures(record["workflowId"])
    assert failure.step == "" and "unreadable" in failure.error


def test_a_run_that_timed_out_goes_on_past_the_steps_that_it_was_waiting_for(workflows, bank):
    waiting = fork(sub("call", workflow(wait("approve"), name="child")), wait("review"))
    record = workflows.run(workflow(waiting, SHIP, timeoutSeconds=3600, timeoutPolicy="TIME_OUT_WF"))
    assert (record["status"], failed(record)) == ("TIMED_OUT", ["approve", "review"])
    child_id = latest(record)["call"]["subWorkflowId"]
    record = workflows.retry(record, skip=["call"], outputs={"review": {"ok": True}})
    child = orchestrator.get_run(child_id)
    assert (record["status"], child["status"], statuses(child)) == ("COMPLETED", "TERMINATED", {"approve": "CANCELED"})
    assert orchestrator.progress(record["workflowId"]) == (3, 3, 0, 0, 0, 0)


def test_a_step_that_ends_its_run_as_failed_can_be_skipped(workflows, bank):
    stop = task("TERMINATE", "stop", {"terminationStatus": "FAILED", "terminationReason": "over budget"})
    record = workflows.run(workflow(stop, SHIP))
    assert [(one.step, one.error) for one in orchestrator.failures(record["workflowId"])] == [("stop", "over budget")]
    assert workflows.retry(record, skip=["stop"])["output"] == {"shipped": True}


@pytest.mark.parametrize(
    ("asked", "cause"),
    [
        ({"skip": ["pya"]}, "has no failed step 'pya'; it stopped at 'pay__1'"),
        ({"skip": ["pay"]}, "did you mean 'pay__1'"),
        ({"skip": ["pay__1", "ship"]}, "has no failed step 'ship'"),
        ({"skip": ["pay__1"], "outputs": {"pay__1": {}}}, "cannot be both skipped and settled"),
        ({"inputs": {"pay__1": ["good"]}}, "should be an object"),
        ({"outputs": {"pay__1": object()}}, "is not JSON"),
    ],
)
def test_a_repair_that_cannot_be_made_changes_nothing(workflows, bank, asked, cause):
    record = workflows.run(workflow(SHIP, loop("each", PAY, items=[1])))
    with pytest.raises(orchestrator.OrchestratorError, match=cause):
        workflows.retry(record, **asked)
    assert orchestrator.get_run(record["workflowId"]) == record


def test_a_repair_that_was_refused_is_not_made_by_a_later_retry(workflows, bank):
    workflows.register(workflow(SHIP, name="refund"))
    record = workflows.run(workflow(PAY, failureWorkflow="refund"))
    with pytest.raises(orchestrator.Refused, match="force it"):
        workflows.retry(record, skip=["pay"])
    assert not list(current_engine().connection.client.hscan_iter(f"orchestrator:run:{record['workflowId']}", "u:*"))
    assert workflows.retry(record, force=True)["status"] == "FAILED"
    assert workflows.retry(record, skip=["pay"], force=True)["status"] == "COMPLETED"


def test_a_repair_is_refused_if_the_run_has_been_retried_since_it_was_worked_out(workflows, bank, monkeypatch):
    record, resolve = workflows.run(workflow(PAY)), repairs.resolve

    def overtaken(*given):
        resolved = resolve(*given)
        workflows.retry(record)
        return resolved

    monkeypatch.setattr(repairs, "resolve", overtaken)
    with pytest.raises(orchestrator.Refused, match="by somebody else"):
        workflows.retry(record, outputs={"pay": {}})
    assert len(bank.calls) == 2


def test_a_repair_that_another_has_just_made_is_refused_as_that(workflows, bank, monkeypatch):
    record, resolve = workflows.run(workflow(fan_out("pay")), {"items": [{"iban": "bad"}]}), repairs.resolve

    def overtaken(*given):
        monkeypatch.undo()
        workflows.retry(record, skip=["_pay_0"])
        return resolve(*given)

    monkeypatch.setattr(repairs, "resolve", overtaken)
    with pytest.raises(orchestrator.Refused, match="by somebody else"):
        workflows.retry(record, inputs={"_pay_0": {"iban": "good"}})


def test_a_repair_that_a_retry_did_not_get_to_is_made_by_the_next(workflows, bank):
    record = workflows.run(workflow(fork(PAY), SHIP))
    orchestrator.cancel(orchestrator.retry(record["workflowId"], outputs={"pay": {"paid": "by hand"}}))
    assert (workflows.retry(record)["status"], len(bank.calls)) == ("COMPLETED", 1)


def test_a_first_step_that_was_cancelled_as_it_ran_can_be_settled(fleet):
    run = fleet.start(workflow(fan_out("work")), {"items": [{"key": "stuck", "hold": "go"}]})
    fleet.await_starts("stuck")
    orchestrator.cancel(run)
    assert [(one.step, one.input["key"]) for one in orchestrator.failures(run)] == [("_work_0", "stuck")]
    assert orchestrator.retry(run, outputs={"_work_0": {"by": "hand"}}, force=True).get(timeout=30) == {
        "_work_0": {"by": "hand"}
    }
    assert (orchestrator.progress(run), fleet.starts()) == ((1, 1, 0, 0, 0, 0), {"stuck": 1})


def test_the_failures_of_a_batch_can_be_read_while_it_runs(fleet):
    run = fleet.start(workflow(fork(work("a", fail=1), work("b", hold="go"), failFast=False)))
    assert until(lambda: failed({"workflowId": run.id})) == ["a"]
