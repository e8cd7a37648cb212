"""A run's record hides its credentials, and its tasks still get them."""

import json
from decimal import Decimal

import orchestrator
from tests.support.conductor import defined, fan_out, latest, simple, sub, task, workflow

DECLINED = "Declined at authorization: insufficient funds"


def test_a_credential_is_masked_wherever_it_recurs_and_other_text_is_not(workflows):
    workflows.task(
        "login", {"headers": {"Set-Cookie": ["sid=c00kie; Path=/"]}, "sid": "c00kie", "fee": Decimal("0.10")}
    )
    pay = workflows.task("pay", RuntimeError(f"{DECLINED} for SECRET, c00kie and wr1tten"))
    steps = (
        simple("login"),
        task("SET_VARIABLE", "keep", {"kept": "${login.output.sid}"}),
        defined(simple("pay", sid="${login.output.sid}", auth="${workflow.input.headers.Authorization}")),
        simple("never", headers={"X-Api-Key": "wr1tten"}),
    )
    record = workflows.run(workflow(*steps), {"headers": {"Authorization": 'OAuth oauth_token="SECRET"'}})
    assert pay.calls == [{"sid": "c00kie", "auth": 'OAuth oauth_token="SECRET"'}]
    assert latest(record)["login"]["outputData"] == {
        "headers": {"Set-Cookie": "***"},
        "sid": "***",
        "fee": Decimal("0.10"),
    }
    assert latest(record)["pay"]["inputData"] == {"sid": "***", "auth": "***"}
    assert record["variables"] == {"kept": "***"}
    reason = f"pay: RuntimeError: {DECLINED} for ***, *** and ***"
    assert record["reasonForIncompletion"] == orchestrator.list_runs()[0]["reasonForIncompletion"] == reason
    assert [word for word in ("SECRET", "c00kie", "wr1tten") if word in str(record)] == []


def test_the_result_of_a_run_is_not_masked(workflows):
    record = workflows.run(workflow(task("NOOP", "a"), outputParameters={"_masked": "0000", "pin": "0000"}))
    assert record["output"] == {"_masked": "***", "pin": "***"}
    assert orchestrator.start_workflow.AsyncResult(record["workflowId"]).result == {"_masked": "0000", "pin": "0000"}


def test_a_credential_from_any_branch_of_a_wide_fork_is_masked_in_the_runs_input(workflows):
    workflows.task("login", lambda key, **_: {"Cookie": key})
    record = workflows.run(workflow(fan_out("login")), {"items": [{"key": f"t0ken-{n}"} for n in range(60)]})
    assert record["input"] == {"items": [{"key": "***"}] * 60}


def test_masked_fields_hold_in_generated_branches_and_in_child_runs(workflows):
    pay = workflows.task("pay", lambda **given: given)
    workflows.register(workflow(simple("pay", pin="${workflow.input.pin}", to="ada"), name="child"))
    definition = workflow(fan_out("pay"), fan_out(workflow="child", ref="children"), maskedFields=["pin"])
    record = workflows.run(definition, {"items": [{"pin": 12}]})
    child = orchestrator.get_run(next(one["subWorkflowId"] for one in record["tasks"] if "subWorkflowId" in one))
    assert [call["pin"] for call in pay.calls] == [12, 12]
    assert child["output"] == {"pin": "***", "to": "ada"}
    assert '"pin": 12' not in json.dumps([record, child])


def test_a_childs_masked_fields_hold_in_its_parent(workflows):
    workflows.task("issue", {"card": "4242-4242"})
    workflows.register(workflow(simple("issue"), name="child", maskedFields=["card"]))
    record = workflows.run(workflow(sub("child", "child"), outputParameters={"note": "use ${child.output.card}"}))
    assert record["output"] == {"note": "use ***"}
    assert "4242-4242" not in str(record)


def test_a_failure_workflow_gets_real_values_and_hides_them_in_turn(workflows):
    workflows.task("charge", {"card": "4242-4242"})
    workflows.task("ship", RuntimeError("lost"))
    refund = workflows.task("refund", {})
    charge = "${workflow.input.failedWorkflow.tasks[0]"
    undo = simple("refund", number=f"{charge}.outputData.card}}", key=f"{charge}.inputData.Authorization}}")
    workflows.register(workflow(undo, name="undo"))
    steps = simple("charge", Authorization="Bearer t0ken"), defined(simple("ship"))
    record = workflows.run(workflow(*steps, failureWorkflow="undo", maskedFields=["card"]))
    assert refund.calls == [{"number": "4242-4242", "key": "Bearer t0ken"}]
    handler = orchestrator.get_run(record["output"]["conductor.failure_workflow"])
    assert handler["tasks"][0]["inputData"] == {"number": "***", "key": "***"}
    assert "4242-4242" not in str(handler) and "t0ken" not in str(handler)
