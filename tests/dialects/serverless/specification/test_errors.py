"""`raise`, `try`, retries and timeouts under the specification."""

import json
from itertools import pairwise

import pytest

from tests.support.conductor import statuses
from tests.support.serverless import assign, call, do, fork, get, output, raising, reason, specification, tasks

TYPES = "https://serverlessworkflow.io/spec/1.0.0/errors/"
PREFIXES = [
    f"https://{host}/{path}/"
    for host in ("serverlessworkflow.io", "open-workflow-specification.org")
    for path in ("spec/1.0.0/errors", "dsl/errors/types")
]
LONG = {"wait": "PT10M"}
BRIEF = {"after": {"milliseconds": 100}}


def guarded(task, **catch):
    return specification(guard={"try": tasks(risky=task), "catch": catch})


def caught(fleet, task, **catch):
    return output(fleet, guarded(task, **catch, **do(report={"set": "${ $error }"})), {"n": 1})


def test_a_named_error_is_evaluated_where_it_is_raised(fleet):
    error = {"type": "https://example.com/low", "status": 409, "title": "Low", "detail": '${ "only \\(.n)" }'}
    definition = guarded({"raise": {"error": "low"}}, **{"as": "why"}, **do(report={"set": "${ [., $why] }"}))
    assert output(fleet, definition | {"use": {"errors": {"low": error}}}, {"n": 1}) == [
        {"n": 1},
        error | {"detail": "only 1", "instance": "/do/0/guard/try/0/risky"},
    ]


@pytest.mark.parametrize(
    ("task", "kind", "status", "inside"),
    [
        (assign(a="${ .n.x }"), "expression", 400, ""),
        (assign() | {"output": {"as": "error"}}, "expression", 400, ""),
        (assign() | {"output": {"schema": {"document": False}}}, "validation", 400, ""),
        (call("boom"), "runtime", 500, ""),
        (fork(bad=call("boom"), slow=LONG), "runtime", 500, "/fork/branches/0/bad"),
        (LONG | {"timeout": BRIEF}, "timeout", 408, ""),
        (fork(slow=LONG) | {"timeout": BRIEF}, "timeout", 408, ""),
        (call("until_cancelled", key="slow") | {"timeout": BRIEF}, "timeout", 408, ""),
    ],
)
def test_failures_become_standard_errors(fleet, task, kind, status, inside):
    error = caught(fleet, task)
    assert (error["type"], error["status"]) == (TYPES + kind, status)
    assert error["instance"] == f"/do/0/guard/try/0/risky{inside}"


@pytest.mark.parametrize("prefix", PREFIXES)
def test_a_standard_error_is_caught_under_any_spelling(workflows, prefix):
    workflows.http("*", (404, {}))
    kind = f"{prefix}communication"
    for catch in ({"errors": {"with": {"type": kind, "status": 404}}}, {"when": f'.type == "{kind}"'}):
        assert workflows.run(guarded(get("http://127.0.0.1/"), **catch))["status"] == "COMPLETED"
    for raised in PREFIXES:
        for name, status in (("communication", "COMPLETED"), ("timeout", "FAILED")):
            definition = guarded(raising(type=raised + name), errors={"with": {"type": kind}})
            assert workflows.run(definition)["status"] == status


def test_a_file_that_uses_the_new_name_sees_it_in_errors(workflows):
    wanted = {"with": {"type": f"{PREFIXES[2]}expression"}}
    definition = guarded(assign(a="${ error }"), errors=wanted, **do(report={"set": "${ $error | {type} }"}))
    assert workflows.run(definition)["output"] == wanted["with"]


@pytest.mark.parametrize(
    "test", ['startswith("https://open-workflow-specification.org/")', 'contains("open-workflow-specification.org")']
)
def test_a_condition_may_quote_the_new_host_alone(workflows, test):
    assert workflows.run(guarded(assign(a="${ error }"), when=f".type | {test}"))["status"] == "COMPLETED"


def steps(*names):
    return {"set": "${ . + " + json.dumps(names) + " }"}


@pytest.mark.parametrize(
    ("task", "catch", "expected"),
    [
        (steps("tried"), {"then": "sorry"}, ["tried", "shaped", "usual", "sorry"]),
        (raising(), {"then": "sorry"}, ["shaped", "sorry"]),
        (raising(), {"then": "continue"}, ["shaped", "next", "usual", "sorry"]),
        (raising(), {"then": "end", **do(handle=steps("handled"))}, ["handled", "shaped"]),
        (raising(), {"then": "exit", **do(handle=steps("handled") | {"then": "exit"})}, ["handled", "shaped"]),
        (raising(), {"then": "sorry", "retry": {"limit": {"attempt": {"count": 1}}}}, ["shaped", "sorry"]),
        (call("flaky"), {"then": "sorry", "retry": {}}, ["retried", "shaped", "usual", "sorry"]),
    ],
)
def test_a_catch_has_its_own_then(workflows, task, catch, expected):
    workflows.task("flaky", RuntimeError(), ["retried"])
    guard = {"try": tasks(risky=task), "catch": catch, "output": {"as": '. + ["shaped"]'}, "then": "usual"}
    definition = specification(guard=guard, next=steps("next"), usual=steps("usual"), sorry=steps("sorry"))
    assert workflows.run(definition, [])["output"] == expected


