"""A DYNAMIC task that names a system task."""

import pytest

from tests.support.conductor import fork, latest, simple, task, workflow


@pytest.fixture
def run(workflows):
    workflows.task("echo", lambda **given: given)

    def run(kind, inputs, *after, given=None, **options):
        picked = task("DYNAMIC", "pick", {"kind": "${workflow.input.kind}"} | inputs, dynamicTaskNameParam="kind")
        return workflows.run(workflow(picked, *after), {"kind": kind} | (given or {}), **options)

    return run


def test_http_keeps_a_value_in_its_url_a_value(run, workflows):
    api = workflows.http("*", {"ok": 1})
    record = run("HTTP", {"uri": "https://api.example/?q=${workflow.input.q}"}, given={"q": "a&b"})
    assert (record["output"]["response"]["body"], api.calls[0].url) == ({"ok": 1}, "https://api.example/?q=a%26b")


@pytest.mark.parametrize(
    ("kind", "inputs", "output"),
    [
        ("INLINE", {"expression": "$.n + 1", "n": 1}, {"result": 2}),
        ("JSON_JQ_TRANSFORM", {"queryExpression": ".n", "n": 1}, {"result": 1, "resultList": [1]}),
        ("NOOP", {}, {}),
    ],
)
def test_a_named_script_task_gives_its_result(run, kind, inputs, output):
    record = run(kind, inputs)
    assert (record["status"], record["output"]) == ("COMPLETED", output)


def test_a_named_set_variable_sets_it(run):
    assert run("SET_VARIABLE", {"total": 5})["variables"] == {"total": 5}


def test_a_named_start_workflow_starts_its_run(run, workflows):
    started = workflows.task("started", {})
    workflows.register(workflow(simple("started", n="${workflow.input.n}"), name="child"))
    run("START_WORKFLOW", {"startWorkflow": {"name": "child", "input": {"n": 1}}})
    assert started.calls == [{"n": 1}]


@pytest.mark.parametrize(
    ("kind", "inputs", "cause"),
    [("FORK_JOIN", {}, "cannot run a FORK_JOIN"), ("SUB_WORKFLOW", {"k": "${workflow.secrets.K}"}, "never stored")],
)
def test_a_task_that_it_cannot_run_fails_with_the_cause(run, kind, inputs, cause):
    assert cause in run(kind, inputs)["reasonForIncompletion"]


def test_a_named_sub_workflow_runs_the_registered_version(run, workflows):
    children = (workflow(simple("echo", edition=n, got="${workflow.input}"), name="child", version=n) for n in (1, 2))
    workflows.register(*children)
    record = run("SUB_WORKFLOW", {"subWorkflowName": "child", "subworkflowVersion": 1, "n": 5})
    step = latest(record)["pick"]
    assert record["output"] == {"edition": 1, "got": {"n": 5}, "subWorkflowId": step["subWorkflowId"]}
    assert step["taskType"] == "SUB_WORKFLOW"


def test_a_sub_workflow_that_fails_is_retried_from_its_failure(run, workflows):
    pay, ship = workflows.task("pay", {}), workflows.task("ship", RuntimeError("lost"), {})
    record = run("SUB_WORKFLOW", {"subWorkflowDefinition": workflow(simple("pay"), simple("ship"), name="child")})
    assert record["reasonForIncompletion"] == "pick > ship: RuntimeError: lost"
    assert (workflows.retry(record)["status"], len(pay.calls), len(ship.calls)) == ("COMPLETED", 1, 2)


def test_a_named_wait_lasts_its_duration(run):
    timed = run("WAIT", {"duration": "1h"})
    assert (timed["endTime"] - timed["startTime"]) // 60_000 == 60


def test_a_human_task_waits_for_its_signal(run):
    with pytest.raises(AssertionError, match="waiting for a signal to 'pick'"):
        run("HUMAN", {})


def test_a_named_terminate_ends_the_run(run):
    record = run("TERMINATE", {"terminationStatus": "COMPLETED", "workflowOutput": {"early": True}}, simple("echo"))
    assert (record["output"], [one["status"] for one in record["tasks"]]) == ({"early": True}, ["COMPLETED"])


def test_a_named_system_task_may_open_a_branch_on_real_workers(fleet, web):
    child = workflow(simple("echo", v=1), name="child")
    poll = {"uri": f"{web.url}/echo", "terminationCondition": "false", "pollingInterval": 0, "maxPollCount": 3}
    kinds = {
        "SUB_WORKFLOW": {"subWorkflowDefinition": child},
        "SET_VARIABLE": {"total": 5},
        "WAIT": {"duration": "0s"},
        "HTTP_POLL": poll,
    }
    branches = [
        task("DYNAMIC", kind.lower(), {"kind": kind} | inputs, dynamicTaskNameParam="kind", optional=True)
        for kind, inputs in kinds.items()
    ]
    record = fleet.run(workflow(fork(*branches)))
    assert [latest(record)[kind.lower()]["taskType"] for kind in kinds] == list(kinds)
    assert (record["output"]["sub_workflow"]["v"], record["variables"], len(web.requests)) == (1, {"total": 5}, 3)


def test_a_named_http_poll_repeats_until_its_condition_holds(run, workflows):
    workflows.http("*", {"n": 1}, {"n": 2})
    record = run("HTTP_POLL", {"uri": "https://api.example/", "terminationCondition": "$.output.response.body.n > 1"})
    assert record["output"]["response"]["body"] == {"n": 2}
