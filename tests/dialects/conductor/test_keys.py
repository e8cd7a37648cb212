"""Every key of Conductor's is run, refused by name, or on the list of those that cannot change a result."""

import logging

import pytest

import orchestrator
from orchestrator import InvalidDefinition, dialects
from orchestrator.dialects.conductor import keys, models, web
from orchestrator.plan import Source
from tests.support.conductor import defined, latest, simple, sub, task, wait, workflow
from tests.support.fleet import ROOT

AUDIT = "ownerApp createTime updateTime createdBy updatedBy"
# The fields of Conductor 3.30's classes, and what Orkes's reference adds.
UPSTREAM = {
    "workflow": f"""name description version tasks inputParameters outputParameters failureWorkflow schemaVersion
        failureWorkflowVersion restartable workflowStatusListenerEnabled workflowStatusListenerSink ownerEmail
        timeoutPolicy timeoutSeconds variables inputTemplate rateLimitConfig inputSchema outputSchema enforceSchema
        metadata cacheConfig maskedFields tags {AUDIT}""",
    "task": """name taskReferenceName description inputParameters inputExpression type dynamicTaskNameParam
        caseValueParam caseExpression scriptExpression decisionCases dynamicForkJoinTasksParam dynamicForkTasksParam
        dynamicForkTasksInputParamName defaultCase forkTasks startDelay subWorkflowParam joinOn sink optional
        taskDefinition rateLimited defaultExclusiveJoinTask asyncComplete loopCondition loopOver items retryCount
        evaluatorType expression onStateChange joinStatus cacheConfig permissive joinMode metadata""",
    "task definition": f"""name description retryCount timeoutSeconds inputKeys outputKeys runtimeMetadata
        timeoutPolicy retryLogic retryDelaySeconds responseTimeoutSeconds concurrentExecLimit inputTemplate
        rateLimitPerFrequency rateLimitFrequencyInSeconds isolationGroupId executionNameSpace ownerEmail
        pollTimeoutSeconds backoffScaleFactor maxRetryDelaySeconds backoffJitterMs baseType totalTimeoutSeconds
        taskStatusListenerEnabled inputSchema outputSchema enforceSchema tags {AUDIT}""",
    "subWorkflowParam": "name version taskToDomain workflowDefinition idempotencyKey idempotencyStrategy priority",
    "startWorkflow": """name version correlationId input taskToDomain workflowDef externalInputPayloadStoragePath
        priority createdBy idempotencyKey idempotencyStrategy""",
    "HTTP": """uri method vipAddress appName headers body accept contentType connectionTimeOut readTimeOut encode
        hedgingConfig acceptedStatusCodes outputFilter terminationCondition pollingInterval pollingStrategy
        maxPollCount""",
    "WAIT": "duration until yield",
    "HUMAN": "displayName userFormTemplate assignments autoClaim assignmentCompletionStrategy taskTriggers",
}


def fields_of(model):
    return {field.alias for field in model.model_fields.values()}


READ = {
    "workflow": fields_of(models.Definition),
    "task": fields_of(models.Task),
    "task definition": fields_of(models.TaskDefinition),
    "subWorkflowParam": fields_of(models.SubWorkflowParam),
    "startWorkflow": {"name", "version", "correlationId", "input", "workflowDef", "taskToDomain"},
    "HTTP": fields_of(web.Poll) | {"encode", "outputFilter"},
    "WAIT": {"duration", "until"},
    "HUMAN": {"assignmentCompletionStrategy"},
}
ECHO = simple("echo", v=1)


def having(part, extra):
    """A workflow in which that part has those keys."""
    if part == "workflow":
        return workflow(ECHO, **extra)
    tasks = {
        "task": ECHO | extra,
        "task definition": defined(ECHO, **extra),
        "subWorkflowParam": task("SUB_WORKFLOW", "t", subWorkflowParam={"name": "child"} | extra),
        "startWorkflow": task("START_WORKFLOW", "t", {"startWorkflow": {"name": "child"} | extra}),
        "HTTP": task("HTTP", "t", {"uri": "https://api.example/"} | extra),
        "WAIT": task("WAIT", "t", {"duration": "1s"} | extra),
        "HUMAN": task("HUMAN", "t", {"__humanTaskDefinition": extra}),
    }
    return workflow(tasks[part])


@pytest.mark.parametrize("part", UPSTREAM)
def test_every_key_has_one_fate(part):
    fates = (READ[part], keys.INERT[part], keys.REFUSED.get(part, ()))
    assert [key for key in UPSTREAM[part].split() if sum(key in fate for fate in fates) != 1] == []


@pytest.mark.parametrize(("part", "key"), [(part, key) for part, found in keys.REFUSED.items() for key in found])
def test_a_refused_key_is_named_unless_it_is_empty_or_stored(part, key):
    with pytest.raises(InvalidDefinition, match=f"we do not run {key}"):
        dialects.load([having(part, {key: {"a": "b"}})])
    assert dialects.warnings_of(dialects.load([having(part, {key: {}})])) == []
    assert dialects.rebuild(Source("conductor", having(part, {key: {"a": "b"}}))).name == "test"


