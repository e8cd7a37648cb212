"""Which flavour a file is, and what is refused or pointed out before anything runs."""

import pytest

from orchestrator import dialects
from tests.support.serverless import (
    activity,
    assign,
    call,
    do,
    fork,
    get,
    raising,
    refusal,
    specification,
    tasks,
    zigflow,
)

URL = "http://127.0.0.1/"


@pytest.mark.parametrize(
    ("header", "forced", "expected"),
    [
        ({"namespace": "shop", "name": "a"}, None, "serverless"),
        ({"namespace": "zigflow", "name": "a"}, None, "zigflow"),
        ({"workflowType": "a"}, None, "zigflow"),
        ({"taskQueue": "q", "name": "a"}, None, "zigflow"),
        ({"namespace": "shop", "name": "a"}, "zigflow", "zigflow"),
        ({"namespace": "zigflow", "name": "a"}, "serverless", "serverless"),
    ],
)
def test_the_header_decides_the_flavour(header, forced, expected):
    [loaded] = dialects.load([{"document": {"dsl": "1.0.0", "version": 2, **header}, **do(a=assign())}], forced)
    assert (loaded.source.dialect, loaded.name, loaded.plan.version) == (expected, "a", "2")


def schema(document):
    return assign() | {"input": {"schema": {"document": document}}}


@pytest.mark.parametrize("flavour", [specification, zigflow])
@pytest.mark.parametrize(
    ("task", "expected"),
    [
        ({"listen": {}}, ": 'listen' is not supported"),
        ({"emit": {}}, ": 'emit' is not supported"),
        (call("grpc"), ": 'call: grpc' is not supported"),
        (call("openapi"), ": 'call: openapi' is not supported"),
        ({"run": {"container": {}}}, ".run: 'container' is not supported"),
        ({"run": {"shell": {}}}, ".run: 'shell' is not supported"),
        ({"frok": {}}, "did you mean 'fork'?"),
        (None, ": a task needs one of the keys"),
        (assign() | {"ouput": {}}, ": unknown key 'ouput'; did you mean 'output'?"),
        (assign() | {"wait": {}}, ": unknown key 'wait'"),
        ({"do": [{"a": None, "set": {}}]}, ".do[0]: should have one key, the task's name"),
        (assign(a=["${ .a + }"]), ".set.a[0]: not valid jq: syntax error"),
        (assign(a="${}"), ".set.a: the expression is empty"),
        (assign(a="${ $contxt.a }"), ".set.a: $contxt is not defined here; did you mean '$context'?"),
        (assign(a='${ import "x" as x; 1 }'), ".set.a: not valid jq"),
        ({"set": "text"}, ".set: should be an object"),
        (assign() | {"then": "ned"}, ".then: there is no task 'ned' in the same list"),
        (fork(a=assign() | {"then": "b"}, b=assign()), ".a.then: there is no task 'b' in the same list"),
        (fork(), ".fork.branches: List should have at least 1 item"),
        ({"wait": {"second": "${ 1 }"}}, ".wait: 'second' is not a unit; did you mean 'seconds'?"),
        ({"wait": {"days": 10**400}}, ".wait: the duration is longer than 300 years"),
        ({"switch": tasks(a={"then": "end"}, b={"then": "end"})}, ": only one case may have no 'when'"),
        ({"call": "http", "with": {"method": "get"}}, ".with.endpoint: is required"),
        (get(URL, headers=[1]), ".with: headers should be an object"),
        (schema({"type": "text"}), ".input.schema.document: not a valid JSON Schema: $.type"),
        (schema({"items": {"$ref": f"{URL}a.json"}}), "is not in this schema, and nothing is fetched"),
        (assign() | {"input": {"schema": {"resource": {}}}}, ".input.schema: 'resource' is not supported"),
    ],
)
def test_a_bad_task_is_refused_in_both_flavours(flavour, task, expected):
    message = refusal(flavour(bad=task))
    assert message.startswith("do[0].bad")
    assert expected in message


@pytest.mark.parametrize(
    ("task", "expected"),
    [
        (assign() | {"if": ".a =="}, ".if: not valid jq"),
        (assign(a="${ uuid }"), "uuid/0 is not defined"),
        (assign(a="${ $output }"), "$output is not defined here"),
        (assign(a="${ $secrets.KEY }"), "$secrets would be stored here"),
        (call("echo", a="${ $secrets }"), "name the secret that is meant"),
        (assign(a="${ $authorization.parameter }"), "only .scheme is supported"),
        (call("log:1.0.0@default"), "the catalog function 'log:1.0.0@default' is not supported"),
        (get({"uri": URL, "authentication": {"oauth2": {}}}), "authentication: 'oauth2' is not supported"),
        (get({"uri": URL, "authentication": {"basic": {"username": "a"}}}), "should have username and password"),
        (get(URL + "{+path}"), ".with.endpoint: {+path} is not supported"),
        ({"try": tasks(a=raising()), "catch": {"then": "a"}}, ".catch.then: there is no task 'a' in the same list"),
        ({"raise": {"error": "missing"}}, ".raise.error: use.errors has no 'missing'"),
        ({"wait": "30s"}, ".wait: 30s is not a duration"),
        ({"for": {"in": ".", "each": "a-b"}, **do(a=assign())}, ".for.each: 'a-b' cannot be a jq variable"),
        ({"do": [{"a": assign() | {"then": "a"}}, {"a": assign()}]}, "2 tasks in this list are named 'a'"),
    ],
)
def test_a_task_that_the_specification_cannot_run_is_refused(task, expected):
    assert expected in refusal(specification(bad=task))


