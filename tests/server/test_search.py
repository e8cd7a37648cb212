from datetime import datetime

import pytest

import orchestrator
from orchestrator.errors import Refused
from orchestrator.server import query, selecting
from tests.support.conductor import fan_out, simple, task, wait, workflow
from tests.support.waiting import until


@pytest.fixture(scope="module")
def runs(shared_server):
    """Some that have ended, oldest first, by a short name. Every correlation id begins with `s-`."""
    server, found = shared_server, {}
    server.register(
        workflow(simple("echo", "say", word="${workflow.input.word}"), name="s-quick"),
        workflow(simple("boom", "burst"), name="s-bad"),
        workflow(fan_out(workflow="s-quick"), name="s-parent"),
    )
    for key, name, given, correlation in [
        ("a", "s-quick", {"word": "Aardvark"}, "s-1"),
        ("b", "s-quick", {"word": "x" * 5000}, "s-2, AND (more)"),
        ("bad", "s-bad", {}, "s-1"),
        ("parent", "s-parent", {"items": [{"word": "left"}, {"word": "right"}]}, "s-3"),
    ]:
        found[key] = record = server.finish(server.start(name, given, correlation_id=correlation))
        until(lambda record=record: server.fleet.app.orchestrator.connection.now() > record.end_time + 20)
    children = [one.sub_workflow_id for one in found["parent"].tasks if one.sub_workflow_id]
    return found | dict(zip(("left", "right"), map(server.read, children), strict=True))


def search(server, runs, text, **more):
    text = " AND ".join(filter(None, ["workflowType IN (s-quick,s-bad,s-parent)", text.format(**runs)]))
    answer = server.call("GET", "/workflow/search", params={"query": text, **more}).json()
    names = {run.workflow_id: key for key, run in runs.items()}
    return [names[one["workflowId"]] for one in answer["results"]], answer


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("", "a b bad left parent right"),
        ("status=FAILED", "bad"),
        ("status IN ('failed', \"TERMINATED\", NONSENSE)", "bad"),
        ("correlationId = 's-1' AND status = COMPLETED", "a"),
        ('correlationId="s-2, AND (more)"', "b"),
        ("correlationId IN ('s-2, AND (more)',s-3)", "b left parent right"),
        ("correlationId=s-*more*", "b"),
        ("workflowType='s-quick'", "a b left right"),
        ("workflowType=*bad", "bad"),
        ("workflowId IN ({a.workflow_id}, {left.workflow_id}, unknown)", "a left"),
        ("parentWorkflowId='{parent.workflow_id}'", "left right"),
        ("parentWorkflowId=''", "a b bad parent"),
        ("startTime>{a.start_time} AND startTime<{parent.start_time}", "b bad"),
        ("endTime<{b.end_time}", "a"),
        ("updateTime > {bad.end_time} AND version = 1", "left parent right"),
        ("version=2", ""),
    ],
)
def test_a_query_finds_runs_and_child_runs(server, runs, text, wanted):
    found, answer = search(server, runs, text)
    assert (sorted(found), answer["totalHits"]) == (wanted.split(), len(wanted.split()))


def test_hits_are_sorted_and_paged(server, runs):
    def found(**more):
        return search(server, runs, "", topLevelOnly=True, **more)[0]

    assert found() == found(sort="startTime:DESC") == ["parent", "bad", "b", "a"]
    assert found(sort="startTime:ASC", start=1, size=2) == ["b", "bad"]
    assert found(sort="status:DESC|endTime:ASC") == ["bad", "a", "b", "parent"]
    assert search(server, runs, "", size=0)[1] == {"totalHits": 6, "results": []}
    assert server.call("GET", "/workflow/search?size=5001").status_code == 400


def test_free_text_is_looked_for_in_the_summary_and_an_unknown_field_is_named(server, runs):
    found, answer = search(server, runs, "colour=red", freeText="aardvark s-quick")
    assert (found, answer["ignoredFields"]) == (["a"], ["colour"])