def test_a_catch_that_leads_back_is_not_followed_once_the_task_succeeds(workflows):
    pay = workflows.task("pay", RuntimeError(), RuntimeError(), {"paid": True})
    assert workflows.run(guarded(call("pay"), then="guard"))["output"] == {"paid": True}
    assert len(pay.calls) == 3


@pytest.mark.parametrize(("asked", "waits"), [("30", [30]), ("1", [5]), ("3600", []), ("9" * 400, [])])
def test_retry_after_is_waited_for_only_within_the_limit(workflows, asked, waits):
    workflows.http("*", (429, {}, {"Retry-After": asked}), {})
    record = workflows.run(guarded(get("http://127.0.0.1/"), retry={"delay": "PT5S", "limit": {"duration": "PT1M"}}))
    starts = [one["startTime"] for one in record["tasks"] if one["referenceTaskName"] == "risky"]
    assert [round((later - earlier) / 5000) * 5 for earlier, later in pairwise(starts)] == waits
    assert record["status"] == ("COMPLETED" if waits else "FAILED")


@pytest.mark.parametrize(
    ("catch", "status"),
    [
        ({}, "COMPLETED"),
        ({"errors": {"with": {"status": 402, "details": "why"}}, "exceptWhen": "null"}, "COMPLETED"),
        ({"when": ".status == 402 and $input.n == 1", "exceptWhen": '.detail != "why"'}, "COMPLETED"),
        ({"exceptWhen": ".status == 402"}, "FAILED"),
        ({"errors": {"with": {"status": 402, "title": "Other"}}}, "FAILED"),
        ({"when": "$error.status == 500"}, "FAILED"),
        ({"exceptWhen": "${ $error.status == 402 }"}, "FAILED"),
        (do(again=raising()), "FAILED"),
    ],
)
def test_a_catch_takes_only_the_errors_that_it_matches(fleet, catch, status):
    record = fleet.run(guarded(do(first=assign(n=2), then=raising(detail="why")), **catch), {"n": 1})
    assert (record["status"], record["output"]) == (status, {"n": 1} if status == "COMPLETED" else {})


def test_a_handler_sees_what_was_exported_before_the_error(fleet):
    body = do(reserve=assign(id=7) | {"export": {"as": "."}}, charge=call("boom"))
    assert output(fleet, guarded(body, **do(release=assign(released="${ $context.id }")))) == {"released": 7}


def test_a_retry_starts_from_the_same_input_and_keeps_the_task_id(fleet):
    body = do(wrap=assign(key='${ .key + "!" }'), pay=call("work", key="${ .key }", fail=2))
    definition = guarded(body, retry="often") | {"use": {"retries": {"often": {"limit": {"attempt": {"count": 2}}}}}}
    assert output(fleet, definition, {"key": "pay"}) == {"key": "pay!"}
    assert fleet.starts() == {"pay!": 3}
    assert len({one["id"] for one in fleet.calls()}) == 1


@pytest.mark.parametrize(
    ("retry", "attempts"),
    [
        ({"limit": {"attempt": {"count": 2}}}, 3),
        ({"limit": {"attempt": {"count": 0}}}, 1),
        ({"delay": "PT1H", "limit": {"duration": {"minutes": 59}}}, 1),
        ({"when": "$error.status == 503"}, 1),
        ({"when": ".status == 500", "limit": {"attempt": {"count": 1}}}, 2),
        ({"exceptWhen": '$error.title == "RuntimeError"'}, 1),
    ],
)
def test_without_a_handler_the_error_goes_on_when_retries_stop(fleet, retry, attempts):
    assert "pay declined" in reason(fleet, guarded(call("work", key="pay", fail=99), retry=retry))
    assert fleet.starts() == {"pay": attempts}


@pytest.mark.parametrize(
    ("policy", "least"),
    [
        ({"backoff": {"linear": {}}}, [50, 100, 150]),
        ({"backoff": {"exponential": None}}, [50, 100, 200]),
        ({"jitter": {"from": {"milliseconds": 50}, "to": {"milliseconds": 60}}}, [100, 100, 100]),
    ],
)
def test_retries_wait_as_long_as_their_policy_says(fleet, policy, least):
    retry = {"delay": {"milliseconds": 50}, "limit": {"attempt": {"count": 3}}, **policy}
    record = fleet.run(guarded(raising(), retry=retry, **do(report=assign(handled=True))))
    starts = [one["startTime"] for one in record["tasks"] if one["referenceTaskName"] == "risky"]
    assert record["output"] == {"handled": True}
    assert all(later - earlier >= gap for (earlier, later), gap in zip(pairwise(starts), least, strict=True))


def test_each_attempt_has_its_own_time_limit(fleet):
    retry = {"limit": {"attempt": {"count": 1, "duration": {"milliseconds": 100}}}}
    record = fleet.run(guarded(LONG, retry=retry, **do(report={"set": "${ $error | {status} }"})))
    assert record["output"] == {"status": 408}
    assert [one["status"] for one in record["tasks"] if one["referenceTaskName"] == "risky"] == ["CANCELED"] * 2


@pytest.mark.parametrize(("task", "steps"), [(LONG, {"slow": "TIMED_OUT"}), (do(inner=LONG), {"inner": "CANCELED"})])
def test_an_uncaught_timeout_names_its_task(fleet, task, steps):
    record = fleet.run(specification(slow=task | {"timeout": BRIEF}))
    assert (record["status"], record["reasonForIncompletion"]) == ("TIMED_OUT", "slow: timed out after 0.1 s")
    assert statuses(record) == steps
