"""Finding runs by correlation id and time, deleting them, and taking workflows out of the catalog."""

import json
from datetime import UTC, datetime, timedelta

import pytest
from celery.result import AsyncResult

import orchestrator
from orchestrator.api import current_engine
from orchestrator.engine import records
from orchestrator.store import listing, migration, retention
from tests.store.format import dumps
from tests.support.conductor import fan_out, latest, simple, sub, task, wait, work, workflow

HOUR = 3_600_000
NOTHING_TO_DO = workflow(task("NOOP", "nothing"), name="order")


def found(*filters, **more):
    return [run["workflowId"] for run in orchestrator.list_runs(*filters, **more)]


def start(run_id, correlation_id=None, definition=NOTHING_TO_DO):
    return orchestrator.start_workflow.apply_async((definition,), {"correlation_id": correlation_id}, task_id=run_id)


def keys():
    return {key.decode() for key in current_engine().connection.client.scan_iter()}


def test_runs_are_found_by_correlation_id_and_by_when_they_started(workflows):
    connection = current_engine().connection
    for run_id, order in [("a", "ORD-7"), ("b", 8), ("c", "ORD-7"), ("d", "ORD-70")]:
        connection.skew += HOUR
        start(run_id, order)
    orchestrator.cancel("c")
    between_b_and_c = datetime.fromtimestamp((connection.now() - 1.5 * HOUR) / 1000, UTC)
    assert found(correlation_id="ORD-7") == ["c", "a"]
    assert (found(correlation_id=8), found(correlation_id="ORD")) == (["b"], [])
    assert found("order", "running", correlation_id="ORD-7") == ["a"]
    assert found(correlation_id="ORD-7", offset=1) == found(correlation_id="ORD-7", until="90m") == ["a"]
    for moment in (between_b_and_c, between_b_and_c.isoformat(), timedelta(minutes=90), "1.5h"):
        assert (found(since=moment), found(until=moment)) == (["d", "c"], ["b", "a"])
    with pytest.raises(orchestrator.Refused, match="since should be a time"):
        found(since="yesterday")


def test_a_search_takes_a_correlation_id_or_a_part_of_an_id_in_any_case(workflows):
    start("Payout-7", "payout-7")
    start("other", "payout-7")
    start("PAYOUT-77")
    ids = [run.id for run in records.search_runs(current_engine(), "payout-7", records.Filters(), 10, 0)]
    assert (sorted(ids[:2]), ids[2:]) == (["Payout-7", "other"], ["PAYOUT-77"])


