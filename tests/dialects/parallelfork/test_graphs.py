"""ParallelFork graphs on a real fleet."""

import base64
from datetime import datetime

import pytest

import orchestrator
from tests.support.conductor import latest, statuses
from tests.support.graphs import assign, echo, fork, graph, join, loop, node, output
from tests.support.ports import free_port
from tests.support.waiting import until


def work(key, to=None, ports=None, **config):
    return node(key, "work", to, ports, key=key, **config)


def test_the_fork_and_the_join_report_every_lane(fleet):
    definition = graph(
        fork("spread", "a b"),
        work("a", "a2", seconds=0.05),
        echo("a2", "collect", last=True),
        node("b", "boom", "b2", message="down"),
        echo("b2", "collect"),
        join("collect", "report"),
        echo("report", fork="{{ $output.spread }}", join="{{ $output.collect }}"),
    )
    record = fleet.run(definition)
    report = output(record)
    statistics = report["fork"]["_fork"]
    assert statistics.pop("totalDurationMs") >= statistics.pop("longestBranchMs") >= 50
    assert statistics == {"branchCount": 2, "completedBranches": 1, "failedBranches": 1}
    assert report["fork"]["branches"] == {
        "a": {"status": "completed", "output": {"last": True}},
        "b": {"status": "failed", "error": "b: RuntimeError: down"},
    }
    lanes = {"lane_a": {"last": True}, "lane_b": None}
    assert report["join"] == {"lane_outputs": lanes, "lane_success_count": 1, "lane_failure_count": 1}
    assert "b2" not in latest(record)


def test_the_run_goes_on_when_every_lane_fails(fleet):
    definition = graph(fork("spread", "a b"), node("a", "boom", "all"), node("b", "boom", "all"), join("all"))
    assert output(fleet.run(definition))["lane_failure_count"] == 2


def test_fail_fast_cancels_the_running_lane_and_never_starts_the_queued(fleet):
    definition = graph(
        fork("spread", "bad hold queued", fail_fast=True, max_parallelism=2),
        work("bad", "all", hold="bad", fail=1),
        node("hold", "Delay", "all", duration_ms=10**7),
        work("queued", "all"),
        join("all"),
    )
    run = fleet.start(definition)
    until(lambda: statuses(fleet.record(run)).get("hold") == "IN_PROGRESS")
    fleet.release("bad")
    record = fleet.finish(run)
    assert (record["status"], record["reasonForIncompletion"]) == ("FAILED", "bad: RuntimeError: bad declined")
    assert statuses(record)["hold"] == "CANCELED"
    assert fleet.starts() == {"bad": 1}

    orchestrator.retry(run.id)
    orchestrator.signal(run.id, "hold")
    assert output(fleet.finish(run))["lane_success_count"] == 3


def test_a_queued_lane_starts_when_a_running_one_ends(fleet):
    lanes = [work(key, "all", hold=key) for key in "abc"]
    run = fleet.start(graph(fork("spread", "a b c", MaxParallelism="{{ $json.n }}"), *lanes, join("all")), {"n": 2})
    fleet.await_starts("a", "b")
    fleet.release("b")
    fleet.await_starts("c")
    fleet.release("a")
    fleet.release("c")
    assert list(output(fleet.finish(run))["lane_outputs"]) == ["lane_a", "lane_b", "lane_c"]
    assert fleet.peak() == 2


def test_a_lane_works_on_its_own_copy_of_the_context(fleet):
    reads = {name: f"{{{{ $var.{name} }}}}" for name in ("x", "parallel_lane_index", "IsParallelExecutionActive")}
    definition = graph(
        assign("before", "x", "shared", "spread"),
        fork("spread", "set look", MaxParallelism=1),
        assign("set", "x", "changed", "own"),
        echo("own", "all", **reads),
        echo("look", "all", **reads, sibling="{{ $output.own }}"),
        join("all", "after"),
        echo("after", **reads, merged=["{{ $var.lane_0_x }}", "{{ $var.lane_1_x }}"], lanes="{{ $var.lane_outputs }}"),
    )
    assert output(fleet.run(definition)) == {
        "x": "shared",
        "parallel_lane_index": None,
        "IsParallelExecutionActive": False,
        "merged": ["changed", None],
        "lanes": [
            {"x": "changed", "parallel_lane_index": 0, "IsParallelExecutionActive": True},
            {"x": "shared", "parallel_lane_index": 1, "IsParallelExecutionActive": True, "sibling": None},
        ],
    }


