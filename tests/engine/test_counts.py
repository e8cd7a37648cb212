"""A run's progress, the fleet's metrics, and the one error of a run that ends badly."""

import json
import logging
import re
import threading
from collections import Counter

import pytest
from prometheus_client import CollectorRegistry

import orchestrator
from orchestrator.api import current_engine
from orchestrator.engine.execution.bad_ends import log_bad_end
from orchestrator.metrics import Collector
from orchestrator.store import metrics, scripts
from tests.store.format import dumps
from tests.support import serverless
from tests.support.conductor import defined, fan_out, fork, latest, loop, simple, sub, task, wait, work, workflow
from tests.support.fleet import ROOT
from tests.support.waiting import until


def scraped(name, **labels):
    """The samples of a metric that are not zero, by the values of their other labels."""
    registry = CollectorRegistry()
    registry.register(Collector())
    samples = (one for family in registry.collect() for one in family.samples if one.name == f"orchestrator_{name}")
    return {
        " ".join(value for key, value in one.labels.items() if key not in labels): one.value
        for one in samples
        if one.value and labels.items() <= one.labels.items()
    }


def test_a_forks_items_count_as_it_opens_and_a_child_run_counts_as_one(fleet):
    child = workflow(fork(work("a", hold="go"), work("b", hold="go")), work("c"), name="child")
    items = [{"key": str(index), "hold": "go"} for index in range(200)]
    branches = sub("call", child), fan_out("work", items, maxParallelism=5), wait("approve")
    run = fleet.start(workflow(work("first"), task("NOOP", "idle"), fork(*branches), work("last")))
    until(lambda: fleet.starts().total() == 8)
    until(lambda: orchestrator.progress(run) == (203, 1, 0, 6, 196, 0))
    assert orchestrator.progress(latest(fleet.record(run))["call"]["subWorkflowId"]) == (2, 0, 0, 2, 0, 0)
    until(lambda: scraped("steps_running") == {"celery": 7})
    assert scraped("runs_under_way") == {"test RUNNING": 1}
    fleet.release("go")
    orchestrator.signal(run, "approve")
    run.get(timeout=60)
    assert orchestrator.progress(run) == (204, 204, 0, 0, 0, 0)


def test_the_losers_of_a_race_are_not_waiting(workflows):
    losers = fan_out("WAIT", [{}] * 150, maxParallelism=10)
    with pytest.raises(AssertionError, match="has not ended"):
        workflows.run(workflow(fork(wait("won", "1h"), losers, compete=True), wait("approve")))
    assert orchestrator.progress(orchestrator.list_runs()[0]["workflowId"]) == (152, 1, 0, 0, 1, 150)


def test_a_step_counts_once_however_often_it_is_tried(workflows):
    workflows.task("pay", *[ValueError("busy"), ValueError("busy"), {}] * 2)
    retried = {"try": serverless.tasks(pay=serverless.call("pay")), "catch": {"retry": {"delay": "PT1S"}}}
    for definition in (workflow(defined(simple("pay"), retryCount=2)), serverless.specification(guarded=retried)):
        assert orchestrator.progress(workflows.run(definition)["workflowId"]) == (1, 1, 0, 0, 0, 0)
    assert scraped("steps_total") == {"pay FAILED": 4, "pay COMPLETED": 2}


def test_a_run_of_the_first_format_has_its_progress_and_can_be_repaired(workflows):
    dumps.load(current_engine().connection.client, json.loads((dumps.FOLDER / "format-1.json").read_text())["keys"])
    for run in orchestrator.list_runs(status="RUNNING"):
        assert orchestrator.pause(run["workflowId"]) and orchestrator.cancel(run["workflowId"])
    assert orchestrator.progress("failed") == (2, 1, 1, 0, 0, 0)
    assert [one.step for one in orchestrator.failures("failed")] == ["slow"]
    record = workflows.retry({"workflowId": "failed"}, outputs={"slow": {"by": "hand"}}, force=True)
    assert (record["output"]["slow"], orchestrator.progress("failed")) == ({"by": "hand"}, (2, 2, 0, 0, 0, 0))


def test_a_wide_fork_that_is_stopped_counts_what_its_record_shows(workflows):
    def pay(n):
        assert n != 70

    workflows.task("pay", pay)
    record = workflows.run(workflow(fan_out("pay")), {"items": [{"n": n} for n in range(700)]})
    shown = Counter(one["status"] for one in record["tasks"] if one["taskType"] == "pay")
    assert scraped("steps_total", task="pay") == shown and shown["FAILED"] == 1
    assert orchestrator.progress(record["workflowId"]) == (700, shown["COMPLETED"], 1, 0, 0, shown["CANCELED"])
    assert workflows.retry(record, skip=["_pay_70"])["status"] == "COMPLETED"
    assert orchestrator.progress(record["workflowId"]) == (700, 700, 0, 0, 0, 0)
    assert scraped("runs_total") == {"test FAILED": 1, "test COMPLETED": 1}


def test_durations_fall_in_their_buckets(workflows):
    workflows.run(workflow(wait("short", "2m"), wait("long", "2d")))
    buckets = scraped("step_duration_seconds_bucket", task="WAIT")
    assert (buckets["300.0"], buckets["86400.0"], buckets["+Inf"], "60.0" in buckets) == (1, 1, 2, False)
    for name in ("step", "run"):
        assert [round(seconds / 86400) for seconds in scraped(f"{name}_duration_seconds_sum").values()] == [2]


