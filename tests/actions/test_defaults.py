"""`transfer(account, dry_run=False)` never pays because a key went astray."""

import pytest

import orchestrator
from orchestrator.spelling import misspelling
from tests.support.conductor import defined, fan_out, simple, sub, task, workflow


@pytest.mark.parametrize("key", ["dryrun", "dryRun", "DRY-RUN", "dry run", "dry_rnu", "dry_runn", "dry_rn", "dry_ran"])
def test_a_slip_is_noticed(key):
    assert misspelling([key], ["currency", "dry_run"]) == (key, "dry_run")


@pytest.mark.parametrize(
    ("key", "name"),
    [
        ("date", "data"),
        ("stage", "state"),
        ("address2", "address1"),
        ("line1", "line"),
        ("__index", "index"),
        ("_", "-"),
    ],
)
def test_another_name_is_not_a_slip(key, name):
    assert misspelling([key], [name]) is None


def test_a_key_that_resembles_a_default_fails_the_step_before_the_task_is_called(fleet):
    step = defined(simple("transfer", account="a", dryRun=True), retryCount=2)
    for definition in (workflow(step), workflow(fan_out("transfer", [{"account": "a", "dryRun": True}]))):
        assert "'dryRun', which would leave 'dry_run' at its default" in fleet.run(definition)["reasonForIncompletion"]
    assert not fleet.starts()


def test_other_extra_keys_are_dropped(fleet):
    step = simple("transfer", account="a", dry_run=True, dryRun=False, note="x")
    assert fleet.run(workflow(step))["output"]["is_paid"] is False


def test_a_misspelt_input_is_refused_at_the_start(fleet):
    declared = workflow(
        simple("transfer", account="a", dry_run="${workflow.input.dry_run}"), inputParameters=["dry_run"]
    )
    with pytest.raises(orchestrator.Refused, match="'dryrun', and 'test' takes 'dry_run'"):
        fleet.start(declared, {"dryrun": True})
    assert "takes 'dry_run'" in fleet.run(workflow(sub("child", declared, dryrun=True)))["reasonForIncompletion"]
    assert not fleet.starts()
    assert fleet.run(declared, {"dry_run": True, "dryrun": False, "other": 1})["output"]["is_paid"] is False


@pytest.mark.parametrize(("given", "currency"), [({}, "EUR"), ({"currency": None}, None), ({"currency": "USD"}, "USD")])
def test_a_reference_that_finds_nothing_leaves_the_default(fleet, given, currency):
    inner = workflow(simple("transfer", account="a", currency="${workflow.input.currency}"))
    for definition in (inner, workflow(sub("child", inner, currency="${workflow.input.currency}"))):
        assert fleet.run(definition, given)["output"]["currency"] == currency


def test_a_parameter_with_no_default_gets_none(fleet):
    assert fleet.run(workflow(simple("seen", it="${workflow.input.absent}")))["output"] == {"seen": "{'it': None}"}


def test_so_is_one_whose_default_is_in_the_workflows_template(workflows):
    transfer = workflows.task("pay", {})
    template = {"inputTemplate": {"dry_run": False}}
    with pytest.raises(orchestrator.Refused, match="'dryRun', and 'test' takes 'dry_run'"):
        workflows.run(workflow(simple("pay", dry_run="${workflow.input.dry_run}"), **template), {"dryRun": True})
    reads_it = {"old": "${workflow.input.dryRun}"}
    for step in (simple("pay", **reads_it), defined(simple("pay"), inputTemplate=reads_it)):
        workflows.run(workflow(step, **template), {"dryRun": True})
    assert transfer.calls == [{"old": True}] * 2


def sharing(fork, **inputs):
    fork[0]["inputParameters"] |= inputs
    return fork


def generating(one, overlay, **shared):
    keys = {"dynamicForkTasksParam": "tasks", "dynamicForkTasksInputParamName": "inputs"}
    inputs = {"tasks": [one], "inputs": {one["taskReferenceName"]: overlay}, **shared}
    return [task("FORK_JOIN_DYNAMIC", "fan", inputs, **keys), task("JOIN", "join")]


def templated(one):
    return defined(one, inputTemplate={"dry_run": False})


@pytest.mark.parametrize(
    "steps",
    [
        templated(simple("transfer", account="a", dryRun=True)),
        templated(simple("transfer", account="a", dryRun=True, dry_run="${workflow.input.absent}")),
        templated(simple("seen", dryRun=True)),
        templated(task("INLINE", "decide", {"expression": "!$.dry_run", "dryRun": True})),
        sharing(fan_out("transfer", [{"account": "a", "dryRun": True}]), dry_run=False),
        generating(simple("transfer", account="a", dry_run=False), {"dryRun": True}),
        generating(simple("transfer", account="a", dryRun=True), {}, dry_run=False),
    ],
)
def test_a_key_that_resembles_a_default_of_the_file_fails_the_step(fleet, steps):
    reason = fleet.run(workflow(steps))["reasonForIncompletion"]
    assert "'dryRun', which would leave 'dry_run' at its default" in reason
    assert not fleet.starts()


@pytest.mark.parametrize(
    "steps",
    [
        templated(simple("transfer", account="a", dry_run=True, dryRun=True)),
        templated(task("INLINE", "decide", {"expression": "$.dry_run || $.dryRun", "dryRun": True})),
        sharing(fan_out("transfer", [{"account": "a"}]), accounts=["a"]),
        sharing(fan_out("transfer", [{"accounts": ["a"], "account": "a"}]), account="b"),
    ],
)
def test_a_key_that_is_read_or_given_beside_its_like_is_no_slip(fleet, steps):
    assert fleet.run(workflow(steps))["status"] == "COMPLETED"


@pytest.mark.parametrize("reads", [{}, {"old": "${workflow.input.dryRun}"}])
def test_a_child_run_is_judged_by_the_keys_that_it_reads(workflows, reads):
    pay = workflows.task("pay")
    workflows.register(workflow(simple("pay", dry_run="${workflow.input.dry_run}", **reads), name="child"))
    for steps in (
        sharing(fan_out(workflow="child", items=[{"dryRun": True}]), dry_run=False),
        templated(sub("child", "child", dryRun=True)),
    ):
        reason = workflows.run(workflow(steps)).get("reasonForIncompletion") or ""
        assert ("'dryRun', and 'child' takes 'dry_run'" in reason) == (not reads)
    assert len(pay.calls) == 2 * len(reads)