def test_large_variables_cross_a_fork_and_a_loop(fleet):
    items = [letter * 1000 for letter in "ab"]
    definition = graph(
        assign("set", "all", "{{ $json.items }}", "spread"),
        fork("spread", "each"),
        loop("each", "keep", "collect", items="all"),
        assign("keep", "last", "{{ $var.current_item }}"),
        join("collect", "report"),
        echo("report", all="{{ $var.all }}", last="{{ $var.lane_0_last }}"),
    )
    assert output(fleet.run(definition, {"items": items})) == {"all": items, "last": items[1]}


def test_forks_nest(fleet):
    definition = graph(
        fork("outer", "inner c"),
        fork("inner", "a b"),
        *(echo(id, "innerJoin", id=id) for id in "ab"),
        join("innerJoin", "outerJoin"),
        echo("c", "outerJoin"),
        join("outerJoin"),
    )
    lanes = output(fleet.run(definition))["lane_outputs"]
    assert lanes["lane_inner"]["lane_outputs"] == {"lane_a": {"id": "a"}, "lane_b": {"id": "b"}}


@pytest.mark.parametrize(("fail", "path"), [(0, ["try", "fine", "end"]), (1, ["try", "mend", "end"])])
def test_an_error_port_takes_another_way_and_may_meet_the_first_again(fleet, fail, path):
    definition = graph(
        work("try", "fine", {"error": "mend"}, fail=fail),
        work("fine", "end"),
        work("mend", "end"),
        work("end", "report"),
        echo("report", error="{{ $output.try.error.message }}"),
    )
    assert output(fleet.run(definition)) == {"error": "RuntimeError: try declined" if fail else None}
    assert [call["key"] for call in fleet.calls()] == path


def test_a_handled_error_does_not_fail_its_lane(fleet, web):
    definition = graph(
        fork("spread", "gone closed", FailFast=True),
        node("gone", "HttpRequest", "all", {"error": "all"}, url=f"{web.url}/status/404"),
        node("closed", "HttpRequest", "all", {"error": "all"}, url=f"http://127.0.0.1:{free_port()}"),
        join("all"),
    )
    gone, closed = output(fleet.run(definition))["lane_outputs"].values()
    assert (gone["status_code"], gone["is_success"], gone["response_body"]) == (404, False, {"status": 404})
    assert (closed["status_code"], closed["response_body"]) == (0, None)
    assert "refused" in closed["error_message"]


def test_an_unwired_error_port_fails_the_node(fleet, web):
    record = fleet.run(graph(node("call", "HttpRequest", url=f"{web.url}/status/503")))
    assert record["status"] == "FAILED"
    assert "answered 503" in record["reasonForIncompletion"]


def test_documented_fields_win_over_those_of_the_body(fleet, web):
    web.routes["/"] = lambda request: (201, {"score": 7, "status_code": "own"}, {"X-Request-Id": "r1"})
    given = output(fleet.run(graph(node("call", "HttpRequest", url=f"{web.url}/", query_params={"a": "b c"}))))
    assert (given["score"], given["status_code"], given["response_body"]["status_code"]) == (7, 201, "own")
    assert (given["response_headers"]["x-request-id"], given["request_url"]) == ("r1", f"{web.url}/?a=b+c")


def test_values_stay_values_in_a_url_and_in_a_body(fleet, web):
    text = 'a"&b=?#\\'
    definition = graph(
        node("url", "HttpRequest", "json", url="{{ $json.base }}/{{ $json.text }}?q={{ $json.text }}"),
        node(
            "json",
            "HttpRequest",
            "form",
            url=web.url,
            method="post",
            body='{"a":"<{{ $json.text }}>","b":{@ $json.text }}',
        ),
        node("form", "HttpRequest", url=web.url, method="PUT", body_type="form", body="a={{ $json.text }}"),
    )
    output(fleet.run(definition, {"base": web.url, "text": text}))
    url, json, form = web.requests
    assert (url["path"], url["query"]) == ("/a%22%26b=%3F%23%5C", {"q": text})
    assert (json["body"], json["headers"]["content-type"]) == ({"a": f"<{text}>", "b": text}, "application/json")
    assert form["body"] == "a=a%22%26b%3D%3F%23%5C"


