"""The options of HTTP, and HTTP_POLL."""

import pytest

from tests.support.conductor import defined, fan_out, latest, simple, task, workflow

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
def test_accepted_status_codes_decide_whether_a_call_succeeds(workflows, accepted, code, status, is_nested):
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


@pytest.mark.parametrize(("strategy", "minutes"), [("FIXED", 3), ("LINEAR_BACKOFF", 6), ("EXPONENTIAL_BACKOFF", 7)])
def test_a_poll_repeats_until_its_condition_holds(workflows, strategy, minutes):
    api = workflows.http("*", *[{"state": "busy"}] * 3, {"state": "done"})
    record = workflows.run(workflow(poll(pollingStrategy=strategy, pollingInterval="60")))
    assert (len(api.calls), len(record["tasks"])) == (4, 1)
    assert record["output"].keys() == {"response"} and record["output"]["response"]["body"] == {"state": "done"}
    assert (record["endTime"] - record["startTime"]) // 60_000 == minutes


@pytest.mark.parametrize("condition", ["$.output.state == 'done'", "$.output.body.state == 'done'"])
def test_a_polls_condition_may_leave_out_the_response(workflows, condition):
    api = workflows.http("*", {"state": "busy"}, {"state": "done"})
    assert (workflows.run(workflow(poll(condition)))["status"], len(api.calls)) == ("COMPLETED", 2)


@pytest.mark.parametrize("condition", ["$.output.response.body", "$.output.response.body == 'true'"])
def test_a_poll_goes_on_while_the_body_is_false(workflows, condition):
    api = workflows.http("*", False, False, True)
    assert (workflows.run(workflow(poll(condition)))["status"], len(api.calls)) == ("COMPLETED", 3)


def test_a_timeout_spans_every_poll(workflows):
    api = workflows.http("*", {"state": "busy"})
    record = workflows.run(workflow(defined(poll(), timeoutSeconds=150)))
    assert (record["status"], len(api.calls)) == ("TIMED_OUT", 3)


def test_a_poll_reads_its_secret_each_time(workflows, monkeypatch):
    monkeypatch.setenv("CONDUCTOR_SECRET_KEY", "s3cr3t")
    api = workflows.http("*", {"state": "busy"}, {"state": "done"})
    workflows.run(workflow(poll(headers={"X-Key": "${workflow.secrets.KEY}"})))
    assert [request.headers["X-Key"] for request in api.calls] == ["s3cr3t"] * 2


def test_a_polls_condition_sees_other_tasks_and_the_unfiltered_response(workflows):
    workflows.task("submit", {"parts": 2})
    workflows.http("*", {"ready": 1}, {"ready": 2, "link": "here"})
    condition = "$.output.response.body.ready == $.submit.output.parts"
    waiting = poll(condition, outputFilter={"link": "$${poll.output.response.body.link}"})
    assert workflows.run(workflow(simple("submit"), waiting))["output"] == {"link": "here"}


@pytest.mark.parametrize(
    ("condition", "calls", "cause"), [("false", 3, "not met in 3 polls"), ("-1", 1, "gave -1"), ("nope", 1, "nope")]
)
def test_a_poll_can_fail(workflows, condition, calls, cause):
    api = workflows.http("*")
    record = workflows.run(workflow(poll(condition, maxPollCount=3)))
    assert cause in latest(record)["poll"]["reasonForIncompletion"] and len(api.calls) == calls