@pytest.mark.parametrize(
    ("task", "expected"),
    [
        *(
            (activity("echo", f"${{ [{name}] }}"), f"arguments[0]: {name} may be used only in a 'set' task")
            for name in ("uuid", "timestamp", "timestamp_iso8601", "now", "env")
        ),
        (assign() | {"output": {"as": '${ "at \\(now)" }'}}, "output.as: now may be used only in a 'set' task"),
        (assign(a="${ $workflow }"), "$workflow is not defined here"),
        (assign() | {"input": {"from": "."}}, ".input.from: Zigflow does not have this"),
        (assign() | {"timeout": {"after": "PT1S"}}, ".timeout: Zigflow does not have this"),
        ({"try": tasks(a=raising()), "catch": {"retry": {}, **do(b=assign())}}, ".catch.retry: Zigflow does not"),
        ({"try": tasks(a=raising()), "catch": {}}, ".catch.do: is required"),
        (get({"uri": URL, "authentication": {}}), ".authentication: Zigflow does not have this"),
        ({"wait": "PT1S"}, ".wait: should be an object"),
        ({"wait": {"until": "2030-01-01T00:00:00"}}, "is not a time with a zone"),
        (call("echo"), "write 'call: activity' with 'name: echo'"),
        ({"switch": tasks(a={"then": "bad"})}, "a case calls a 'do' list, and none is named 'bad'"),
        ({"fork": {"branches": tasks(a=assign()) * 2}}, "2 branches are named 'a'"),
        (do(first=assign(), uncalled=do(a=assign(a="${ ( }"))), "uncalled.do[0].a.set.a: not valid jq"),
        (get(URL) | {"metadata": {"activityOptions": {"retryPolicy": {"maxAttempts": 1}}}}, "'maximumAttempts'?"),
    ],
)
def test_a_task_that_zigflow_cannot_run_is_refused(task, expected):
    assert expected in refusal(zigflow(first=do(a=assign()), bad=task))


def test_the_names_of_generators_may_be_keys_and_text():
    program = '${ {uuid: $data.uuid, now: "now", env: $env.timestamp} }'
    assert dialects.load([zigflow(fine=activity("echo", program))])


def test_every_problem_is_reported_at_once():
    message = refusal(specification(a={"emit": {}}, b=do(c=assign(x="${ ( }")), d=assign() | {"then": "e"}))
    assert [line.partition(":")[0] for line in message.splitlines()] == [
        "do[0].a",
        "do[1].b.do[0].c.set.x",
        "do[2].d.then",
    ]


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"use": {"extensions": []}}, "use: 'extensions' is not supported"),
        ({"evaluate": {"language": "js"}}, "evaluate.language"),
        ({"timout": {}}, "did you mean 'timeout'?"),
        ({"document": {"dsl": "0.8", "name": "a", "version": "1"}}, "dsl 0.8 is not supported"),
        ({"do": None}, "do: is required"),
        ({"use": {"functions": {"f": {"call": "g"}, "g": {"call": "f"}}}}, "'f' calls itself: f > g > f"),
    ],
)
def test_a_bad_top_level_key_is_refused(keys, expected):
    assert expected in refusal(specification(first={"call": "f"}) | keys)


def test_functions_that_multiply_meet_the_size_limit(setting):
    setting("max_definition_bytes", 20_000)
    functions = {f"f{n}": do(a={"call": f"f{n + 1}"}, b={"call": f"f{n + 1}"}) for n in range(25)}
    message = refusal(specification(first={"call": "f0"}) | {"use": {"functions": functions}})
    assert "with its functions expanded, is past the limit" in message


@pytest.mark.parametrize("flavour", [specification, zigflow])
def test_nesting_is_limited(flavour):
    task = assign()
    for _ in range(63):
        task = fork(inner=task)
    assert dialects.load([flavour(outer=task)])
    assert "the nesting is past the limit of 64" in refusal(flavour(outer=fork(inner=task)))


@pytest.mark.parametrize("flavour", [specification, zigflow])
def test_the_input_schema_declares_the_workflows_inputs(flavour):
    document = {
        "properties": {"account": {"properties": {"inner": {}}}},
        "allOf": [{"$ref": "#/$defs/common"}, {"required": ["amount"]}],
        "$defs": {"common": {"properties": {"dry_run": {}}}, "unused": {"properties": {"other": {}}}},
    }
    [loaded] = dialects.load([flavour(a=assign()) | {"input": {"schema": {"document": document}}}])
    assert sorted(loaded.plan.inputs) == ["account", "amount", "dry_run"]


def test_likely_mistakes_are_pointed_out():
    branch = do(a=assign(text="id ${ $input.id }")) | {"if": "${ false }"}
    definition = zigflow(both=fork(one=branch), last=assign() | {"if": "$input.a > 1", "then": "both"})
    [loaded] = dialects.load([definition | {"output": {"as": "${ 1 }"}, "schedule": {}, ".anchors": []}])
    assert {place for place, _ in loaded.plan.warnings} == {
        "schedule",
        "output.as",
        "do[0].both.fork.branches[0].one.if",
        "do[0].both.fork.branches[0].one.do[0].a.set.text",
        "do[1].last.if",
        "do[1].last.then",
    }