@pytest.mark.parametrize(
    ("auth_type", "credentials", "header", "value"),
    [
        (
            "basic",
            {"username": "u", "password": "s3cret"},
            "authorization",
            f"Basic {base64.b64encode(b'u:s3cret').decode()}",
        ),
        ("bearer", {"token": "s3cret"}, "authorization", "Bearer s3cret"),
        ("api_key", {"key": "s3cret", "header_name": "X-Token"}, "x-token", "s3cret"),
    ],
)
def test_credentials_are_sent_and_not_shown(fleet, web, auth_type, credentials, header, value):
    call = node("call", "HttpRequest", url=f"{web.url}/status/200", auth_type=auth_type, auth_credentials=credentials)
    record = fleet.run(graph(call))
    assert web.requests[0]["headers"][header] == value
    assert "s3cret" not in str(record["tasks"])


def test_redirects_are_followed_as_far_as_the_node_allows(fleet, web):
    web.routes["/old"] = lambda request: (302, {}, {"Location": "/new"})

    def run(**config):
        return fleet.run(graph(node("call", "HttpRequest", url=f"{web.url}/old", **config)))

    assert output(run())["path"] == "/new"
    assert output(run(follow_redirects=False))["response_headers"]["location"] == "/new"
    assert "redirects" in run(max_redirects=0)["reasonForIncompletion"]


def test_a_response_can_be_read_as_text_in_another_encoding(fleet, web):
    web.routes["/"] = lambda request: (200, '"é"'.encode("latin-1"))
    call = node("call", "HttpRequest", url=web.url, parse_response=False, response_encoding="latin-1")
    assert output(fleet.run(graph(call)))["response_body"] == '"é"'


def test_expressions_keep_types_and_what_they_bring_in_stays_data(fleet):
    definition = graph(
        node("start", "WebhookTrigger", None, {"main": "set"}),
        node("set", "VariableAssignment", "read", variable_name="v", value=0, value_expression="{@ $input.current.n }"),
        echo(
            "read",
            spellings=["{{$json.n}}", "{@ input.n }", "{{ vars.v }}", "{@ var.v }", "{{ nodes.start.output.n }}"],
            text="{{ $json.list[0] }} of {{ $json.list.length }}: {{ $json.list }} {{ '{{' }}",
            missing="{{ $output.start.no.such }}",
            data="{{ $json['odd key'] }}",
        ),
    )
    assert output(fleet.run(definition, {"n": 7, "list": ["a", 2], "odd key": "{{ $json.n }}"})) == {
        "spellings": [7] * 5,
        "text": 'a of 2: ["a",2] {{',
        "missing": None,
        "data": "{{ $json.n }}",
    }


def test_the_export_layout_ends_with_what_its_end_node_was_given(fleet):
    types = {"n1": "StartNode", "n2": "boom", "n3": "echo", "n4": "EndNode"}
    wires = [("n1", "n2", "Go"), ("n2", "n4", None), ("n2", "n3", "Error"), ("n3", "n4", "")]
    definition = {
        "_type": "ProcessDefinition",
        "_version": "2.1.0",
        "name": "exported",
        "nodes": [{"nodeId": id, "nodeType": type, "config": {"label": id}} for id, type in types.items()],
        "connections": [{"from": source, "to": to, "label": label} for source, to, label in wires],
    }
    assert output(fleet.run(orchestrator.register(definition)[0])) == {"label": "n3"}


def test_a_delay_waits_for_a_duration_or_until_a_time(fleet):
    definition = graph(
        node("past", "Delay", "short", delay_type="until", until_expression="{@ input.at }"),
        node("short", "Delay", delay_type="duration", duration_ms=10**9, duration_expression="{@ input.ms }"),
    )
    record = fleet.run(definition, {"at": "2020-01-01T01:00:00+01:00", "ms": 50})
    waited = output(record)
    assert latest(record)["past"]["outputData"] == {"planned_until": "2020-01-01T00:00:00.000Z"}
    assert waited["actual_duration_ms"] >= 50
    assert datetime.fromisoformat(waited["resumed_at"]) >= datetime.fromisoformat(waited["planned_until"])


