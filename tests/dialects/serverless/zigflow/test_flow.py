"""Where Zigflow's data and control flow differ from the specification's."""

from datetime import datetime
from uuid import UUID

import pytest

import orchestrator
from tests.support.conductor import latest, statuses
from tests.support.fleet import ROOT
from tests.support.serverless import activity, assign, do, fork, output, raising, reason, specification, tasks, zigflow

LONG = {"wait": {"minutes": 10}}
EXPORTS = {"export": {"as": "${ . }"}}
STATE = assign(output="${ $output }", context="${ $context }", a="${ $data.a }")


def run(name, **options):
    return {"run": {"workflow": {"type": name}, **options}}


def test_each_stage_of_a_task_sees_zigflows_variables(fleet):
    second = assign(b=2) | {"output": {"as": "${ [., $output] }"}, "export": {"as": "${ [., $output, $context] }"}}
    last = assign(dot="${ . }", all="${ [$data.a, $data.b, $input.n, $env, $data.task.name] }", context="${ $context }")
    shaped = [{"b": 2}, {"a": 1, "b": 1}]
    assert output(fleet, zigflow(first=assign(a=1, b=1), second=second, last=last), {"n": 3}) == {
        "dot": None,
        "all": [1, 2, 3, {"REGION": "eu-west"}, "last"],
        "context": [{"b": 2}, shaped, None],
    }


def test_bare_jq_is_text_single_quotes_work_and_the_workflows_output_is_not_filtered(fleet):
    only = assign(a="${ 'x' + \"'\" }") | {"output": {"as": {"bare": ".a", "real": "${ .a }"}}}
    assert output(fleet, zigflow(only=only) | {"output": {"as": "${ 1 }"}}) == {"bare": ".a", "real": "x'"}


def test_generated_values_differ_and_are_recorded_once(fleet):
    make = assign(ids=["${ uuid }", "${ uuid }"], many="${ [range(500) | uuid] }", at="${ timestamp }")
    make["set"] |= {"iso": "${ timestamp_iso8601 }", "id": "${ $data.workflow.workflow_execution_id }"}
    once = {"metadata": {"activityOptions": {"retryPolicy": {"maximumAttempts": 1}}}}
    started = fleet.start(zigflow(make=make, pay=activity("work", {"key": "${ $data.ids[0] }", "fail": 1}) | once))
    fleet.finish(started)
    orchestrator.retry(started.id)
    record = fleet.finish(started)
    made = latest(record)["make"]["outputData"]
    ids = made["ids"] + made["many"]
    assert len(set(ids)) == 502
    assert all(str(UUID(one)) == one and UUID(one).version == 4 for one in ids)
    assert (record["status"], fleet.starts(), made["id"]) == ("COMPLETED", {ids[0]: 2}, started.id)
    for moment in (made["at"], datetime.fromisoformat(made["iso"]).timestamp()):
        assert record["startTime"] // 1000 - 1 <= moment <= record["endTime"] / 1000 + 1


@pytest.mark.parametrize(("value", "runs"), [(True, True), ("TRUE", True), ("1", True), (False, False), ("yes", False)])
def test_if_runs_its_task_only_for_what_zigflow_takes_for_true(fleet, value, runs):
    definition = zigflow(first=assign(ran=False), second=assign(ran=True) | {"if": "${ $input.value }"})
    assert output(fleet, definition, {"value": value}) == {"ran": runs}


def test_if_fails_on_other_types(fleet):
    assert reason(fleet, zigflow(bad=assign() | {"if": "${ 1 }"})) == "bad: if: should be true, false or text, and is 1"


def test_every_input_schema_is_checked_against_the_workflows_input(fleet):
    def needing(key):
        return {"input": {"schema": {"format": "json", "document": {"required": [key]}}}}

    definition = zigflow(first=assign(b=1), second=assign() | needing("b")) | needing("a")
    assert reason(fleet, definition) == "input does not fit the schema: 'a' is a required property"
    assert reason(fleet, definition, {"a": 1}).startswith("second: input does not fit")
    assert output(fleet, definition, {"a": 1, "b": 1}) == {}