def test_a_list_skips_no_run_when_others_leave_it_or_share_its_time(workflows, monkeypatch):
    monkeypatch.setattr(listing, "_PAGE", 2)
    connection, times = current_engine().connection, {f"run-{number}": number // 5 for number in range(12)}
    connection.client.zadd("orchestrator:runs", times)
    assert sorted(listing.run_ids(connection, listing.Filters())) == sorted(times)
    taken = [
        run
        for run in listing.run_ids(connection, listing.Filters())
        if connection.client.zrem("orchestrator:runs", run)
    ]
    assert sorted(taken) == sorted(times)


def test_runs_of_the_first_format_are_found_by_correlation_id_without_stopping_its_workers(workflows, monkeypatch):
    monkeypatch.setattr(migration, "_INDEXED_AT_ONCE", 3)
    client, dump = current_engine().connection.client, json.loads((dumps.FOLDER / "format-1-wide.json").read_text())
    dumps.load(client, dump["keys"])
    correlated = {
        run["workflowId"]: run["correlationId"] for run in orchestrator.list_runs(limit=100) if "correlationId" in run
    }
    assert correlated
    for run_id, correlation_id in correlated.items():
        assert run_id in found(correlation_id=correlation_id)
    assert client.get("orchestrator:format") == b"1"
    for run_id in correlated:
        orchestrator.cancel(run_id)
        orchestrator.delete(run_id)
    assert not client.keys("orchestrator:runs:name:~*")


def test_an_expired_run_leaves_the_index(workflows):
    orchestrator.cancel(start("old", "ORD-1"))
    current_engine().connection.skew += 31 * 24 * HOUR
    retention.tidy(current_engine().store, "worker")
    assert not [key for key in keys() if key.startswith("orchestrator:runs")]


def test_a_deleted_run_leaves_nothing_but_its_used_id(workflows):
    workflows.register(workflow(simple("mail"), name="child"), NOTHING_TO_DO)
    workflows.task("mail", ValueError("bounced"))
    record = workflows.run(workflow(fan_out(workflow="child", failFast=False), name="mailing"), {"items": [{}] * 3})
    run_id, child_id = record["workflowId"], latest(record)["_fan_0"]["subWorkflowId"]
    with pytest.raises(orchestrator.Refused, match=f"is a child run; delete {run_id}"):
        orchestrator.delete(child_id)
    assert [orchestrator.delete(run_id), orchestrator.delete(run_id)] == [True, False]
    assert [key for key in keys() if run_id in key or key.startswith("orchestrator:run")] == [
        f"orchestrator:deleted:{run_id}"
    ]
    current_engine().connection.skew += 29 * 24 * HOUR
    retention.tidy(current_engine().store, "worker")
    for read in (
        orchestrator.get_run,
        orchestrator.retry,
        lambda id: orchestrator.start_workflow.AsyncResult(id).get(5),
    ):
        with pytest.raises(orchestrator.NotFound, match="was deleted"):
            read(run_id)
    with pytest.raises(orchestrator.Refused, match="its id stays used"):
        start(run_id)
    with pytest.raises(orchestrator.NotFound, match="there is no run"):
        orchestrator.delete("never")
    current_engine().connection.skew += 2 * 24 * HOUR
    retention.tidy(current_engine().store, "worker")
    assert start(run_id).id == run_id


def test_a_run_that_is_under_way_is_neither_deleted_nor_forgotten(workflows):
    run = start("live")
    with pytest.raises(orchestrator.Refused, match="cancel it before"):
        orchestrator.delete(run)
    run.forget()
    assert orchestrator.get_run(run)["status"] == "RUNNING"


def test_a_task_that_ends_after_its_run_was_deleted_brings_nothing_back(fleet):
    run = fleet.start(workflow(work("pay", hold="go")))
    fleet.await_starts("pay")
    orchestrator.cancel(run)
    fleet.finish(run)
    orchestrator.delete(run)
    fleet.release("go")
    fleet.assert_no_leaks()
    assert fleet.client.keys(f"*{run.id}*") == [f"orchestrator:deleted:{run.id}".encode()]


@pytest.mark.parametrize("is_plain", [False, True])
def test_forgetting_a_run_erases_all_of_it(workflows, is_plain):
    run_id = workflows.run(NOTHING_TO_DO)["workflowId"]
    handle = orchestrator.start_workflow.AsyncResult(run_id)
    (AsyncResult(run_id, app=handle.app) if is_plain else handle).forget()
    assert (handle.state, found()) == ("PENDING", [])


def test_a_workflow_is_listed_with_its_versions_until_they_are_unregistered(workflows):
    versions = [workflow(wait("w"), name="payouts", version=number) for number in (10, 2)]
    workflows.register(versions[0] | {"description": "Nightly", "inputParameters": ["day"]}, versions[1])
    workflows.register(workflow(simple("echo", to="${workflow.input.to}"), name="Refunds"))
    payouts, refunds = orchestrator.list_workflows()
    assert (payouts, refunds.inputs) == (("payouts", "10", ["2", "10"], "Nightly", ["day"]), ["to"])
    assert [orchestrator.unregister("payouts", 10), orchestrator.unregister("payouts", 10)] == [["10"], []]
    assert orchestrator.get_run(start("run", definition="payouts"))["workflowVersion"] == 2
    assert orchestrator.unregister("payouts") == ["2"]
    assert orchestrator.list_workflows() == [refunds]
    with pytest.raises(orchestrator.NotFound, match="no workflow named 'payouts'"):
        start("later", definition="payouts")
    with pytest.raises(orchestrator.NotFound, match="did you mean 'Refunds'"):
        orchestrator.unregister("refund")
    workflows.register(versions[0])
    assert orchestrator.list_workflows()[0].versions == ["10"]


def test_a_run_under_way_still_starts_a_child_that_has_been_unregistered(fleet):
    orchestrator.register(workflow(work("pay"), name="withdrawn"))
    run = fleet.start(workflow(wait("approve"), sub("call", "withdrawn")))
    orchestrator.unregister("withdrawn")
    orchestrator.signal(run, "approve")
    assert fleet.finish(run)["status"] == "COMPLETED"


def test_a_workflow_takes_its_other_names_with_it(workflows):
    (name,) = orchestrator.register(dumps.FOLDER.parents[2] / "examples/twinit/harbours.json")
    (alias,) = current_engine().catalog.versions("alias")
    with pytest.raises(orchestrator.Refused, match="is another name of"):
        orchestrator.unregister(alias)
    orchestrator.unregister(name)
    with pytest.raises(orchestrator.NotFound):
        start("run", definition=alias)
