"""Data and control flow under the Serverless Workflow specification."""

from datetime import datetime
from decimal import Decimal

import pytest

import orchestrator
from tests.support.conductor import latest, statuses
from tests.support.fleet import ROOT
from tests.support.serverless import assign, call, do, fork, output, raising, reason, specification, tasks
from tests.support.waiting import until

LONG = {"wait": "PT10M"}


def append(value):
    return {"set": f"${{ . + [{value}] }}"}


def test_set_replaces_the_data_and_only_whole_strings_are_expressions(fleet):
    values = assign(sum="${ .a + .b }", deep=[{"a": "${ .a }"}], text="a is ${ .a }", bare=".a", none="${ .x.y }")
    assert output(fleet, specification(only=values), {"a": 1, "b": 2}) == {
        "sum": 3,
        "deep": [{"a": 1}],
        "text": "a is ${ .a }",
        "bare": ".a",
        "none": None,
    }


def test_data_is_never_evaluated_and_numbers_keep_their_digits(fleet):
    given = {"text": "${ 1 + 1 }", "id": 2**70 + 1, "amount": Decimal("0.1234567890123456789012")}
    record = fleet.run(specification(plain={"set": "${ . }"}, through_jq={"set": "${ {text, id, amount} }"}), given)
    assert record["output"] == given


def test_the_stages_of_a_task_run_in_order(fleet):
    task = assign(n="${ . + 1 }") | {
        "if": ".wanted",
        "input": {"schema": {"document": {"required": ["wanted"]}}, "from": ".n"},
        "output": {"as": "{n: (.n * 10), given: $input}", "schema": {"document": {"required": ["given"]}}},
        "export": {"as": "{dot: .n, output: $output.n, raw: [$task.input.n, $task.output.n], before: $context}"},
    }
    definition = specification(task=task) | {"input": {"from": ".inner"}, "output": {"as": "[., $context]"}}
    assert output(fleet, definition, {"inner": {"wanted": True, "n": 1}}) == [
        {"n": 20, "given": 1},
        {"dot": 20, "output": 20, "raw": [1, 2], "before": {}},
    ]


def test_an_export_replaces_the_context(fleet):
    first, second = (assign() | {"export": {"as": {key: 1}}} for key in "ab")
    assert output(fleet, specification(first=first, second=second, last={"set": "${ $context }"})) == {"b": 1}


def test_a_skipped_task_passes_its_raw_input_on_and_ignores_its_then(fleet):
    skipped = assign() | {"if": "${ length > 0 }", "input": {"from": "1"}, "output": {"as": "2"}, "then": "end"}
    record = fleet.run(specification(skipped=skipped, last=append(3)), [])
    assert (record["output"], statuses(record)) == ([3], {"last": "COMPLETED"})


def test_an_expression_reads_facts_about_the_task_and_the_run(fleet):
    facts = assign(task="${ $task }", workflow="${ $workflow }", runtime="${ $runtime.name }")
    definition = specification(outer=do(facts=facts))
    record = fleet.run(definition, {"n": 1})
    task, workflow = record["output"]["task"], record["output"]["workflow"]
    assert (task["name"], task["reference"], task["definition"]) == ("facts", "/do/0/outer/do/0/facts", facts)
    assert (workflow["id"], workflow["input"], workflow["definition"]) == (record["workflowId"], {"n": 1}, definition)
    started = workflow["startedAt"]
    assert started["epoch"]["milliseconds"] == record["startTime"] <= task["startedAt"]["epoch"]["milliseconds"]
    assert int(datetime.fromisoformat(started["iso8601"]).timestamp()) == started["epoch"]["seconds"]
    assert record["output"]["runtime"] == "celery-orchestrator"


