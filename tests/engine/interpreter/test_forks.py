"""Forks, joins and their policies."""

import json
from decimal import Decimal

import pytest

import orchestrator
from orchestrator.engine.interpreter.nodes.forks import WIDE
from tests.support.conductor import (
    defined,
    fan_out,
    fork,
    latest,
    simple,
    statuses,
    sub,
    task,
    wait,
    work,
    workflow,
)
from tests.support.waiting import until

STOP = task("TERMINATE", "stop", {"terminationStatus": "COMPLETED", "workflowOutput": "${workflow.input}"})
COUNT = simple("count", parts="${fan_join.output}")


def items(width, **inputs):
    return {"items": [{"key": f"item{index}", **inputs} for index in range(width)]}


def test_branches_run_at_once(fleet):
    run = fleet.start(workflow(fork(work("a", hold="go"), work("b", hold="go"))))
    fleet.await_starts("a", "b")
    assert statuses(fleet.record(run)) == {"fork": "COMPLETED"} | dict.fromkeys(["a", "b", "fork_join"], "IN_PROGRESS")
    fleet.release("go")
    assert run.get(timeout=30) == {"a": {"key": "a"}, "b": {"key": "b"}}


@pytest.mark.parametrize("width", [0, 1, 2, WIDE, WIDE + 1])
def test_every_width_has_one_output_shape(fleet, width):
    output = fleet.start(workflow(fan_out("work")), items(width)).get(timeout=60)
    assert list(output.items()) == [(f"_work_{index}", {"key": f"item{index}"}) for index in range(width)]


def test_outputs_keep_the_items_order(fleet):
    run = fleet.start(workflow(fan_out("work")), {"items": [{"key": str(n), "hold": str(n)} for n in range(20)]})
    for n in reversed(range(20)):
        fleet.release(str(n))
        fleet.await_status(run, f"_work_{n}", "COMPLETED")
    assert [output["key"] for output in run.get(timeout=30).values()] == [str(n) for n in range(20)]


@pytest.mark.parametrize("width", [0, 3])
def test_nested_joins_fire_once_and_innermost_first(fleet, width):
    record = fleet.run(workflow(fork([work("before"), fan_out("work")], work("side")), work("after")), items(width))
    joins = [one for one in record["tasks"] if one["taskType"] == "JOIN"]
    assert sorted(one["referenceTaskName"] for one in joins) == ["fan_join", "fork_join"]
    assert latest(record)["fork_join"]["outputData"].get("fan_join", {}) == latest(record)["fan_join"]["outputData"]
    assert set(fleet.starts().values()) == {1} and len(fleet.starts()) == width + 3


def test_the_last_branch_sends_the_join_with_no_sweep(bare_fleet):
    bare_fleet.start_worker("threads", 4, include="tests.support.no_sweep")
    definition = workflow(fork(work("a"), work("b"), work("c")), simple("echo", done=True))
    runs = [bare_fleet.start(definition) for _ in range(200)]
    assert [run.get(timeout=60) for run in runs] == [{"done": True}] * 200


def test_an_empty_join_on_waits_for_no_static_branch_and_every_dynamic_one(fleet):
    static = fleet.start(workflow(fork(work("slow", hold="go"), join_on=[]), work("after")))
    dynamic = fleet.start(workflow(fan_out("work"), COUNT), items(1, hold="go"))
    fleet.await_starts("slow", "after", "item0")
    assert not static.ready() and "count" not in latest(fleet.record(dynamic))
    fleet.release("go")
    assert (static.get(timeout=30), dynamic.get(timeout=30)) == ({"key": "after"}, {"count": 1})


def test_a_failure_ends_the_run_at_once_and_names_its_step(fleet):
    first = fork([work("bad", hold="bad", fail=1), work("tail")], work("slow", hold="slow"))
    run = fleet.start(workflow(first, fork(work("later"), ref="second")))
    fleet.await_starts("bad", "slow")
    fleet.release("bad")
    with pytest.raises(orchestrator.WorkflowFailed, match="bad: RuntimeError: bad declined"):
        run.get(timeout=30)
    assert statuses(fleet.record(run)) == {
        "fork": "COMPLETED",
        "bad": "FAILED",
        "slow": "CANCELED",
        "fork_join": "CANCELED",
    }
    fleet.release("slow")
    late = until(lambda: latest(fleet.record(run))["slow"].get("lateOutcome"))
    assert (late["status"], late["outputData"]) == ("COMPLETED", {"key": "slow"})
    assert statuses(fleet.record(run))["slow"] == "CANCELED"