@pytest.mark.parametrize("part", keys.INERT)
def test_the_other_keys_are_accepted_and_documented(part):
    warnings = dialects.warnings_of(dialects.load([having(part, dict.fromkeys(keys.INERT[part], "set"))]))
    assert all(one.cause.startswith("has no effect") for one in warnings)
    page = (ROOT / "docs/conductor.md").read_text()
    assert [key for key in (*keys.INERT[part], *keys.REFUSED.get(part, ())) if f"`{key}`" not in page] == []


@pytest.mark.parametrize(
    ("part", "extra", "cause"),
    [
        ("workflow", {"rateLimitConfig": {"concurrentExecLimit": 1, "policy": "REJECT"}}, "REJECT"),
        ("workflow", {"rateLimitConfig": {"concurrentExecLimit": "many"}}, "concurrentExecLimit"),
        ("workflow", {"maskedFields": "pin"}, "a list of keys"),
        ("workflow", {"inputSchema": {"name": "elsewhere"}}, "no registry"),
        ("task", {"inputExpression": {"expression": "workflow.input"}}, "not both"),
        ("task", {"inputParameters": {}, "inputExpression": {"expression": "a[", "type": "JQ"}}, "JSON_PATH"),
        ("task", {"inputParameters": {}, "inputExpression": {"expression": "workflow.secrets.K"}}, "never stored"),
    ],
)
def test_a_key_that_was_skipped_is_checked_but_a_stored_definition_still_builds(part, extra, cause):
    with pytest.raises(InvalidDefinition, match=cause):
        dialects.load([having(part, extra)])
    assert dialects.rebuild(Source("conductor", having(part, extra))).name == "test"


@pytest.fixture
def run(workflows):
    workflows.task("echo", lambda **given: given)
    return workflows.run


def test_input_expression_selects_the_whole_input(run):
    selected = workflow(simple("echo") | {"inputExpression": {"expression": "workflow.input.order"}})
    assert run(selected, {"order": {"id": 7}})["output"] == {"id": 7}
    assert "should select an object, and gives null" in run(selected)["reasonForIncompletion"]


def test_an_inline_child_may_name_a_task_that_it_lacks(run):
    child = workflow(simple("echo", k=1, n="${outer.output.n}"), name="child")
    assert "there is no task 'outer'" in dialects.warnings_of(dialects.load([workflow(sub("s", child))]))[0].cause
    assert run(workflow(sub("s", child)))["output"]["k"] == 1
    assert (
        run(workflow(sub("s", "") | {"subWorkflowParam": {"workflowDefinition": "${workflow.input}"}}), child)[
            "output"
        ]["k"]
        == 1
    )


def test_a_task_definition_with_only_a_name_has_the_defaults(workflows):
    flaky = workflows.task("flaky", RuntimeError())
    workflows.register({"name": "flaky"}, {"name": "other", "description": "", "ownerEmail": "a@b.example"})
    workflows.run(workflow(simple("flaky")))
    assert len(flaky.calls) == 4


def test_a_human_task_is_completed_by_a_signal(run):
    record = run(having("HUMAN", {"displayName": "Approve"}), signals={"t": {"approved": True}})
    assert (record["output"], latest(record)["t"]["taskType"]) == ({"approved": True}, "HUMAN")


def test_a_human_task_that_should_expire_is_refused():
    form = {"assignments": [{"slaMinutes": 10}], "assignmentCompletionStrategy": "TERMINATE"}
    with pytest.raises(InvalidDefinition, match="assignmentCompletionStrategy"):
        dialects.load([having("HUMAN", form)])


def test_masked_fields_are_hidden_in_the_record_and_reach_the_task(workflows):
    pay = workflows.task("pay", {})
    record = workflows.run(workflow(simple("pay", pin="${workflow.input.pin}"), maskedFields=["pin"]), {"pin": "0000"})
    assert (record["input"], pay.calls) == ({"pin": "***"}, [{"pin": "0000"}])


@pytest.mark.parametrize(
    "definition",
    [
        workflow(wait("slow", "1h"), timeoutSeconds=60),
        workflow(defined(wait("slow", "1h"), timeoutSeconds=60, timeoutPolicy="ALERT_ONLY")),
    ],
)
def test_an_alert_only_timeout_logs_an_error_and_stops_nothing(run, caplog, definition):
    assert dialects.warnings_of(dialects.load([definition])) == []
    assert run(definition)["status"] == "COMPLETED"
    assert [one.levelno for one in caplog.records if one.levelno >= logging.WARNING] == [logging.ERROR]


@pytest.mark.parametrize(("accounts", "hours"), [("aaa", [1, 2, 3]), ("aab", [1, 1, 2])])
def test_runs_with_one_rate_limit_key_take_turns(run, workflows, accounts, hours):
    config = {"rateLimitKey": "${workflow.input.account}", "concurrentExecLimit": 1}
    workflows.register(workflow(wait("slow", "1h"), name="limited", rateLimitConfig=config))
    requests = ({"name": "limited", "input": {"account": one}} for one in accounts)
    record = run(workflow([task("START_WORKFLOW", f"s{n}", {"startWorkflow": one}) for n, one in enumerate(requests)]))
    ends = (orchestrator.get_run(one["outputData"]["workflowId"])["endTime"] for one in record["tasks"])
    assert sorted((end - record["startTime"]) // 3_600_000 for end in ends) == hours
