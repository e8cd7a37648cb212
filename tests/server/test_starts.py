from datetime import date
from decimal import Decimal

import pytest
from celery import signature

import orchestrator
from tests.support.conductor import simple, workflow
from tests.support.fleet import ROOT

GREET = workflow(simple("echo", "say", who="${workflow.input.who}"), name="greet")


def test_the_sdk_starts_a_registered_workflow_and_reads_its_run(server):
    server.register(GREET)
    run = server.finish(server.start("greet", {"who": "Ada"}, correlation_id="order-1"))
    assert (run.status, run.output, run.correlation_id) == ("COMPLETED", {"who": "Ada"}, "order-1")
    assert [(task.reference_task_name, task.input_data) for task in run.tasks] == [("say", {"who": "Ada"})]


def test_an_unknown_name_is_a_404_with_the_cause(server):
    answer = server.call("POST", "/workflow/no%2Fwhere")
    assert (answer.status_code, answer.json()["message"]) == (404, "no workflow named 'no/where' is registered")


def test_numbers_keep_every_digit_both_ways(server):
    server.register(
        workflow(
            simple("annotated", amount="${workflow.input.amount}"),
            simple("echo", all="${workflow.input}"),
            name="exact",
        )
    )
    numbers = '{"amount":19.99,"long":0.1234567890123456789012,"large":123456789012345678901234567890}'
    answer = server.call("POST", "/workflow/execute/exact/0?waitForSeconds=60", data=f'{{"input":{numbers}}}')
    assert f'"output":{{"all":{numbers}}}' in answer.text
    assert "Decimal('19.99')" in answer.text


def test_a_tasks_own_types_are_read_in_their_json_forms(server):
    orchestrator.register(signature("echo", kwargs={"due": date(2027, 1, 31), "sum": Decimal("10.50")}), name="typed")
    run = server.finish(server.start("typed")).workflow_id
    assert (
        '"output":{"due":"2027-01-31","sum":10.50}'
        in server.call("GET", f"/workflow/{run}/status?includeOutput=true").text
    )


def test_data_is_never_read_as_a_type_or_a_canvas(server):
    posing = {"__type__": "decimal", "__value__": "1"}
    server.register(workflow(simple("seen", it="${workflow.input}"), name="posing"))
    assert server.finish(server.start("posing", posing)).output == {"seen": repr({"it": posing})}
    canvas = {"task": "work", "args": ["smuggled"], "kwargs": {}, "options": {}}
    assert server.call("POST", "/workflow", {"workflowDef": canvas}).status_code == 400
    assert server.call("POST", "/metadata/workflow", canvas | {"name": "x", "tasks": []}).status_code == 400


def test_a_chunked_body_with_any_content_type_starts_a_run_by_name(server):
    server.register(GREET)
    chunks = iter([b'{"who": ', '"é"}'.encode()])
    path = "/workflow/greet?version=None&correlationId=a%2Fb&priority=3"
    answer = server.call("POST", path, data=chunks, headers={"Content-Type": "text/plain"})
    assert answer.headers["Content-Type"].startswith("text/plain")
    run = server.finish(answer.text)
    assert (run.output, run.correlation_id) == ({"who": "é"}, "a/b")


def test_a_definition_in_the_request_runs_without_being_registered(server):
    run = server.call("POST", "/workflow", {"workflowDef": GREET | {"name": "once"}, "input": {"who": "Bo"}}).text
    record = server.finish(run)
    assert (record.output, record.tasks[0].workflow_task.name) == ({"who": "Bo"}, "echo")
    assert server.call("GET", "/metadata/workflow/once").status_code == 404


def test_a_canvas_takes_any_input_or_none_and_its_values_are_wrapped_for_the_sdk(server):
    orchestrator.register(signature("add", (1,)), name="plus-one")
    orchestrator.register(signature("add", (1, 2)), name="three")
    run = server.finish(server.call("POST", "/workflow/plus-one", 41).text)
    assert (run.input, run.output, run.tasks[0].output_data) == ({"input": 41}, {"result": 42}, {"result": 42})
    assert server.finish(server.start("three")).output == {"result": 3}
    assert server.metadata.get_workflow_def("three").tasks == []


def test_a_version_with_dots_goes_by_its_first_number(server):
    for version in ("1.0.0", "1.2.0", "2.0.0"):
        document = {"dsl": "1.0.0", "namespace": "tests", "name": "dotted", "version": version}
        orchestrator.register({"document": document, "do": [{"say": {"set": {"version": version}}}]})
    run = server.finish(server.start("dotted", version=1))
    assert (run.workflow_version, run.output) == (1, {"version": "1.2.0"})
    assert server.metadata.get_workflow_def("dotted").metadata["version"] == "2.0.0"


@pytest.mark.parametrize("example", ["parallelfork/batches.yaml", "twinit/harbours.json", "zigflow/race.yaml"])
def test_the_sdk_reads_the_definitions_and_runs_of_other_formats(server, example):
    name = orchestrator.register(ROOT / "examples" / example)[0]
    run = server.start(name)
    server.call("DELETE", f"/workflow/{run}")
    assert server.finish(run).workflow_name == server.metadata.get_workflow_def(name).name == name
    assert [found.workflow_id for found in server.workflows.search(query=f"workflowId='{run}'").results] == [run]


def test_credentials_are_masked_in_all_but_the_output_that_a_starter_waits_for(server):
    server.register(workflow(simple("echo", "say", pin="${workflow.input.pin}"), name="hides", maskedFields=["pin"]))
    answer = server.call(
        "POST", "/workflow/execute/hides/1?waitForSeconds=60", {"input": {"pin": "marker-1234"}}
    ).json()
    assert answer.pop("output") == {"pin": "marker-1234"}
    run = answer["workflowId"]
    paths = [f"/workflow/{run}", f"/workflow/{run}?includeTasks=false", f"/workflow/{run}/status?includeOutput=true"]
    paths += [f"/{kind}/search?query=workflowId={run}" for kind in ("workflow", "tasks")]
    for text in [str(answer), *(server.call("GET", path).text for path in paths)]:
        assert "***" in text
        assert "marker" not in text
    assert server.call("GET", "/workflow/search?query=workflowType=hides&freeText=marker").json()["totalHits"] == 0


def test_a_client_that_offers_http_2_as_javas_does_keeps_its_body(server):
    server.register(GREET)
    offer = {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c", "HTTP2-Settings": "AAEAAEAA"}
    assert server.finish(server.call("POST", "/workflow/greet", {"who": "Al"}, headers=offer).text).output == {
        "who": "Al"
    }
    assert "WebSocket" not in server.process.log.read_text()