def payments(declined):
    return {"items": [{"key": f"item{n}", "fail": int(n in declined)} for n in range(1000)]}


def test_without_fail_fast_every_branch_runs_and_a_retry_repeats_only_the_failed(fleet):
    run = fleet.start(workflow(fan_out("work", failFast=False), COUNT), payments({3, 500, 999}))
    record = fleet.finish(run)
    assert record["failedReferenceTaskNames"] == ["_work_3", "_work_500", "_work_999", "fan_join"]
    assert record["reasonForIncompletion"].startswith("fan_join: 3 of 1,000 branches failed: _work_3: RuntimeError")
    assert fleet.starts().total() == 1000
    shown = json.loads(fleet.cli("show", run.id, "--failed").stdout)
    assert [one["inputData"]["key"] for one in shown] == ["item3", "item500", "item999"]
    assert orchestrator.retry(run.id).get(timeout=60) == {"count": 1000}
    assert fleet.starts().total() == 1003
    assert len({call["id"] for call in fleet.calls()}) == 1000


def test_fail_fast_starts_nothing_new_and_a_retry_pays_nobody_twice(fleet):
    run = fleet.start(workflow(fan_out("work", maxParallelism=8), COUNT), payments({3}))
    assert fleet.finish(run)["status"] == "FAILED"
    fleet.assert_no_leaks()
    tasks = [one for one in fleet.record(run)["tasks"] if one["taskType"] == "work"]
    ended = [one for one in tasks if one["status"] != "CANCELED" or "lateOutcome" in one]
    assert len(ended) == fleet.starts().total() < 1000
    assert orchestrator.retry(run.id).get(timeout=60) == {"count": 1000}
    assert fleet.starts().total() == 1001


def test_branches_that_fail_together_both_retry(fleet):
    def flaky(ref):
        return defined(simple("work", ref, key=f"{ref}${{workflow.input.n}}", fail=1), retryCount=1)

    runs = [fleet.start(workflow(fork(flaky("a"), flaky("b"))), {"n": n}) for n in range(200)]
    assert all(len(run.get(timeout=60)) == 2 for run in runs)
    assert set(fleet.starts().values()) == {2}


@pytest.mark.parametrize("width", [9, WIDE + 20])
def test_max_parallelism_is_reached_and_never_passed(fleet, width):
    run = fleet.start(
        workflow(fan_out("work", maxParallelism="${workflow.input.most}"), COUNT),
        items(width, hold="go") | {"most": "3"},
    )
    until(lambda: fleet.starts().total() == 3)
    assert len(fleet.record(run)["tasks"]) == 3 + 2
    fleet.release("go")
    assert (run.get(timeout=60), fleet.peak()) == ({"count": width}, 3)


def test_a_waiting_branch_still_counts_towards_max_parallelism(fleet):
    run = fleet.start(workflow(fork([wait("gate"), work("a")], work("b"), maxParallelism=1)))
    fleet.await_status(run, "gate", "IN_PROGRESS")
    assert "b" not in latest(fleet.record(run))
    orchestrator.signal(run.id, "gate")
    run.get(timeout=30)
    assert [call["key"] for call in fleet.calls()] == ["a", "b"]


def test_a_race_cancels_timers_nested_forks_and_child_runs(fleet):
    child = sub("child", workflow(wait("inside", "1h"), name="child"))
    losers = [wait("timer", "1h"), fork(wait("deep", "1h"), ref="inner"), child]
    run = fleet.start(workflow(fork(*losers, work("winner", hold="go"), compete=True)))
    fleet.await_status(run, "deep", "IN_PROGRESS")
    child_id = until(lambda: latest(fleet.record(run))["child"].get("subWorkflowId"))
    fleet.release("go")
    record = fleet.finish(run)
    assert record["output"] == {"winner": {"key": "winner"}}
    assert {ref for ref, status in statuses(record).items() if status == "CANCELED"} == {
        "timer",
        "deep",
        "inner_join",
        "child",
    }
    assert (fleet.record(child_id)["status"], statuses(fleet.record(child_id))) == (
        "TERMINATED",
        {"inside": "CANCELED"},
    )


