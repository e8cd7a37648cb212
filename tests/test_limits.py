"""Input past a limit gets a quick refusal that names the limit."""

import pytest

from orchestrator import InvalidDefinition, dialects
from orchestrator.actions import http, javascript, jq
from orchestrator.plan import Fault
from tests.support.conductor import fan_out, fork, loop, simple, sub, task, workflow


def test_too_large_a_definition_is_refused():
    with pytest.raises(InvalidDefinition, match=r"limit of 5 MB \(ORCHESTRATOR_MAX_DEFINITION_BYTES\)"):
        dialects.load([workflow(simple("echo", padding="x" * 5 * 2**20))])


def nested(depth):
    tasks = [simple("echo")]
    for level in range(depth):
        tasks = fork(tasks, ref=f"f{level}")
    return workflow(tasks)


def test_too_deep_a_definition_is_refused(workflows):
    workflows.task("echo")
    assert workflows.run(nested(64))["status"] == "COMPLETED"
    with pytest.raises(InvalidDefinition, match="limit of 64"):
        dialects.load([nested(65)])


def test_sub_workflows_that_nest_too_deep_fail_the_run(workflows):
    workflows.register(workflow(sub("deeper", "again"), name="again"))
    assert workflows.run("again")["reasonForIncompletion"].endswith("limit of 64 (ORCHESTRATOR_MAX_NESTING)")


def test_too_wide_a_fork_fails_the_run(workflows, setting):
    setting("max_branches", 3)
    reason = workflows.run(workflow(fan_out("NOOP", [1, 2, 3, 4])))["reasonForIncompletion"]
    assert reason == "fan: a fork of 4 branches is past the limit of 3 (ORCHESTRATOR_MAX_BRANCHES)"


def test_too_many_steps_fail_the_run(workflows, setting):
    setting("max_steps", 3000)
    endless = loop("loop", task("NOOP", "idle", optional=True), loopCondition="true")
    assert "limit of 3,000 (ORCHESTRATOR_MAX_STEPS)" in workflows.run(workflow(endless))["reasonForIncompletion"]


def test_too_large_a_result_fails_the_run(workflows, setting):
    setting("max_value_bytes", 2000)
    workflows.task("large", "x" * 2000)
    assert "ORCHESTRATOR_MAX_VALUE_BYTES" in workflows.run(workflow(simple("large")))["reasonForIncompletion"]


def test_too_large_an_http_body_fails_the_request(setting, web):
    setting("max_value_bytes", 2000)
    web.routes["/large"] = lambda request: (200, b"x" * 2001)
    with pytest.raises(Fault, match="ORCHESTRATOR_MAX_VALUE_BYTES"):
        http.send(http.Request(url=f"{web.url}/large"))


@pytest.mark.parametrize(
    "run",
    [
        lambda: javascript.evaluate(["let all = []; while (true) all.push(new Array(1e6).fill(1))"], {}),
        lambda: jq.evaluate('"x" * 1e9 | length', None),
    ],
)
def test_a_script_that_takes_too_much_memory_fails(run):
    with pytest.raises(Fault, match="memory is past the limit of 256 MB"):
        run()


def test_a_runaway_script_fails_alone(bare_fleet):
    bare_fleet.start_worker("threads", 4, env={"ORCHESTRATOR_MAX_SCRIPT_SECONDS": "0.5"})
    scripts = [
        task("INLINE", "spin", {"expression": "while (true) { try { for (;;); } catch {} }"}),
        task("INLINE", "regex", {"expression": "/(a+)+$/.test('a'.repeat(64) + '!')"}),
        task("JSON_JQ_TRANSFORM", "query", {"queryExpression": "0 | until(. < 0; . + 1)"}),
    ]
    runs = [bare_fleet.start(workflow(script)) for script in scripts]
    assert bare_fleet.run(workflow(task("INLINE", "sum", {"expression": "1 + 1"})))["output"] == {"result": 2}
    for run in runs:
        assert "computing time is past the limit of 0.5 s" in bare_fleet.finish(run)["reasonForIncompletion"]
