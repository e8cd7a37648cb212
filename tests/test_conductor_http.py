"""The options of HTTP, and HTTP_POLL."""

import pytest

from tests.support.conductor import fan_out, task, workflow

URI = "https://api.example/job"


@pytest.mark.parametrize(
    ("accepted", "code", "status"),
    [
        (["2xx", "404"], 404, "COMPLETED"),
        (["2xx", 404], 201, "COMPLETED"),
        ("4XX, 503", 409, "COMPLETED"),
        (["404"], 200, "FAILED"),
        ([], 200, "COMPLETED"),
        ([], 404, "FAILED"),
    ],
)
@pytest.mark.parametrize("is_nested", [False, True])
def test_accepted_status_codes(workflows, accepted, code, status, is_nested):
    workflows.http("*", (code, {}))
    request = {"uri": URI, "acceptedStatusCodes": accepted}
    record = workflows.run(workflow(task("HTTP", "call", {"http_request": request} if is_nested else request)))
    assert record["status"] == status


@pytest.mark.parametrize("option", [{"acceptedStatusCodes": ["ok"]}, {"outputFilter": "text"}])
def test_a_bad_option_sends_nothing(workflows, option):
    api = workflows.http("*")
    record = workflows.run(workflow(task("HTTP", "call", {"uri": URI} | option)))
    assert next(iter(option)) in record["reasonForIncompletion"] and not api.calls


def test_the_output_filter_becomes_the_output_and_data_in_it_stays_data(workflows):
    workflows.http("*", {"id": 7, "large": "x"})
    template = {"job": {"id": "$${call.output.response.body.id}"}, "note": "${workflow.input.note}"}
    call = task("HTTP", "call", {"uri": URI, "outputFilter": template})
    record = workflows.run(workflow(call), {"note": "${call.output.response.body.large}"})
    assert record["output"] == {"job": {"id": 7}, "note": "${call.output.response.body.large}"}


def test_an_output_filter_that_comes_as_data_reads_only_the_response(workflows):
    workflows.http("*", {"id": 7})

    def run(reference):
        return workflows.run(workflow(fan_out("HTTP")), {"items": [{"uri": URI, "outputFilter": {"v": reference}}]})

    assert run("${_HTTP_0.output.response.body.id}")["output"] == {"_HTTP_0": {"v": 7}}
    assert "it came as data" in run("${workflow.env.REGION}")["reasonForIncompletion"]


@pytest.mark.parametrize(("encode", "sent"), [(True, "a%2520b%26c"), (False, "a%20b%26c")])
def test_a_value_that_is_encoded_already_keeps_its_escapes(workflows, encode, sent):
    api = workflows.http("*")
    call = task("HTTP", "call", {"uri": URI + "?q=${workflow.input.q}", "encode": encode})
    workflows.run(workflow(call), {"q": "a%20b&c"})
    assert api.calls[0].url == f"{URI}?q={sent}"


def test_an_encoded_value_cannot_climb_the_path(workflows):
    call = task("HTTP", "call", {"uri": URI + "/${workflow.input.id}/x", "encode": False})
    assert "may not add '..'" in workflows.run(workflow(call), {"id": "%2e%2e"})["reasonForIncompletion"]


def poll(condition="$.output.response.body.state == 'done'", **request):
    return task("HTTP_POLL", "poll", {"http_request": {"uri": URI, "terminationCondition": condition, **request}})
