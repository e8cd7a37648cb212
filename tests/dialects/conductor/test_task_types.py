"""What Conductor's task types and expressions give."""

import pytest

import orchestrator
from tests.support.conductor import fan_out, fork, latest, loop, simple, statuses, sub, task, wait, workflow


@pytest.fixture
def run(workflows):
    workflows.task("echo", lambda **given: given)
    return workflows.run


def inline(ref, expression, **inputs):
    return task("INLINE", ref, {"expression": expression, **inputs})


def listed(tasks, inputs=None, ref="fan"):
    names = {"dynamicForkTasksParam": "tasks", "dynamicForkTasksInputParamName": "inputs"}
    return [
        task("FORK_JOIN_DYNAMIC", ref, {"tasks": tasks, "inputs": inputs or {}}, **names),
        task("JOIN", f"{ref}_join"),
    ]


GIVEN = {
    "n": 7,
    "cart": [{"sku": "x", "qty": 1}, {"sku": "y", "qty": 5}],
    "a.b": 3,
    "key": "n",
    "text": "${workflow.input.n}",
}


@pytest.mark.parametrize(
    ("written", "value"),
    [
        ("${workflow.input.n}", 7),
        ("${$.workflow.input.n}", 7),
        (" ${workflow.input.n}", " 7"),
        ("${workflow.input.nope.deeper}", None),
        ("is ${workflow.input.nope} ${workflow.input.cart[0]}", 'is null {"sku":"x","qty":1}'),
        ("$${workflow.input.n}", "${workflow.input.n}"),
        ("${workflow.input.${workflow.input.key}}", 7),
        ("${workflow.input.text}", "${workflow.input.n}"),
        ("${}", ""),
        ("${never closed", "${never closed"),
        ('{"a": {"b": ${workflow.input.n}}}', '{"a": {"b": 7}}'),
        ("${workflow.input['a.b']}", 3),
        ("${workflow.input.cart[-1].sku}", "y"),
        ("${workflow.input.cart.length()}", 2),
        ("${workflow.input.cart[*].sku}", ["x", "y"]),
        ("${workflow.input.cart[0:1].sku}", ["x"]),
        ("${workflow.input.cart[?(@.qty > 4)].sku}", ["y"]),
        ("${workflow.input.cart[?(@.qty > 9)].sku}", []),
        ("${workflow.input..qty.sum()}", 6),
        ("${workflow.input.cart[?(@.qty == $.first.output.v)].sku}", ["x"]),
        ("${$.max($.workflow.input.n, $.first.output.v)}", 7),
        ("${$..output.v}", [1]),
        ("${workflow.workflowType} ${workflow.version} ${workflow.status}", "test 1 RUNNING"),
        ("${first.status} ${first.taskType} ${first.input.v}", "COMPLETED echo 1"),
    ],
)
def test_an_expression_gives_the_value_that_it_refers_to(run, written, value):
    assert run(workflow(simple("echo", "first", v=1), simple("echo", v=written)), GIVEN)["output"] == {"v": value}


def test_only_the_formats_own_variables_are_read_and_secrets_are_never_stored(fleet, web):
    headers = {"X-Key": "${workflow.secrets.API_KEY}", "X-Data": "${workflow.input.text}", "Authorization": "Basic abc"}
    call = task("HTTP", "call", {"uri": f"{web.url}/echo?key=${{workflow.secrets.API_KEY}}", "headers": headers})
    env = simple("echo", region="${workflow.env.REGION}", other="${workflow.env.PRIVATE}")
    record = fleet.run(workflow(call, env), {"text": "${workflow.secrets.API_KEY}"})
    sent = web.requests[0]
    assert (sent["headers"]["x-key"], sent["query"]["key"]) == ("s3cr3t-marker",) * 2
    assert sent["headers"]["x-data"] == "${workflow.secrets.API_KEY}"
    assert record["output"] == {"region": "eu-west", "other": None}
    assert latest(record)["call"]["inputData"]["headers"]["Authorization"] == "***"
    assert b"s3cr3t" not in b"".join(fleet.client.hvals(fleet.keep_unpacked(record["workflowId"])))


def test_values_cross_forks_scripts_and_jq_whole(run):
    item = {"id": 2**70 + 1, "price": 0.1, "none": None, "list": [], "object": {}, "text": "Zoë 東京 🚚"}
    script = inline("script", "$.item", item="${fan_join.output._echo_0}")
    query = task("JSON_JQ_TRANSFORM", "query", {"queryExpression": ".item", "item": "${script.output.result}"})
    assert run(workflow(fan_out("echo"), script, query), {"items": [item]})["output"]["result"] == item | {"__index": 0}