def test_steps_that_wait_for_a_worker_show_with_their_age(workflows):
    workflows.register(workflow(simple("pay"), name="idle"))
    orchestrator.pause(orchestrator.start_workflow.delay(workflow(simple("pay"))))
    current_engine().connection.skew += 600_000
    assert scraped("steps_waiting") == {"celery": 1}
    assert scraped("oldest_wait_seconds")["celery"] >= 600 <= scraped("oldest_run_seconds")["test PAUSED"]
    totals = next(family for family in Collector().collect() if family.name == "orchestrator_runs").samples
    assert [one.value for one in totals if one.labels == {"workflow": "idle", "status": "FAILED"}] == [0]


def test_names_that_come_from_items_cannot_grow_the_metrics_without_end(workflows):
    current_engine().connection.client.sadd("orchestrator:metrics:names", *range(metrics.MOST_NAMES - 2))
    chosen = task("DYNAMIC", "chosen", {"name": "task-${each.output.iteration}"}, dynamicTaskNameParam="name")
    workflows.run(workflow(loop("each", chosen | {"optional": True}, items=[1] * 5)))
    assert scraped("steps_total", status="COMPLETED_WITH_ERRORS") == {"task-1": 1, "task-2": 1, metrics.OTHER: 3}


def test_lua_has_the_buckets_that_python_shows():
    assert tuple(json.loads(f"[{re.search(r'ipairs..([0-9, ]+)', scripts.source('lib/counts'))[1]}]")) == metrics.BOUNDS


def test_a_scrape_says_when_redis_is_down(bare_fleet):
    bare_fleet.use()
    assert scraped("store_up") == {"": 1}
    bare_fleet.kill(bare_fleet.redis)
    assert [(one.name, one.samples[0].value) for one in Collector().collect()] == [("orchestrator_store_up", 0)]


def logged(caplog):
    """Of the runs in this test's Redis, since a thread of an earlier test may log late."""
    runs = {run["workflowId"] for run in orchestrator.list_runs()}
    return [one for one in caplog.records if one.name.endswith("bad_ends") and one.args[0] in runs]


def test_each_run_that_ends_badly_logs_one_error_unless_somebody_asked(workflows, caplog):
    def pay(password):
        raise ValueError(f"{password}\nwas declined")

    caplog.set_level(logging.INFO, "orchestrator")
    workflows.task("pay", pay)
    child = workflow(simple("pay", password="hunter2-hunter2"), name="child", maskedFields=["password"])
    workflows.run(workflow(fork(sub("a", child), sub("b", child), failFast=False)))
    workflows.run(workflow(wait("approve"), timeoutSeconds=3600, timeoutPolicy="TIME_OUT_WF"))
    orchestrator.start_workflow.apply_async((workflow(wait("approve")),), countdown=7200, expires=3600)
    orchestrator.cancel(orchestrator.start_workflow.delay(workflow(wait("approve"))))
    workflows.run(workflow(wait("long", "2m")))
    until(lambda: len(logged(caplog)) >= 4)
    lines = logged(caplog)
    assert sorted((one.levelname, one.args[2]) for one in lines) == [
        ("ERROR", "FAILED"),
        ("ERROR", "TERMINATED"),
        ("ERROR", "TIMED_OUT"),
        ("INFO", "TERMINATED"),
    ]
    assert all(one.getMessage().isprintable() and "hunter2" not in one.getMessage() for one in lines)


def test_little_is_read_to_log_a_large_run_once_it_has_ended(workflows, caplog, monkeypatch):
    def pay(password="", note=""):
        if password:
            raise ValueError(f"{password} was declined")

    def counted(*words, **options):
        answer = command(*words, **options)
        by_thread[threading.get_ident()] += len(repr(answer))
        return answer

    def measured(*given):
        by_thread[threading.get_ident()] = 0
        log_bad_end(*given)
        read.append(by_thread[threading.get_ident()])

    connection, by_thread, read = current_engine().connection, Counter(), []
    command = connection.command
    monkeypatch.setattr(connection, "command", counted)
    monkeypatch.setattr("orchestrator.engine.execution.driver.log_bad_end", measured)
    workflows.task("pay", pay)
    items = [{"note": "n" * 1000}] * 300 + [{"password": "hunter2-hunter2"}]
    run = orchestrator.start_workflow.delay(workflow(fan_out("pay"), maskedFields=["password"]), {"items": items})
    run.get(timeout=60, propagate=False)
    assert 0 < until(lambda: read)[0] < 50_000
    (line,) = (one.getMessage() for one in logged(caplog))
    assert "was declined" in line
    assert "hunter2" not in line


def test_an_end_whose_answer_is_lost_is_logged_and_counted_once(workflows, caplog, monkeypatch):
    store = current_engine().store
    commit = store.commit
    monkeypatch.setattr(store, "commit", lambda *given: commit(*given) and commit(*given))
    workflows.run(workflow(wait("approve"), timeoutSeconds=3600, timeoutPolicy="TIME_OUT_WF"))
    assert (len(until(lambda: logged(caplog))), scraped("runs_total")) == (1, {"test TIMED_OUT": 1})


def test_the_manual_names_the_metrics_that_there_are(workflows):
    page, families = (ROOT / "docs/monitoring.md").read_text(), list(Collector().collect())
    names = {one.name.removeprefix("orchestrator_") + "_total" * (one.type == "counter") for one in families}
    assert set(re.findall(r"orchestrator_(\w+)", page)) <= names <= set(re.findall(r"`(\w+)`", page))
