"""What later steps and the log see of a step's secret."""

import logging
from decimal import Decimal

import pytest

import orchestrator
from orchestrator.engine.worker.logs import label_logs
from tests.support.conductor import defined, fan_out, simple, sub, task, workflow
from tests.support.typed import Money

LONG = "sk_live_0123456789"


@pytest.fixture
def handed_on(workflows, monkeypatch):
    """What the next step gets, when one with that secret returns that value."""

    def run(secret, value):
        monkeypatch.setenv("CONDUCTOR_SECRET_key", secret)
        workflows.task("charge", {"it": value})
        ship = workflows.task("ship")
        workflows.run(
            workflow(simple("charge", key="${workflow.secrets.key}"), simple("ship", it="${charge.output.it}"))
        )
        return ship.calls[0]["it"]

    return run


@pytest.mark.parametrize(
    ("secret", "value"),
    [
        ("1", [1, "1", "10.10", Decimal(1)]),
        ("test", ["a test order", "test-store", {"test run": 1}, b"a test", Money(Decimal(1), "a test")]),
        ("1000", [1000, 1000.0, Decimal("1000.00"), "EUR 1000", "1000.50"]),
        ("1234567", [1234567, 1234567.0]),
        ("00001000", 1000),
    ],
)
def test_a_short_secret_alters_no_amount_or_word(handed_on, secret, value):
    assert repr(handed_on(secret, value)) == repr(value)


@pytest.mark.parametrize(
    ("secret", "value", "masked"),
    [
        ("test", ["test", {"test": 1}], ["***", {"***": 1}]),
        ("eight-ch", "key=eight-ch;", "key=***;"),
        ("48151623", [48151623, Decimal(48151623), 481516230], ["***", "***", 481516230]),
    ],
)
def test_a_whole_or_a_long_one_is_masked(handed_on, secret, value, masked):
    assert handed_on(secret, value) == masked


@pytest.mark.parametrize("value", [f"key={LONG}".encode(), Money(Decimal(1), LONG)])
def test_a_value_that_masking_would_break_fails_the_step_once(workflows, monkeypatch, value):
    monkeypatch.setenv("CONDUCTOR_SECRET_key", LONG)
    charge = workflows.task("charge", {"it": value})
    record = workflows.run(workflow(defined(simple("charge", key="${workflow.secrets.key}"), retryCount=2)))
    assert "holds a secret" in record["reasonForIncompletion"]
    assert (LONG in str(record), len(charge.calls)) == (False, 1)


def test_an_error_hides_a_short_one_inside_text_too(workflows, monkeypatch):
    monkeypatch.setenv("CONDUCTOR_SECRET_key", "pin1")
    workflows.task("charge", ValueError("pin1 is wrong"))
    record = workflows.run(workflow(simple("charge", key="${workflow.secrets.key}")))
    assert record["reasonForIncompletion"] == "charge: ValueError: *** is wrong"


def test_celerys_log_of_an_exception_shows_no_secret_in_any_field(workflows, monkeypatch, caplog):
    def charge(**given):
        raise ValueError(f"bad {given}")

    label_logs()
    monkeypatch.setenv("CONDUCTOR_SECRET_key", "-----BEGIN-----\nMIIEvQ\n-----END-----")
    workflows.task("charge", charge)
    workflows.run(workflow(simple("charge", key="${workflow.secrets.key}", headers={"X-Api-Key": "abcDEF123456"})))
    (logged,) = (
        str(vars(one)) for one in caplog.records if one.name == "celery.app.trace" and one.levelname == "ERROR"
    )
    assert "bad {" in logged
    assert "MIIEvQ" not in logged
    assert "abcDEF123456" not in logged


def test_the_extras_of_a_log_record_show_no_credential(workflows, caplog):
    plain = {"order": Decimal(7), 1: (2, object())}

    def charge(headers):
        broken, telling = type("Row", (), {"__repr__": None}), type("Card", (), {"__str__": lambda _: LONG})
        extra = {"sent": ({"headers": headers},), "object": KeyError(headers), "plain": plain}
        extra |= {"row": broken(), "card": telling()}
        logging.getLogger("shop").warning("charging", extra=extra)

    label_logs()
    workflows.task("charge", charge)
    workflows.run(workflow(simple("charge", headers={"Authorization": f"Bearer {LONG}"})))
    (logged,) = (one for one in caplog.records if one.name == "shop")
    assert (logged.sent, logged.plain is plain) == ([{"headers": {"Authorization": "***"}}], True)
    assert (logged.row, logged.card, LONG in str(vars(logged))) == ("***", "***", False)


def test_a_line_that_cannot_be_formatted_fails_no_step(workflows, caplog):
    label_logs()
    workflows.task("charge", lambda headers: logging.getLogger("shop").warning("%d", headers))
    assert workflows.run(workflow(simple("charge", headers={"X-Api-Key": LONG})))["status"] == "COMPLETED"
    assert "cannot be formatted" in caplog.text


CHARGE = simple("charge", apiToken="${workflow.input.apiToken}")
CHILD = workflow(CHARGE, name="child")
PASSED_ON = {"apiToken": "${workflow.input.apiToken}"}
CALLERS = {
    "a child": workflow(sub("call", CHILD, **PASSED_ON)),
    "a grandchild": workflow(sub("call", workflow(sub("again", CHILD, **PASSED_ON), name="middle"), **PASSED_ON)),
    "children in a fork": workflow(fan_out(workflow="child", items=[PASSED_ON])),
    "a failure workflow": workflow(simple("declines"), failureWorkflow="child"),
}


@pytest.mark.parametrize("caller", CALLERS)
def test_masked_fields_hold_in_the_logs_and_errors_of_the_runs_that_follow(workflows, caplog, caller):
    def charge(apiToken):
        logging.getLogger("shop").warning("charging with %s", apiToken)
        raise ValueError(f"refused {apiToken}")

    label_logs()
    workflows.register(CHILD)
    workflows.task("declines", ValueError())
    charged = workflows.task("charge", charge)
    run = workflows.run(CALLERS[caller] | {"maskedFields": ["apiToken"]}, {"apiToken": LONG})["workflowId"]
    assert charged.calls[0]["apiToken"] == LONG
    assert "charging with ***" in caplog.text
    assert LONG not in caplog.text + str(orchestrator.start_workflow.AsyncResult(run).get(propagate=False))


def test_inherited_masked_fields_hold_in_the_record_of_a_run_that_calls_itself(workflows):
    again = task("SUB_WORKFLOW", "again", subWorkflowParam={"name": "started"})
    cases = {"evaluatorType": "value-param", "expression": "go", "decisionCases": {"yes": [again]}}
    workflows.register(workflow(task("SWITCH", "once", {"go": "${workflow.input.go}"}, **cases), name="started"))
    start = task("START_WORKFLOW", "start", {"startWorkflow": {"name": "started", "input": PASSED_ON | {"go": "yes"}}})
    starter = workflows.run(workflow(start, maskedFields=["apiToken"]), {"apiToken": LONG})
    record = orchestrator.get_run(starter["tasks"][0]["outputData"]["workflowId"])
    assert (record["status"], record["input"]["apiToken"]) == ("COMPLETED", "***")