def test_a_listed_tasks_inputs_are_resolved_once_and_its_overlay_never(run):
    written = [simple("echo", "own", note="${workflow.input.text}", swap=1)]
    record = run(workflow(listed(written, {"own": {"swap": "${workflow.input.text}"}})), GIVEN)
    assert record["output"] == {"own": {"note": "${workflow.input.n}", "swap": "${workflow.input.n}"}}
    handed_over = {"tasks": [simple("echo", "given", n="${workflow.input.n}")], "n": 7}
    after = simple("echo", "after", n="${given.output.n}")
    assert run(workflow(listed("${workflow.input.tasks}"), after), handed_over)["output"] == {"n": 7}


def test_a_dynamic_fork_runs_in_its_legacy_form(run):
    plan = {"dynamicTasks": [{"taskName": "echo", "referenceName": "one", "input": {"v": 1}}]}
    fan = task("FORK_JOIN_DYNAMIC", "fan", {"plan": plan}, dynamicForkJoinTasksParam="plan")
    assert run(workflow(fan, task("JOIN", "join")))["output"] == {"one": {"v": 1}}


@pytest.mark.parametrize(
    ("tasks", "cause"),
    [
        ([simple("echo", "twin")] * 2, "'twin' has the reference name of another task"),
        ([simple("echo", "fan_join")], "'fan_join' has the reference name of another task"),
        ([{"name": "echo"}], "task 0 should be an object with a taskReferenceName"),
        ([task("KAFKA_PUBLISH", "k")], "we do not run the task type 'KAFKA_PUBLISH'"),
        ([task("FORK_JOIN", "f")], "cannot generate a FORK_JOIN"),
        ("text", "'tasks' should be a list"),
    ],
)
def test_bad_generated_tasks_fail_the_fork(run, tasks, cause):
    record = run(workflow(listed("${workflow.input.tasks}")), {"tasks": tasks})
    assert statuses(record).keys() == {"fan"} and cause in record["reasonForIncompletion"]


def test_generated_names_never_collide(run):
    beside = fork(fan_out("echo", [1], ref="a"), fan_out("echo", [2], ref="b"))
    output = run(workflow(simple("echo", "_c_echo_0"), beside, fan_out("echo", [3], ref="c")))
    names = [one["referenceTaskName"] for one in output["tasks"] if one["taskType"] == "echo"]
    assert sorted(names) == ["_b_echo_0", "_c_echo_0", "_c_echo__0", "_echo_0"]


def test_switch_and_decision_pick_a_case_and_exclusive_join_follows_it(run):
    cases = {"true": [simple("echo", "big", v=1)], "1": []}
    tasks = [
        task("SWITCH", "switch", {"n": 5}, evaluatorType="graaljs", expression="$.n > 3", decisionCases=cases),
        task("EXCLUSIVE_JOIN", "merge", joinOn=["other", "big"]),
        task(
            "DECISION",
            "old",
            {"v": 1},
            caseValueParam="v",
            decisionCases={"1": []},
            defaultCase=[simple("echo", "other")],
        ),
    ]
    outputs = {ref: one["outputData"] for ref, one in latest(run(workflow(tasks))).items()}
    chosen = {"evaluationResult": ["true"], "selectedCase": "true"}
    assert outputs == {"switch": chosen, "big": {"v": 1}, "merge": {"v": 1}, "old": {"caseOutput": ["1"]}, "other": {}}


def test_a_loop_reads_its_body_and_keeps_its_last_passes(run):
    body = simple("echo", "count", n="${loop.output.iteration}")
    counting = loop("loop", body, loopCondition="$.count.n < $.most") | {"inputParameters": {"most": 3, "keepLastN": 2}}
    record = run(workflow(counting))
    assert latest(record)["loop"]["outputData"] == {"iteration": 3, "2": {"count": {"n": 2}}, "3": {"count": {"n": 3}}}
    assert (record["output"], latest(record)["count__3"]["iteration"]) == ({"n": 3}, 3)


def test_a_loop_sees_variables_change(run):
    body = [
        inline("next", "$.left - 1", left="${workflow.variables.left}"),
        task("SET_VARIABLE", "set", {"left": "${next.output.result}"}),
    ]
    countdown = loop("loop", body, loopCondition="$.left > 0") | {
        "inputParameters": {"left": "${workflow.variables.left}"}
    }
    record = run(workflow(countdown, variables={"left": 3, "kept": True}))
    assert (record["variables"], latest(record)["loop"]["outputData"]["iteration"]) == ({"left": 0, "kept": True}, 3)