@pytest.mark.parametrize(
    ("task", "expected"),
    [
        (assign(a=1, b="${ .n.x }"), "bad: ${ .n.x }: Cannot index number"),
        (assign(a="${ empty }"), "bad: ${ empty }: it gives no value"),
        (assign(a="${ halt }"), "bad: ${ halt }: it gives no value"),
        (assign() | {"if": 'error("no")'}, 'bad: ${ error("no") }: no'),
        ({"for": {"in": ".n"}, **do(a=assign())}, "bad: for.in: should be an array, and is 1"),
        ({"wait": {"seconds": "${ -.n }"}}, "bad: wait: seconds should be a number, 0 or more, and is -1"),
        (
            assign() | {"input": {"schema": {"document": {"properties": {"n": {"type": "string"}}}}}},
            "bad: input.n does not fit the schema: 1 is not of type 'string'",
        ),
        (assign() | {"export": {"as": "1", "schema": {"document": {"type": "object"}}}}, "bad: export does not fit"),
    ],
)
def test_a_failure_names_the_task_and_the_cause(fleet, task, expected):
    assert reason(fleet, specification(bad=task), {"n": 1}).startswith(expected)


def test_retrying_a_failed_export_repeats_neither_the_call_nor_the_output_filter(fleet):
    filters = {"output": {"as": "[.]"}, "export": {"as": "error(tojson)"}}
    run = fleet.start(specification(pay=call("work", key="pay") | filters))
    assert statuses(fleet.finish(run)) == {"pay": "COMPLETED"}
    orchestrator.retry(run.id)
    assert fleet.finish(run)["reasonForIncompletion"].endswith(': [{"key":"pay"}]')
    assert fleet.starts() == {"pay": 1}


def test_then_jumps_both_ways_and_exit_leaves_one_list(fleet):
    again = {"switch": tasks(more={"when": "length < 3", "then": "grow"})}
    inner = do(first=append('"in"') | {"then": "exit"}, never=append(0))
    definition = specification(grow=append("length"), again=again | {"then": "inner"}, never=append(0), inner=inner)
    definition["do"] += tasks(last=append('"out"'))
    assert output(fleet, definition, []) == [0, 1, 2, "in", "out"]


def test_a_default_case_is_tried_last_wherever_it_is_written(fleet):
    cases = tasks(other={"then": "no"}, one={"when": ".[0] == 1", "then": "yes"}, too={"when": "true", "then": "no"})
    route = {"switch": cases, "output": {"as": '. + ["routed"]'}}
    definition = specification(route=route, no=append('"no"') | {"then": "end"}, yes=append('"yes"'))
    assert output(fleet, definition, [1]) == [1, "routed", "yes"]


@pytest.mark.parametrize(
    ("around", "status"),
    [
        (lambda task: {"for": {"in": "[1, 2]"}, **do(stop=task)}, "COMPLETED"),
        (lambda task: {"try": tasks(stop=task), "catch": {}}, "COMPLETED"),
        (lambda task: fork(stop=task, slow=LONG), "CANCELED"),
    ],
)
def test_end_completes_the_workflow_from_any_depth(fleet, around, status):
    definition = specification(outer=around(append(1) | {"then": "end"}), never=append(2))
    record = fleet.run(definition | {"output": {"as": "{ended: .}"}}, [])
    assert (record["status"], record["output"]) == ("COMPLETED", {"ended": [1]})
    assert statuses(record)["outer"] == status


def test_each_pass_feeds_the_next_and_inner_variables_do_not_leak(fleet):
    inner = {"for": {"in": '["x"]', "at": "position"}, **do(add=append("[$item, $index, $position]"))}
    outer = {"for": {"in": "${ [5, 6, 7] }"}, "while": "$item < 7", **do(inner=inner, after=append("$item"))}
    assert output(fleet, specification(outer=outer), []) == [["x", 0, 0], 5, ["x", 1, 0], 6]


@pytest.mark.parametrize("loop", [{"for": {"in": "[]"}}, {"for": {"in": "[1]"}, "while": "false"}])
def test_a_loop_with_no_pass_returns_its_input(fleet, loop):
    assert output(fleet, specification(loop=loop | do(add=append(1))), [0]) == [0]


