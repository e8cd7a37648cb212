"""Zigflow's HTTP calls and activities, which retry by themselves."""

import pytest

from tests.support.serverless import activity, assign, do, get, output, reason, tasks, zigflow


def options(**policy):
    return {"activityOptions": {"retryPolicy": {"initialInterval": {"milliseconds": 1}, **policy}}}


def hasty(definition, **policy):
    definition["document"]["metadata"] = options(**policy)
    return definition


def catching(task):
    return hasty(zigflow(guard={"try": tasks(risky=task), "catch": do(report=assign(error="${ $data.error }"))}))


def test_a_lone_object_is_the_input_and_other_arguments_are_positional(fleet):
    calls = {"keywords": activity("echo", {"a": "${ $input.a }"}), "lone": activity("count", [1, 2])}
    calls["several"] = activity("work", "k", 0) | {"output": {"as": "shaped"}}
    last = assign(all="${ [$data.keywords, $data.lone, $data.several, $output] }")
    assert output(fleet, zigflow(**calls, last=last), {"a": 1})["all"] == [
        {"a": 1},
        {"count": 2},
        {"key": "k"},
        "shaped",
    ]


@pytest.mark.parametrize(("status", "attempts"), [(500, 5), (408, 5), (429, 5), (501, 1), (404, 1), (302, 1)])
def test_the_status_decides_whether_a_call_is_retried(fleet, web, status, attempts):
    read = get(f"{web.url}/status/{status}", query={"attempt": "${ $data.activity.attempt }"})
    error = output(fleet, catching(read))["error"]
    assert [request["query"]["attempt"] for request in web.requests] == [str(n + 1) for n in range(attempts)]
    assert error["nonRetryable"] is (attempts == 1)
    assert error["details"] == {"statusCode": status, "content": {"status": status}}


def test_retry_after_is_honoured(fleet, web):
    web.routes["/busy"] = lambda request: (200, {}) if len(web.requests) > 1 else (429, {}, {"Retry-After": "1"})
    assert output(fleet, hasty(zigflow(read=get(f"{web.url}/busy")))) == {}
    assert web.requests[1]["at"] - web.requests[0]["at"] >= 0.99


def test_a_call_follows_redirects_reads_text_and_fills_no_template(fleet, web):
    web.routes["/moved"] = lambda request: (302, {}, {"Location": "/text"})
    web.routes["/text"] = lambda request: (200, b"plain")
    assert output(fleet, zigflow(read=get(f"{web.url}/moved", redirect=True))) == "plain"
    assert output(fleet, zigflow(read=get(f"{web.url}/{{a}}")), {"a": 1})["path"] == "/%7Ba%7D"


@pytest.mark.parametrize(
    ("policy", "attempts"),
    [({}, 3), ({"maximumAttempts": 2}, 2), ({"nonRetryableErrorTypes": ["RuntimeError"]}, 1)],
)
def test_a_tasks_policy_is_laid_over_the_documents(fleet, policy, attempts):
    pay = activity("work", {"key": "pay", "fail": 99}) | {"metadata": options(**policy)}
    assert "pay declined" in reason(fleet, hasty(zigflow(pay=pay), maximumAttempts=3))
    assert fleet.starts() == {"pay": attempts}


def test_zero_attempts_means_no_limit(fleet):
    definition = hasty(zigflow(pay=activity("work", {"key": "pay", "fail": 6})), maximumAttempts=0)
    assert output(fleet, definition) == {"key": "pay"}


def test_a_failing_output_filter_does_not_repeat_the_call(fleet):
    pay = activity("work", {"key": "pay"}) | {"output": {"as": "${ .key.x }"}}
    assert output(fleet, catching(pay))["error"]["type"] == "Expression"
    assert fleet.starts() == {"pay": 1}


def test_the_files_timeout_limits_each_call_and_not_the_run(fleet):
    slow = activity("until_cancelled", {"key": "slow"}) | {"metadata": options(maximumAttempts=1)}
    definition = catching(slow) | {"timeout": {"after": {"milliseconds": 100}}}
    definition["do"].insert(0, {"pause": {"wait": {"milliseconds": 200}}})
    assert output(fleet, definition)["error"]["errorKind"] == "timeout"


def test_retry_after_is_capped_at_the_maximum_interval(workflows):
    workflows.http("*", (429, {}, {"Retry-After": "3600"}), {})
    options = {"activityOptions": {"retryPolicy": {"maximumInterval": {"seconds": 30}}}}
    first, second = workflows.run(zigflow(read=get("http://127.0.0.1/") | {"metadata": options}))["tasks"]
    assert 29_000 <= second["startTime"] - first["startTime"] < 35_000


def test_a_caught_start_of_an_unregistered_workflow_is_a_plain_error(workflows):
    start = {"run": {"workflow": {"type": "nowhere"}, "await": False}}
    assert workflows.run(catching(start))["output"]["error"]["type"] == "Error"