def test_dynamic_picks_a_task_and_a_lambda_has_javas_methods(run):
    picked = task("DYNAMIC", "pick", {"worker": "echo", "list": [4, 5]}, dynamicTaskNameParam="worker")
    script = task(
        "LAMBDA", "old", {"scriptExpression": "return $.map.get('list').get(1) + $.map.size()", "map": "${pick.output}"}
    )
    record = run(workflow(picked, script))
    assert (record["output"], latest(record)["pick"]["taskType"]) == ({"result": 7}, "echo")


def test_sub_workflow_versions_and_start_workflow(run, workflows):
    workflows.register(*(workflow(simple("echo", edition=n), name="child", version=n) for n in (1, 10, 2)))
    pinned = task("SUB_WORKFLOW", "pinned", subWorkflowParam={"name": "child", "version": 2})
    start = task("START_WORKFLOW", "start", {"startWorkflow": {"name": "child", "version": "1"}})
    tasks = latest(run(workflow(pinned, sub("highest", "child"), start)))
    assert (tasks["pinned"]["outputData"]["edition"], tasks["highest"]["outputData"]["edition"]) == (2, 10)
    assert orchestrator.get_run(tasks["start"]["outputData"]["workflowId"])["output"] == {"edition": 1}


def test_a_failed_run_still_has_its_output_parameters(run):
    stop = task("TERMINATE", "stop", {"terminationStatus": "FAILED", "terminationReason": "refused"})
    outputs = {"status": "${workflow.status}", "why": "${workflow.reasonForIncompletion}"}
    record = run(workflow(sub("call", workflow(stop, name="child")), outputParameters=outputs))
    assert record["output"] == {"status": "FAILED", "why": "call > stop: refused"}


@pytest.mark.parametrize(("duration", "seconds"), [("1d 2 hrs 3m 4 Seconds", 93784), ("90s", 90)])
def test_a_wait_lasts_its_duration(run, duration, seconds):
    waited = latest(run(workflow(wait("pause", duration))))["pause"]
    assert 0 <= waited["endTime"] - waited["startTime"] - seconds * 1000 < 5000


@pytest.mark.parametrize("until", ["2100-01-01 00:00 UTC", "2099-12-31 16:00 PST", "2100-01-01 04:00 GMT+04:00"])
def test_a_wait_ends_at_its_until(run, until):
    ended = latest(run(workflow(task("WAIT", "pause", {"until": until}))))["pause"]["endTime"]
    assert 0 <= ended - 4102444800000 < 5000


def test_the_input_template_fills_what_is_absent_or_null(run):
    definition = workflow(simple("echo", given="${workflow.input}"), inputTemplate={"a": 1, "b": 2, "c": 3})
    assert run(definition, {"a": None, "b": 0})["output"] == {"given": {"a": 1, "b": 0, "c": 3}}


def test_a_join_with_no_join_on_waits_for_every_branch(run):
    cases = {"1": [wait("slow", "1h"), simple("echo", "chosen", v=1)]}
    switch = task("SWITCH", "switch", {"v": 1}, evaluatorType="value-param", expression="v", decisionCases=cases)
    record = run(workflow(fork(switch, simple("echo", "quick", v=2))[0], task("JOIN", "join")))
    assert record["output"] == {"chosen": {"v": 1}, "quick": {"v": 2}}


def test_a_secret_in_a_tasks_error_is_not_logged(fleet):
    record = fleet.run(workflow(simple("boom", message="bad key ${workflow.secrets.API_KEY}")))
    log = fleet.processes[1].log.read_text()
    assert record["reasonForIncompletion"] == "boom: RuntimeError: bad key ***"
    assert "bad key ***" in log and "s3cr3t" not in log


def test_a_failure_workflow_that_fails_starts_no_other(run, workflows):
    refund = workflows.task("refund", RuntimeError("down"))
    workflows.register(workflow(simple("refund"), name="again", failureWorkflow="again"))
    assert (run("again")["status"], len(refund.calls)) == ("FAILED", 2)


def test_a_value_in_the_url_of_a_listed_tasks_input_stays_a_value(run, workflows):
    api = workflows.http("*")
    inputs = {"call": {"uri": "https://api.example/?q=${workflow.input.q}"}}
    run(workflow(listed([task("HTTP", "call")], inputs)), {"q": "a&admin=1"})
    assert [request.url for request in api.calls] == ["https://api.example/?q=a%26admin%3D1"]