def test_a_loop_does_not_store_its_list_again_on_every_pass(fleet):
    def received():
        return fleet.client.info("stats")["total_net_input_bytes"]

    loop = {"for": {"in": ".items"}, **do(pause={"wait": {"seconds": 0}}, one=call("echo") | {"if": "$index < 0"})}
    loop["do"] += tasks(rest={"wait": {"milliseconds": 1}})
    given, before = {"items": list(range(20)), "bulk": "x" * 1_000_000}, received()
    assert output(fleet, specification(loop=loop) | {"output": {"as": ".bulk | length"}}, given) == 1_000_000
    assert received() - before < 8_000_000


def test_a_fork_gives_an_array_in_declared_order_and_drops_the_exports_of_branches(fleet):
    slow = call("work", key="${ .key }", hold="slow")
    quick = do(first=assign(got="${ . }") | {"export": {"as": "."}}, mark=call("work", key="quick"))
    run = fleet.start(
        specification(both=fork(slow=slow, quick=quick)) | {"output": {"as": "[., $context]"}}, {"key": "s"}
    )
    until(lambda: statuses(fleet.record(run)).get("mark") == "COMPLETED")
    fleet.release("slow")
    assert run.get(timeout=60) == [[{"key": "s"}, {"key": "quick"}], {}]


def test_a_race_keeps_the_winner_and_cancels_the_rest(fleet):
    slow, quick = do(long=LONG, never=assign()), do(short={"wait": {"milliseconds": 50}}, won=append(1))
    record = fleet.run(specification(race=fork(True, slow=slow, quick=quick)), [0])
    assert record["output"] == [0, 1]
    assert (statuses(record)["long"], "never" in statuses(record)) == ("CANCELED", False)


@pytest.mark.parametrize("compete", [True, False])
def test_the_first_error_fails_a_fork(fleet, compete):
    definition = specification(both=fork(compete, slow=LONG, bad=raising(title="Declined")))
    assert reason(fleet, definition) == "bad: Declined (https://example.com/declined, status 402)"


def test_a_wait_takes_an_expression_and_hands_its_input_on(fleet):
    record = fleet.run(specification(pause={"wait": "${ .delay }"}), {"delay": "PT0.2S"})
    pause = latest(record)["pause"]
    assert record["output"] == {"delay": "PT0.2S"}
    assert pause["endTime"] - pause["startTime"] >= 200


def test_a_signal_ends_a_wait_with_its_output(fleet):
    run = fleet.start(specification(approval=LONG))
    until(lambda: statuses(fleet.record(run)))
    orchestrator.signal(run.id, "approval", {"by": "ops"})
    assert run.get(timeout=60) == {"by": "ops"}


def test_the_workflow_times_out_past_any_catch(fleet):
    definition = specification(guard={"try": tasks(long=LONG), "catch": {}})
    definition |= {"timeout": "brief", "use": {"timeouts": {"brief": {"after": {"milliseconds": 200}}}}}
    assert "timed out after 0.2 s" in reason(fleet, definition, status="TIMED_OUT")


def test_the_order_example_adds_shipping_to_the_goods(fleet):
    [name] = orchestrator.register(ROOT / "examples/serverless/order-total.yaml")
    lines = [{"cents": 450, "count": 2, "grams": 800}, {"cents": 1200, "count": 1, "grams": 300}]
    assert output(fleet, name, {"lines": lines}) == {"goods": 2100, "shipping": 790, "total": 2890}


def test_the_race_example_returns_the_first_good_answer(fleet, web):
    [name] = orchestrator.register(ROOT / "examples/serverless/race.yaml")
    web.routes["/users/7"] = lambda request: (200, {"name": "Seven"}) if len(web.requests) > 1 else (503, {})
    assert output(fleet, name, {"base": web.url, "id": 7}) == "Seven"
