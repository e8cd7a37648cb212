"""A worker task is any Celery task."""

from datetime import UTC, date, datetime
from decimal import Decimal
from uuid import UUID

import pytest
from celery import signature

from orchestrator.canvas import each
from tests.support.conductor import defined, fan_out, latest, simple, statuses, work, workflow
from tests.support.waiting import until


@pytest.mark.parametrize(
    ("kind", "output"),
    [
        ("decimal", {"result": 12.5}),
        ("long decimal", {"result": Decimal("1234567890.123456789012345678")}),
        ("datetime", {"result": datetime(2026, 1, 2, 3, 4, tzinfo=UTC)}),
        ("uuid", {"result": UUID(int=1)}),
        ("dataclass", {"total": 5, "day": date(2026, 1, 2)}),
        ("model", {"sku": "a", "price": 2.5}),
        ("bytes", {"result": b"raw"}),
        ("none", {"result": None}),
    ],
)
def test_an_ordinary_result_becomes_the_steps_output(fleet, kind, output):
    assert fleet.start(workflow(simple("give", kind=kind))).get(timeout=30) == output


@pytest.mark.parametrize(("kind", "cause"), [("object", "type object"), ("nan", "nan")])
def test_a_result_that_is_not_json_fails_its_step_once(fleet, kind, cause):
    record = fleet.run(workflow(defined(simple("give", "last", kind=kind), retryCount=3)))
    assert record["reasonForIncompletion"].startswith("last: the result of 'give' is not JSON")
    assert cause in record["reasonForIncompletion"]
    assert fleet.starts() == {kind: 1}


def test_a_failed_middle_step_leaves_nothing_pending(fleet):
    record = fleet.run(workflow(work("a"), simple("boom"), work("c")))
    assert (record["status"], statuses(record)) == ("FAILED", {"a": "COMPLETED", "boom": "FAILED"})


def test_each_task_gets_exactly_its_declared_arguments(fleet):
    listing = simple("echo", "list", items=[{"key": "x", "other": 1}, {"key": "y"}])
    total = simple("count", parts="${fan_join.output}", extra=True)
    assert fleet.run(workflow(listing, fan_out("work", "${list.output.items}"), total))["output"] == {"count": 2}


def test_arguments_that_do_not_fit_fail_the_step_by_name(fleet):
    reason = fleet.run(workflow(simple("count", part=[])))["reasonForIncompletion"]
    assert "does not fit the task 'count'" in reason and "'parts'" in reason and "given: part" in reason


def test_a_task_that_no_worker_has_fails_with_a_suggestion(fleet):
    reason = fleet.run(workflow(simple("ecko", "say")))["reasonForIncompletion"]
    assert reason == "say: no worker has the task 'ecko'; did you mean 'echo'?"


def test_the_engines_own_tasks_cannot_be_called(fleet):
    assert "no worker has" in fleet.run(workflow(simple("orchestrator.step", "x")))["reasonForIncompletion"]


def test_pydantic_arguments_are_built_and_base_class_hooks_run(fleet):
    record = fleet.run(workflow(simple("audited", key="k"), simple("takes_order", order={"sku": "a", "price": 1})))
    assert record["output"] == {"result": "Order"}
    assert [call["retval"] for call in fleet.calls("hook")] == [7]


def test_self_retry_keeps_the_id_and_takes_new_arguments(fleet):
    record = fleet.run(workflow(simple("asks_again", key="k", times=2)))
    assert record["output"] == {"note": "again"}
    assert [call["retries"] for call in fleet.calls()] == [0, 1, 2]
    assert {call["id"] for call in fleet.calls()} == {latest(record)["asks_again"]["taskId"]}


@pytest.mark.parametrize(("definitions_budget", "attempts"), [(0, 3), (1, 3), (4, 5)])
def test_the_two_retry_budgets_share_one_count(fleet, definitions_budget, attempts):
    record = fleet.run(workflow(defined(simple("retries_itself", key="k"), retryCount=definitions_budget)))
    assert "ConnectionError: no route" in record["reasonForIncompletion"]
    assert fleet.starts() == {"k": attempts}


@pytest.mark.parametrize(("how", "cause"), [("replace", "self.replace()"), ("ignore", "Ignore")])
def test_what_cannot_work_in_a_step_fails_clearly(fleet, how, cause):
    assert cause in fleet.run(workflow(simple("misuses", how=how)))["reasonForIncompletion"]


def test_a_retry_that_is_not_thrown_is_still_a_retry(fleet):
    record = fleet.run(workflow(simple("retries_quietly", key="k")))
    assert (record["output"], fleet.starts()) == ({"result": 1}, {"k": 2})


def test_a_time_limit_applies_on_the_threads_pool(fleet):
    assert statuses(fleet.run(workflow(simple("overruns")))) == {"overruns": "TIMED_OUT"}


def test_time_limits_on_prefork_free_the_slot(bare_fleet):
    bare_fleet.start_worker("prefork", 1, include="tests.support.celery_features")
    assert bare_fleet.run(workflow(simple("overruns")))["status"] == "TIMED_OUT"
    assert bare_fleet.run(workflow(simple("tidies_up")))["output"] == {"result": "tidied"}


def test_a_tasks_own_rate_limit_spaces_its_starts(fleet):
    record = fleet.run(workflow(fan_out("paced", list(range(6)))))
    starts = sorted(one["startTime"] for one in record["tasks"] if one["taskType"] == "paced")
    assert record["status"] == "COMPLETED" and starts[4] - record["startTime"] >= 1000


def test_a_tasks_concurrency_limit_holds_across_runs_and_formats(fleet):
    runs = [
        fleet.start(each(signature("two_at_once")), list(range(101))),
        fleet.start(workflow(fan_out("two_at_once", [{"key": key} for key in "abcdefgh"]))),
    ]
    until(lambda: fleet.client.zcard("orchestrator:gate:waiting:two_at_once") >= 8 and len(fleet.starts()) >= 2)
    fleet.release("go")
    assert [fleet.finish(run)["status"] for run in runs] == ["COMPLETED"] * 2
    assert (len(fleet.starts()), fleet.peak()) == (109, 2)


@pytest.mark.parametrize(
    ("how", "cause"), [("exit", "sys.exit(3)"), ("cancelled", "CancelledError"), ("interrupt", "Keyboard")]
)
def test_a_task_that_exits_has_failed_and_not_died(fleet, how, cause):
    assert cause in fleet.run(workflow(simple("leaves", how=how)))["reasonForIncompletion"]
    assert fleet.starts() == {how: 1}


def test_a_hook_that_raises_after_a_success_does_not_repeat_the_task(fleet):
    assert fleet.run(workflow(defined(simple("careless", key="k"), retryCount=2)))["output"] == {"result": 1}


def test_a_long_error_is_marked_where_it_is_cut(fleet):
    reason = latest(fleet.run(workflow(simple("boom", message="x" * 1900))))["boom"]["reasonForIncompletion"]
    assert reason == "RuntimeError: " + "x" * 1900
    record = fleet.run(workflow(simple("boom", message="x" * 5000)))
    for reason in (record["reasonForIncompletion"], latest(record)["boom"]["reasonForIncompletion"]):
        assert reason.endswith("xx… (cut, of 5,014 characters)")