def test_a_dynamic_race_returns_its_first_branch_to_finish(fleet):
    given = {"items": [{"key": "slow", "hold": "go"}, {"key": "quick"}]}
    assert fleet.run(workflow(fan_out("work", compete=True)), given)["output"] == {"_work_1": {"key": "quick"}}
    fleet.release("go")


def test_a_race_whose_first_branch_fails_fails(fleet):
    assert fleet.run(workflow(fork(simple("boom"), wait("timer", "1h"), compete=True)))["status"] == "FAILED"


def test_an_unjoined_branch_can_still_fail_the_run(fleet):
    run = fleet.start(workflow(fork(work("quick"), work("loose", hold="go", fail=1), join_on=["quick"]), wait("next")))
    fleet.await_status(run, "next", "IN_PROGRESS")
    fleet.release("go")
    record = fleet.finish(run)
    assert (record["reasonForIncompletion"], statuses(record)["next"]) == (
        "loose: RuntimeError: loose declined",
        "CANCELED",
    )
    orchestrator.retry(run.id)
    fleet.await_status(run, "next", "IN_PROGRESS")
    orchestrator.signal(run.id, "next")
    assert (fleet.finish(run)["status"], fleet.starts()) == ("COMPLETED", {"quick": 1, "loose": 2})


def test_a_dynamic_fork_goes_on_without_a_failed_optional_branch(fleet):
    record = fleet.run(
        workflow(fan_out("work", optional=True), COUNT), {"items": [{"key": "a", "fail": 1}, {"key": "b"}]}
    )
    assert (record["output"], statuses(record)["fan_join"]) == ({"count": 1}, "COMPLETED_WITH_ERRORS")


@pytest.mark.parametrize(("join_on", "after"), [(["bad", "tail"], 0), (["tail"], 1)])
def test_a_permissive_failure_lets_its_branch_go_on_and_a_retry_runs_it_alone(fleet, join_on, after):
    branch = [work("bad", fail=1) | {"permissive": True}, work("tail")]
    run = fleet.start(workflow(fork(branch, join_on=join_on), work("after")))
    assert fleet.finish(run)["reasonForIncompletion"] == "bad: RuntimeError: bad declined"
    assert (fleet.starts()["tail"], fleet.starts()["after"]) == (1, after)
    assert orchestrator.retry(run.id).get(timeout=30) == {"key": "after"}
    assert fleet.starts() == {"bad": 2, "tail": 1, "after": 1}


def test_terminate_in_a_branch_ends_the_run_whatever_the_policy(fleet):
    stop = task("TERMINATE", "stop", {"terminationStatus": "COMPLETED", "workflowOutput": {"early": True}})
    record = fleet.run(workflow(fork(fork(stop, ref="inner"), wait("timer", "1h"), failFast=False), work("after")))
    assert (record["status"], record["output"], statuses(record)["timer"]) == ("COMPLETED", {"early": True}, "CANCELED")


def test_a_wide_fork_fills_every_slot(fleet):
    run = fleet.start(workflow(fan_out("work"), COUNT), items(WIDE * 2, hold="go"))
    until(lambda: fleet.starts().total() == 64)
    fleet.release("go")
    assert run.get(timeout=60) == {"count": WIDE * 2}


def test_a_wide_fork_of_waits_is_cancelled_in_batches(fleet):
    run = fleet.start(workflow(fan_out("WAIT")), {"items": [{"duration": "1h"}] * 700})
    until(lambda: fleet.client.zcard("orchestrator:timers") == 700)
    assert orchestrator.cancel(run.id)
    assert fleet.client.zcard("orchestrator:timers") == 0
    assert set(statuses(fleet.record(run)).values()) == {"COMPLETED", "CANCELED"}


def test_an_outer_join_does_not_wait_for_what_an_inner_one_left_running(workflows):
    inner = fork(task("NOOP", "quick"), wait("hold"), ref="inner", join_on=["quick"])
    assert workflows.run(workflow(fork(inner), STOP))["status"] == "COMPLETED"


def test_terminate_in_a_branch_keeps_every_digit(workflows):
    given = {"amount": Decimal("1.234567890123456789012")}
    assert workflows.run(workflow(fork(STOP)), given)["output"] == given


def test_a_fork_past_the_limit_starts_no_branch(workflows, setting):
    setting("max_branches", 3)
    pay = workflows.task("pay")
    record = workflows.run(workflow(fan_out("pay")), {"items": [1, 2, 3, 4]})
    assert ("MAX_BRANCHES" in record["reasonForIncompletion"], pay.calls) == (True, [])