@pytest.mark.parametrize(
    ("nodes", "words"),
    [
        ([node("a", "Delay", duration_ms="{{ $json.bad }}")], "duration_ms should be greater than or equal to 0"),
        ([node("a", "Delay", duration_ms="{{ $json.none }}")], "duration_ms is null"),
        ([fork("a", "b", MaxParallelism="{{ $json.bad }}"), echo("b", "c"), join("c")], "max_parallelism should be"),
        ([loop("a", "b", items="bad"), echo("b")], "items should be a list, and is -1"),
    ],
)
def test_a_bad_setting_from_an_expression_fails_its_node(fleet, nodes, words):
    assert fleet.run(graph(*nodes), {"bad": -1})["reasonForIncompletion"].startswith(f"a: {words}")


def test_a_loop_in_a_lane_runs_its_body_for_each_item(fleet):
    definition = graph(
        assign("set", "order", {"lines": ["x", "y"]}, "spread"),
        fork("spread", "each other"),
        loop("each", "line", "all", items="order.lines"),
        node(
            "line",
            "work",
            "each",
            key="{{ $var.current_index }}{{ $var.current_item }}/{{ $output.each.collection_size }}",
        ),
        echo("other", "all"),
        join("all"),
    )
    record = fleet.run(definition)
    assert [call["key"] for call in fleet.calls()] == ["0x/2", "1y/2"]
    assert {"line__1", "line__2"} <= latest(record).keys()
    assert output(record)["lane_outputs"]["lane_each"] == {
        "collection_size": 2,
        "current_index": 1,
        "items": ["x", "y"],
        "loop_total_items": 2,
        "loop_completed_normally": True,
        "_loop": {"completed": True, "totalItems": 2, "processedCount": 2},
    }


def test_nested_loops_keep_their_own_items_and_local_variables(fleet):
    definition = graph(
        loop("rows", "cells", "report"),
        loop("cells", "keep", "row", items="current_item"),
        assign("keep", "kept", "{{ $var.current_item }}", "scratch"),
        assign("scratch", "temporary", 1, scope="local"),
        node("row", "work", key="{{ $var.current_item }} {{ $var.kept }} {{ $var.temporary }} {{ $output.keep }}"),
        echo("report", kept="{{ $var.kept }}", last="{{ $output.row.key }}"),
    )
    assert output(fleet.run(definition, {"items": [[1, 2], []]})) == {"kept": 2, "last": "[] 2 null null"}
    assert fleet.calls()[0]["key"] == "[1,2] 2 null {}"


@pytest.mark.parametrize(
    ("leave", "keys", "is_whole"),
    [
        ("Break", ["try0", "ok0", "try1", "tidy"], False),
        ("Continue", ["try0", "ok0", "try1", "tidy", "try2", "ok2"], True),
    ],
)
def test_break_and_continue_run_what_is_wired_after_them(fleet, leave, keys, is_whole):
    definition = graph(
        loop("each", "try", "report"),
        node(
            "try", "work", "ok", {"error": "leave"}, key="try{{ $var.current_index }}", fail="{{ $var.current_item }}"
        ),
        node("ok", "work", key="ok{{ $var.current_index }}"),
        node("leave", leave, None, {leave.lower(): "tidy"}),
        work("tidy"),
        echo("report", whole="{{ $var.loop_completed_normally }}"),
    )
    assert output(fleet.run(definition, {"items": [0, 1, 0]})) == {"whole": is_whole}
    assert [call["key"] for call in fleet.calls()] == keys


def test_a_fork_in_a_loop_never_shows_what_an_earlier_pass_left(fleet):
    definition = graph(
        loop("each", "spread"),
        fork("spread", "charge"),
        node("charge", "work", "paid", key="pass {{ $var.current_index }}", fail="{{ $var.current_item }}"),
        assign("paid", "paid", True, "all"),
        join("all", "report"),
        echo("report", variable="{{ $var.lane_0_paid }}", output="{{ $output.paid }}"),
    )
    steps = latest(fleet.run(definition, {"items": [0, 1]}))
    assert steps["report__1"]["outputData"] == {"variable": True, "output": {}}
    assert steps["report__2"]["outputData"] == {"variable": None, "output": None}


def test_the_error_port_of_a_loop_is_for_its_items_alone(fleet):
    definition = graph(loop("each", "body", error="noList"), node("body", "boom"), echo("noList", handled=True))
    assert output(fleet.run(definition, {})) == {"handled": True}
    assert fleet.run(definition, {"items": [1]})["reasonForIncompletion"] == "body__1: RuntimeError: boom"
    assert output(fleet.run(graph(loop("each", "body"), node("body", "boom")), {}))["collection_size"] == 0
