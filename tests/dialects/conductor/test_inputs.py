"""What reaches a task: parts of secrets, references that find nothing, typed values and a fork's shared inputs."""

from datetime import UTC, date, datetime
from decimal import Decimal

import pytest
import redis
from celery import shared_task

import orchestrator
from orchestrator import Refused, dialects
from tests.support.conductor import defined, fan_out, latest, loop, simple, sub, task, workflow

ABSENT = "${workflow.input.absent}"
LOGIN = '{"user": "sam-the-user", "pin": "0000-0000", "ports": [25, 587]}'


@pytest.fixture
def pay(workflows):
    return workflows.task("pay", {"paid": True})


def sharing(fork, **inputs):
    return [fork[0] | {"inputParameters": fork[0]["inputParameters"] | inputs}, fork[1]]


def stored_bytes(workflows, record):
    with redis.Redis(unix_socket_path=workflows._url.partition("://")[2]) as client:
        return b"".join(client.hvals(f"orchestrator:run:{record['workflowId']}"))


@pytest.mark.parametrize("kind", ["secrets", "env"])
@pytest.mark.parametrize(
    ("path", "value"),
    [
        ("login", LOGIN),
        ("login.user", "sam-the-user"),
        ("login['ports'][1]", 587),
        ("login.ports.length()", 2),
        ("login..user", ["sam-the-user"]),
        ("login.nobody", None),
        ("plain.user", None),
        ("plain[*]", None),
        ("unset.user", None),
    ],
)
def test_a_path_picks_its_part_of_a_variable(workflows, pay, monkeypatch, kind, path, value):
    prefix = "CONDUCTOR_SECRET" if kind == "secrets" else "CONDUCTOR_ENV"
    monkeypatch.setenv(f"{prefix}_login", LOGIN)
    monkeypatch.setenv(f"{prefix}_plain", "not JSON")
    workflows.run(workflow(simple("pay", v=f"${{workflow.{kind}.{path}}}")))
    assert pay.calls[0].get("v") == value


@shared_task(name="convert")
def convert(currency="EUR"):
    return {"currency": currency}


def ways_to_convert(value):
    """Each hands the value to `convert`, and ends with its output."""
    child = workflow(simple("convert", currency="${workflow.input.order.currency}"), name="child")
    script = task("INLINE", "script", {"expression": "({currency: $.given.currency})", "given": "${workflow.input}"})
    return {
        "direct": [simple("convert", currency=value)],
        "child": [sub("call", child, order={"currency": value})],
        "variable": [task("SET_VARIABLE", "set", {"c": value}), simple("convert", currency="${workflow.variables.c}")],
        "item": fan_out("convert", [{"currency": value}]),
        "shared": sharing(fan_out("convert", [{}]), currency=value),
        "template": [defined(simple("convert"), inputTemplate={"currency": value})],
        "input": [sub("call", child, c=value), simple("convert", currency="${call.input.c}")],
        "output": [
            sub("call", child | {"outputParameters": {"c": value}}, currency=value),
            simple("convert", currency="${call.output.c}"),
        ],
        "script": [script, simple("convert", currency="${script.output.result.currency}")],
    }


@pytest.mark.parametrize("way", ways_to_convert(None))
@pytest.mark.parametrize(("given", "currency"), [({}, "EUR"), ({"currency": None}, None), ({"currency": "USD"}, "USD")])
def test_a_reference_that_finds_nothing_leaves_the_default(workflows, way, given, currency):
    record = workflows.run(workflow(ways_to_convert("${workflow.input.currency}")[way]), given)
    last = [one for one in record["tasks"] if one["taskType"] != "JOIN"][-1]
    assert last["outputData"]["currency"] == currency


@pytest.mark.parametrize(
    "path", ["workflow.variables.unset", "workflow.secrets.UNSET", "workflow.env.UNSET", "later.output.v"]
)
def test_what_was_never_set_leaves_the_default(workflows, path):
    record = workflows.run(workflow(simple("convert", currency=f"${{{path}}}"), task("NOOP", "later")))
    assert latest(record)["convert"]["outputData"] == {"currency": "EUR"}