def test_the_sdk_reads_a_summary(server, runs):
    bad, first = server.workflows.search(query="correlationId='s-1'").results
    assert (bad.failed_reference_task_names, "boom" in bad.reason_for_incompletion) == ("burst", True)
    assert (first.workflow_type, first.version, first.input) == ("s-quick", 1, '{"word":"Aardvark"}')
    assert round(datetime.fromisoformat(first.start_time).timestamp() * 1000) == runs["a"].start_time
    assert first.execution_time == runs["a"].end_time - runs["a"].start_time
    assert (
        search(server, runs, "workflowId={b.workflow_id}")[1]["results"][0]["input"]
        == "(5,011 bytes, which the record has)"
    )


@pytest.mark.parametrize(
    "text",
    [
        "status",
        "status=A OR status=B",
        "status='A",
        "status=A AND",
        "startTime>today",
        "status>A",
        "staus=FAILED",
        "status=A status=B",
    ],
)
def test_a_query_that_cannot_be_read_is_refused(text):
    with pytest.raises(Refused):
        query.parse(text, (), ("status", "startTime"))


def test_what_the_lists_answer_reads_no_run_and_the_rest_is_bounded(server, runs, monkeypatch):
    def selected(text, **options):
        return selecting.Selection(query.parse(text, (), selecting.FIELDS).conditions, **options)

    monkeypatch.setattr(selecting, "_MOST_READ", 1)
    assert not selected("workflowType=s-quick AND status=COMPLETED").is_cut
    cut = selected("workflowType=s-quick AND version=1", with_children=False)
    assert (cut.is_cut, [hit.id for hit in cut.hits]) == (True, [runs["b"].workflow_id])


def test_a_deleted_parent_leaves_its_lists(server):
    server.register(
        workflow(task("NOOP", "nothing"), name="brief-child"), workflow(fan_out(workflow="brief-child"), name="brief")
    )
    run = server.finish(server.start("brief", {"items": [{}]})).workflow_id
    assert server.workflows.search(query="workflowType=brief-child").results
    orchestrator.delete(run)
    assert not server.fleet.client.keys("*brief-child")
    assert server.fleet.client.zscore("orchestrator:runs:name:~~", run) is None


def test_runs_are_found_by_correlation_id_and_as_running(server, runs):
    server.register(*(workflow(wait("w"), name="s-slow", version=version) for version in (1, 2)))
    first, second = (server.start("s-slow", correlation_id="s/4", version=version) for version in (1, 2))

    def correlated(name, *ids, **options):
        groups = server.workflows.get_by_correlation_ids(name, list(ids), **options)
        return {id: {run.workflow_id for run in found} for id, found in groups.items()}

    assert correlated("s-slow", "s/4", "s*") == {"s/4": {first, second}, "s*": set()}
    assert correlated("s-quick", "s-1") == {"s-1": set()}
    assert correlated("s-quick", "s-3", include_completed=True) == {
        "s-3": {runs[key].workflow_id for key in ("left", "right")}
    }
    assert len(server.call("GET", "/workflow/s-slow/correlated/s%2F4").json()) == 2
    batch = {"workflowNames": ["s-quick", "s-bad"], "correlationIds": ["s-1"]}
    assert len(server.call("POST", "/workflow/correlated/batch?includeClosed=true", batch).json()["s-1"]) == 2
    assert server.workflows.workflowResourceApi.get_running_workflow("s-slow") == [first]
    assert server.call("GET", "/workflow/running/s-slow?version=2").json() == [second]
    assert server.call("GET", "/workflow/running/s-slow?startTime=1&endTime=2").json() == []


def test_tasks_are_found_in_runs_and_child_runs(server, runs):
    def found(text):
        return server.tasks.taskResourceApi.search1(query=text).results

    [burst] = found("workflowType IN (s-quick,s-bad) AND status=FAILED")
    assert (burst.task_type, burst.workflow_id, "boom" in burst.reason_for_incompletion) == (
        "boom",
        runs["bad"].workflow_id,
        True,
    )
    assert {one.output for one in found("correlationId=s-3 AND taskDefName=echo")} == {
        '{"word":"left"}',
        '{"word":"right"}',
    }
    for key in ("a", "left"):
        assert [one.workflow_id for one in found(f"taskId='{runs[key].tasks[0].task_id}'")] == [runs[key].workflow_id]