def test_waits_give_null(fleet):
    past, brief = {"wait": {"until": "${ $input.at }"}}, {"wait": {"milliseconds": "${ $input.ms }"}}
    record = fleet.run(
        zigflow(a=assign(a=1), past=past, brief=brief, last=STATE), {"at": "2020-01-01T00:00:00Z", "ms": 90}
    )
    assert record["output"] == {"output": None, "context": None, "a": 1}
    assert latest(record)["brief"]["endTime"] - latest(record)["brief"]["startTime"] >= 90


def test_a_fork_is_keyed_by_branch_and_branches_work_on_a_copy(fleet):
    ignoring = do(look=STATE) | {"if": "${ false }", "output": {"as": {"ignored": True}}}
    both = fork(one=ignoring, two=assign(a=2) | EXPORTS, skipped=assign() | {"if": "${ false }"})
    assert output(fleet, zigflow(first=assign(a=1) | EXPORTS, both=both, last=STATE)) == {
        "output": {"one": {"output": None, "context": {"a": 1}, "a": 1}, "two": {"a": 2}, "skipped": None},
        "context": {"a": 1},
        "a": 1,
    }


def test_a_race_won_by_null_gives_an_empty_object(fleet):
    record = fleet.run(zigflow(race=fork(True, slow=LONG, quick={"wait": {"milliseconds": 50}})))
    assert (record["output"], statuses(record)["slow"]) == ({}, "CANCELED")


def test_branches_and_try_must_end_with_an_object(fleet):
    number = assign() | {"output": {"as": "${ 1 }"}}
    assert reason(fleet, zigflow(both=fork(bad=number, slow=LONG))).startswith("bad: a branch must end with an object")
    assert "'catch' must end with" in reason(fleet, zigflow(guard={"try": tasks(a=number), "catch": do(b=number)}))


@pytest.mark.parametrize(
    ("collection", "expected"),
    [
        (["a", "b"], [[0, "a"], [1, "b"]]),
        ({"k": 1}, {"k": ["k", 1]}),
        (2, [[0, 0], [1, 1]]),
        ({}, {}),
        (0, []),
    ],
)
def test_for_returns_every_result(fleet, collection, expected):
    pair = assign() | {"output": {"as": "${ [$data.key, $data.item] }"}}
    loop = {"for": {"in": "${ $input.all }", "at": "key"}, **do(pair=pair)}
    assert output(fleet, zigflow(loop=loop), {"all": collection}) == expected


@pytest.mark.parametrize(("count", "cause"), [("1.5", "a whole number, and is 1.5"), ("1e12", "past the limit")])
def test_for_refuses_other_counts(fleet, count, cause):
    assert cause in reason(fleet, zigflow(loop={"for": {"in": f"${{ {count} }}"}, **do(a=assign())}))


def test_only_the_context_carries_from_pass_to_pass_and_nothing_leaves_the_loop(fleet):
    step = assign(n="${ $context.n + 1 }", a="${ [$data.a, $output] }") | {"export": {"as": "${ {n} }"}}
    loop = {"for": {"in": "${ 9 }"}, "while": "${ $output.n != 2 }", **do(step=step)}
    assert output(fleet, zigflow(first=assign(a=0), loop=loop, last=STATE)) == {
        "output": [{"n": 1, "a": [0, None]}, {"n": 2, "a": [0, None]}],
        "context": None,
        "a": 0,
    }


def test_catch_sees_the_error_and_the_state_from_before_the_try(fleet):
    body = tasks(change=assign(a=2) | EXPORTS, fail=raising(detail="${ $input.why }"))
    handler = do(report=assign(a="${ [$data.a, $context] }", error="${ $data.problem }"))
    guard = {"try": body, "catch": {"as": "problem", **handler}}
    record = fleet.run(zigflow(first=assign(a=1), guard=guard, last=STATE), {"why": "no funds"})
    handled = record["output"]["output"]
    assert (record["output"]["a"], handled["a"]) == (1, [1, None])
    assert handled["error"]["type"] == "https://example.com/declined"
    assert "no funds" in handled["error"]["message"]
    assert handled["error"]["details"]["instance"] == record["workflowId"]