def test_values_keep_their_types_on_every_way(workflows, pay):
    value = {"amount": Decimal("0.10"), "day": date(2027, 1, 31), "raw": b"\xff"}
    workflows.register(workflow(simple("pay", v="${workflow.input.v}"), name="child"))
    given = "${workflow.input.v}"
    listed = [simple("pay", "handed", v=value)]
    tasks = [
        task("SET_VARIABLE", "set", {"v": given}),
        simple("pay", "variable", v="${workflow.variables.v}"),
        sub("child", "child", v=given),
        task("START_WORKFLOW", "start", {"startWorkflow": {"name": "child", "input": {"v": given, "w": ABSENT}}}),
        loop("each", simple("pay", "looped", v="${each.output.loopItem}"), items=[given]),
        defined(simple("pay", "templated"), inputTemplate={"v": given}),
        fan_out("pay", [{"v": given}], ref="items"),
        sharing(fan_out("pay", [{}], ref="shared"), v=given),
        task("FORK_JOIN_DYNAMIC", "listed", {"tasks": "${workflow.input.tasks}", "inputs": {}})
        | {"dynamicForkTasksParam": "tasks", "dynamicForkTasksInputParamName": "inputs"},
        task("JOIN", "join"),
        task("INLINE", "same", {"evaluatorType": "value-param", "expression": "v", "v": given}),
        simple("pay", "picked", v="${same.output.result}"),
    ]
    workflows.run(workflow(tasks), {"v": value, "tasks": listed})
    assert [repr(call["v"]) for call in pay.calls] == [repr(value)] * 9


def test_a_wait_takes_a_datetime(workflows):
    waiting = workflow(task("WAIT", "pause", {"until": "${workflow.input.at}"}))
    record = workflows.run(waiting, {"at": datetime(2100, 1, 1, tzinfo=UTC)})
    assert 0 <= record["endTime"] - 4102444800000 < 5000


def test_a_forks_other_inputs_reach_every_branch_under_its_item(workflows, pay):
    items = [{"account": "a"}, {"account": "b", "dry_run": False}, {"dry_run": ABSENT}, "d"]
    workflows.run(
        workflow(sharing(fan_out("pay", items, maxParallelism=1), dry_run="${workflow.input.dry}")), {"dry": True}
    )
    assert pay.calls == [
        {"account": "a", "dry_run": True, "__index": 0},
        {"account": "b", "dry_run": False, "__index": 1},
        {"dry_run": True, "__index": 2},
        {"input": "d", "dry_run": True, "__index": 3},
    ]


def test_shared_inputs_reach_every_form_of_fork_and_no_later_fork(workflows, pay):
    workflows.register(workflow(simple("pay", a="${workflow.input.a}"), name="child"))
    given = {"tasks": [simple("pay", "one", b="own", c="own")], "inputs": {"one": {"c": "overlay"}}}
    legacy = {"plan": {"dynamicTasks": [{"taskName": "pay", "referenceName": "two", "input": {"b": "own"}}]}}
    shared = dict.fromkeys("abc", "shared")
    tasks = [
        task("FORK_JOIN_DYNAMIC", "listed", given | shared)
        | {"dynamicForkTasksParam": "tasks", "dynamicForkTasksInputParamName": "inputs"},
        task("JOIN", "first"),
        task("FORK_JOIN_DYNAMIC", "legacy", legacy | shared, dynamicForkJoinTasksParam="plan"),
        task("JOIN", "second"),
        sharing(fan_out(workflow="child", items=[{}], ref="children"), **shared),
        fan_out("pay", [{}], ref="bare"),
    ]
    workflows.run(workflow(tasks))
    assert pay.calls == [shared | {"b": "own", "c": "overlay"}, shared | {"b": "own"}, {"a": "shared"}, {"__index": 0}]


def test_each_branch_reads_a_shared_secret_and_its_own_id(workflows, pay, monkeypatch):
    monkeypatch.setenv("CONDUCTOR_SECRET_login", LOGIN)
    fan = sharing(fan_out("pay", [1, 2]), pin="${workflow.secrets.login.pin}", key="${CPEWF_TASK_ID}")
    record = workflows.run(workflow(fan))
    assert [call["pin"] for call in pay.calls] == ["0000-0000"] * 2
    assert {call["key"] for call in pay.calls} == {latest(record)[f"_pay_{n}"]["taskId"] for n in (0, 1)}
    assert b"0000-0000" not in stored_bytes(workflows, record)


def test_a_value_in_a_shared_url_stays_a_value(workflows):
    api = workflows.http("*")
    fan = sharing(fan_out("HTTP", [{}]), uri="https://api.example/?q=${workflow.input.q}")
    workflows.run(workflow(fan), {"q": "a&admin=1"})
    assert [request.url for request in api.calls] == ["https://api.example/?q=a%26admin%3D1"]


