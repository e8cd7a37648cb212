"""Schemas under enforceSchema."""

from datetime import date
from decimal import Decimal

import pytest

import orchestrator
from tests.support.conductor import defined, fan_out, simple, statuses, sub, task, workflow

PROPERTIES = {"amount": {"type": "number"}, "day": {"type": "string"}, "pin": {"pattern": r"^\d+$"}}
DATA = {"type": "object", "required": ["amount"], "properties": PROPERTIES, "additionalProperties": False}
SCHEMA = {"name": "payment", "type": "JSON", "data": DATA}
PAY = simple("pay", amount="${workflow.input.amount}", day="${workflow.input.day}")


@pytest.fixture
def pay(workflows):
    return workflows.task("pay", {"paid": True})


@pytest.mark.parametrize(
    ("given", "fits"),
    [
        ({"amount": 1}, True),
        ({"amount": Decimal("0.10"), "day": date(2027, 1, 31)}, True),
        ({"amount": "1"}, False),
        ({"amount": 1, "day": None}, False),
        ({}, False),
    ],
)
def test_a_tasks_input_is_checked_before_it_runs(workflows, pay, given, fits):
    record = workflows.run(workflow(defined(PAY, retryCount=2, enforceSchema=True, inputSchema=SCHEMA)), given)
    assert [one["status"] for one in record["tasks"]] == ["COMPLETED" if fits else "FAILED_WITH_TERMINAL_ERROR"]
    assert len(pay.calls) == fits


def test_a_task_definition_enforces_nothing_unless_it_says_so(workflows, pay):
    assert workflows.run(workflow(defined(PAY, inputSchema=SCHEMA)))["status"] == "COMPLETED"


def test_a_registered_schema_holds_for_each_branch(workflows, pay):
    workflows.register({"name": "pay", "enforceSchema": True, "inputSchema": SCHEMA})
    record = workflows.run(workflow(fan_out("pay", [{"amount": 1}, {"amount": "x"}], failFast=False)))
    assert pay.calls == [{"amount": 1, "__index": 0}] and "input.amount" in record["reasonForIncompletion"]


@pytest.mark.parametrize(("secret", "status"), [("123456", "COMPLETED"), ("letters", "FAILED")])
def test_a_secret_is_checked_by_its_value_and_not_shown(workflows, pay, monkeypatch, secret, status):
    monkeypatch.setenv("CONDUCTOR_SECRET_pin", secret)
    step = defined(simple("pay", amount=1, pin="${workflow.secrets.pin}"), enforceSchema=True, inputSchema=SCHEMA)
    record = workflows.run(workflow(step))
    assert record["status"] == status and secret not in record.get("reasonForIncompletion", "")


@pytest.mark.parametrize("step", [PAY, task("DYNAMIC", "pay", {"to": "pay"}, name="any", dynamicTaskNameParam="to")])
def test_a_task_whose_output_does_not_fit_fails_and_is_not_repeated(workflows, pay, step):
    workflows.register({"name": "pay", "enforceSchema": True, "outputSchema": SCHEMA})
    record = workflows.run(workflow(step))
    assert (statuses(record), len(pay.calls)) == ({"pay": "FAILED_WITH_TERMINAL_ERROR"}, 1)


def test_a_run_whose_input_does_not_fit_is_refused(workflows, pay):
    with pytest.raises(orchestrator.OrchestratorError, match="'amount' is a required property"):
        workflows.run(workflow(PAY, inputSchema=SCHEMA))
    assert workflows.run(workflow(PAY, inputSchema=SCHEMA, inputTemplate={"amount": 1}))["status"] == "COMPLETED"
    assert workflows.run(workflow(PAY, inputSchema=SCHEMA, enforceSchema=False))["status"] == "COMPLETED"


@pytest.mark.parametrize(("amount", "status"), [(1, "COMPLETED"), ("x", "FAILED")])
def test_a_childs_input_is_checked(workflows, pay, amount, status):
    child = workflow(PAY, name="child", inputSchema=SCHEMA)
    assert workflows.run(workflow(sub("call", child, amount=amount)))["status"] == status


@pytest.mark.parametrize("last", [PAY, task("TERMINATE", "stop", {"terminationStatus": "COMPLETED"})])
def test_a_run_whose_output_does_not_fit_fails(workflows, pay, last):
    record = workflows.run(workflow(last, outputSchema=SCHEMA))
    assert record["status"] == "FAILED" and "output does not fit" in record["reasonForIncompletion"]


@pytest.mark.parametrize(
    ("schema", "cause"),
    [({"name": "payment"}, "no registry"), (SCHEMA | {"type": "AVRO"}, "AVRO"), ({"data": {"type": 1}}, "not a valid")],
)
def test_a_schema_that_cannot_be_enforced_is_refused(workflows, schema, cause):
    for definition in (workflow(PAY, inputSchema=schema), {"name": "t", "enforceSchema": True, "outputSchema": schema}):
        with pytest.raises(orchestrator.InvalidDefinition, match=cause):
            workflows.register(definition)


def test_a_schema_holds_though_its_version_has_slipped_in_among_its_properties(workflows):
    properties = {"$schema": "http://json-schema.org/draft-07/schema", "n": {"type": "integer"}}
    workflows.register(workflow(PAY, inputSchema={"data": {"properties": properties}}))
    with pytest.raises(orchestrator.Refused, match=r"input\.n does not fit"):
        orchestrator.start_workflow.delay("test", {"n": "one"})