@pytest.mark.parametrize(
    ("way", "expected"),
    [
        ("side", {"output": {"output": {"a": 1}, "context": None, "a": 2}, "context": None, "a": 1}),
        ("continue", {"output": {"a": 1}, "context": None, "a": 1}),
        ("exit", {"a": 1}),
        ("end", {"a": 1}),
        ("no match", {"output": None, "context": None, "a": 1}),
    ],
)
def test_a_switch_calls_a_list_and_comes_back(fleet, way, expected):
    cases = [{to: {"when": f'${{ $input.way == "{to}" }}', "then": to}} for to in ("side", "continue", "exit", "end")]
    side = do(look=assign(output="${ $output }", context=None, a=2) | EXPORTS)
    definition = zigflow(first=assign(a=1), route={"switch": cases}, side=side, last=STATE)
    assert output(fleet, definition, {"way": way}) == expected


def test_cases_are_tried_in_order_the_default_too(fleet):
    route = {"switch": tasks(other={"then": "end"}, always={"when": "${ true }", "then": "continue"})}
    assert output(fleet, zigflow(first=assign(a=1), route=route, last=assign(a=2))) == {"a": 1}


def test_a_list_runs_in_line_only_before_other_tasks(fleet):
    record = fleet.run(zigflow(before=do(one=assign(a=1)), middle=STATE, after=do(never=assign(a=2))))
    assert record["output"] == {"output": {"a": 1}, "context": None, "a": 1}


def test_then_goes_only_forwards(fleet):
    definition = zigflow(first=assign(a=1) | {"then": "last"}, never=assign(a=2), last=STATE)
    assert output(fleet, definition)["a"] == 1
    assert "'then' goes only forwards" in reason(fleet, zigflow(first=assign(), again=assign() | {"then": "first"}))


@pytest.mark.parametrize(("header", "expected"), [("zig-two", 2), ("zig-neither", 1)])
def test_a_top_level_of_lists_is_several_workflows(fleet, header, expected):
    definition = zigflow(header, **{"zig-one": do(a=assign(n=1)), "zig-two": do(b=assign(n=2))})
    assert sorted(orchestrator.register(definition)) == ["zig-one", "zig-two"]
    assert output(fleet, definition) == output(fleet, header) == {"n": expected}
    assert output(fleet, "zig-one") == {"n": 1}


def test_a_child_in_another_file_gets_the_input_and_a_copy_of_the_state(fleet):
    orchestrator.register(zigflow("zig-child", look=assign(a="${ [($data.a | length), $input.n] }")))
    last = assign(result="${ $data.child }", a="${ $data.a | length }")
    definition = zigflow(first=assign(a='${ "x" * 5000 }'), child=run("zig-child"), last=last)
    assert output(fleet, definition, {"n": 1}) == {"result": {"a": [5000, 1]}, "a": 5000}


def test_a_child_that_is_not_awaited_gives_null_and_still_has_the_state(fleet):
    aside = do(look=assign(size="${ $data.a | length }"))
    record = fleet.run(zigflow(first=assign(a='${ "x" * 5000 }'), start=run("aside", **{"await": False}), aside=aside))
    child = fleet.app.AsyncResult(latest(record)["start"]["outputData"]["workflowId"])
    assert (record["output"], child.get(timeout=60)) == (None, {"size": 5000})


@pytest.mark.parametrize("around", [lambda task: task, lambda task: fork(quick=task, slow=LONG)])
def test_end_in_a_child_ends_the_root(fleet, around):
    stop = do(stop=assign(by="child") | {"then": "end"})
    assert output(fleet, zigflow(child=around(run("stopper")), never=assign(), stopper=stop)) == {"by": "child"}


def test_end_does_not_reach_a_parent_in_another_format(fleet):
    orchestrator.register(zigflow("zig-ending", stop=assign(n=1) | {"then": "end"}))
    parent = specification(child={"run": {"workflow": {"name": "zig-ending"}}}, last=assign(n="${ .n + 1 }"))
    assert output(fleet, parent) == {"n": 2}


def test_the_race_example_takes_the_first_quote_and_cancels_the_other(fleet):
    [name] = orchestrator.register(ROOT / "examples/zigflow/race.yaml")
    record = fleet.run(name, {"parcel": "P-17"})
    assert (record["output"]["parcel"], record["output"]["quote"]) == ("P-17", {"carrier": "courier", "price": 14.5})
    assert statuses(record)["freightAnswers"] == "CANCELED"