def test_a_version_that_comes_as_data_is_not_resolved(workflows, pay):
    workflows.register(workflow(simple("pay"), name="child"))
    fan = sharing(fan_out(workflow="child", items=[{}]), forkTaskWorkflowVersion="${workflow.input.version}")
    record = workflows.run(workflow(fan), {"version": "${workflow.version}"})
    assert "has no version ${workflow.version}" in record["reasonForIncompletion"]


def test_a_large_shared_input_is_not_stored_for_each_branch(workflows, pay):
    rates = "x" * 50_000
    fan = sharing(fan_out("pay", list(range(30))), rates="${workflow.input.rates}")
    record = workflows.run(workflow(fan), {"rates": rates})
    assert [call["rates"] for call in pay.calls] == [rates] * 30
    assert latest(record)["_pay_0"]["inputData"]["rates"] == "${fan.input.rates}"
    assert len(stored_bytes(workflows, record)) < 5 * len(rates)


def test_a_workflow_declares_its_inputs_and_its_failure_workflows():
    child = workflow(simple("pay"), name="child", failureWorkflow="tell")
    parent = workflow(
        sub("call", child), failureWorkflow="refund", failureWorkflowVersion=2, inputParameters=["dry_run"]
    )
    plan = dialects.load([parent])[0].plan
    assert (plan.inputs, plan.requires) == (("dry_run",), {("refund", "2"), ("tell", None)})


def test_a_start_whose_failure_workflow_is_not_registered_is_refused(workflows, pay):
    with pytest.raises(orchestrator.NotFound, match="refund"):
        workflows.run(workflow(simple("pay"), failureWorkflow="refund"))
    assert not pay.calls


def test_a_failure_workflow_may_be_named_by_the_input(workflows, pay):
    workflows.task("ship", RuntimeError("lost"))
    workflows.register(workflow(simple("pay"), name="refund"))
    workflows.run(workflow(simple("ship"), failureWorkflow="${workflow.input.undo}"), {"undo": "refund"})
    assert len(pay.calls) == 1


def test_a_secret_in_a_template_is_not_handed_to_a_child_as_its_reference(workflows):
    call = sub("child", workflow(simple("echo"))) | {
        "taskDefinition": {"inputTemplate": {"key": "${workflow.secrets.KEY}"}}
    }
    assert "a secret is never stored" in workflows.run(workflow(call))["reasonForIncompletion"]


@pytest.mark.parametrize("charge", ["charge", "'charge'"])
def test_a_failure_workflow_reads_the_failed_runs_tasks_by_name(workflows, charge):
    workflows.task("charge", OSError(), {"id": "T-1"})
    workflows.task("pack", {"box": 1}, {"box": 2})
    workflows.task("ship", OSError())
    refund = workflows.task("refund", {})
    paths = {
        "id": f"[{charge}].output.id",
        "amount": f"[{charge}].input.amount",
        "first": "[0].status",
        "boxes": "[pack].output.box",
        "box": "[pack__1].outputData.box",
        "unreached": "[notify].output.id",
    }
    given = {key: f"${{workflow.input.failedWorkflow.tasks{path}}}" for key, path in paths.items()}
    workflows.register(workflow(task("SIMPLE", "refund", given), name="undo"))
    charging = defined(task("SIMPLE", "charge", {"amount": 40}), retryCount=1)
    packing = task("DO_WHILE", "each", loopCondition="$.each.iteration < 2", loopOver=[simple("pack")])
    workflows.run(workflow(charging, packing, simple("ship"), simple("notify"), failureWorkflow="undo"))
    assert refund.calls == [{"id": "T-1", "amount": 40, "first": "FAILED", "boxes": 2, "box": 1, "unreached": None}]


@pytest.mark.parametrize("written", ["${workflow.input.handler}", "$workflow.input.handler"])
def test_an_input_may_name_the_failure_workflow(workflows, written):
    workflows.task("ship", OSError())
    refund = workflows.task("refund", {})
    workflows.register(workflow(simple("refund"), name="undo"))
    workflows.run(workflow(simple("ship"), failureWorkflow=written), {"handler": "undo"})
    assert len(refund.calls) == 1


def test_an_input_that_the_workflow_reads_is_not_a_misspelling_of_a_declared_one(workflows, pay):
    definition = workflow(task("SIMPLE", "pay", {"id": "${workflow.input.orderId}"}), inputParameters=["order_id"])
    workflows.run(definition, {"orderId": 7})
    assert pay.calls == [{"id": 7}]
    with pytest.raises(Refused, match="'ordreId'"):
        workflows.run(definition, {"ordreId": 7})
