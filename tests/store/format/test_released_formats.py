"""What any release has stored opens whole, and its runs finish."""

import json
from collections import Counter

import pytest

import orchestrator
from tests.store.format import dumps, runs
from tests.support import tasks
from tests.support.conductor import sub, workflow
from tests.support.waiting import until

FIRST_DUMP = dumps.FOLDER / "format-1.json"  # it has only a few runs, and no table of calls
OUTPUTS = {name: run.output for name, run in runs.in_each_dialect()}


def holds(found, stored):
    """Whether a record has all that it had. A later release may add fields."""
    if isinstance(stored, dict):
        return all(holds(found[key], value) for key, value in stored.items())
    return len(found) == len(stored) and all(map(holds, found, stored)) if isinstance(stored, list) else found == stored


def test_the_first_dump_opens_and_finishes(bare_fleet):
    fleet, dump = bare_fleet, json.loads(FIRST_DUMP.read_text())
    dumps.load(fleet.client, dump["keys"])
    assert holds(fleet.record("finished"), dump["finished"])
    fleet.release("go")
    assert orchestrator.pause("conductor")
    fleet.start_worker(env=dumps.KEEPING)
    orchestrator.signal("conductor", "approval")
    until(lambda: fleet.client.exists("orchestrator:paused:conductor"))
    assert orchestrator.resume("conductor")
    assert {name: orchestrator.start_workflow.AsyncResult(name).get(timeout=60) for name in OUTPUTS} == OUTPUTS
    assert orchestrator.retry("failed").get(timeout=30) == {"paid": {"key": "paid"}, "slow": {"key": "slow"}}
    assert fleet.starts() == dict.fromkeys([*(f"{name}_held" for name in OUTPUTS), "slow"], 1)
    assert fleet.run(workflow(sub("call", "stored_child", key="registered")))["status"] == "COMPLETED"
    fleet.assert_no_leaks()


@pytest.mark.parametrize(
    "path", sorted({*dumps.FOLDER.glob("format-*.json")} - {FIRST_DUMP}), ids=lambda path: path.stem
)
def test_every_run_of_a_dump_opens_and_ends_with_no_task_repeated(bare_fleet, monkeypatch, path):
    fleet, dump = bare_fleet.use(), json.loads(path.read_text())
    stored = {name: run for name, run in runs.RUNS.items() if name in dump["runs"]}
    dumps.load(fleet.client, dump["keys"])
    opened = {name: dumps.summary(fleet.record(name)) for name in stored}
    readable = {name: summary for name, summary in dump["runs"].items() if summary}
    assert {name: opened[name] for name in readable} == readable
    assert {run["workflowId"] for run in orchestrator.list_runs(limit=100)} >= stored.keys()

    monkeypatch.setenv("TEST_FOLDER", str(fleet.folder))
    for key in Counter(dump["calls"]).elements():  # so that what has failed once does not fail again
        tasks.count_call(key)
    fleet.release("all")
    fleet.start_worker("threads", 32, env=dumps.KEEPING)
    for name, run in stored.items():
        for action in run.after:
            action(fleet, name)
    records = {name: fleet.finish(orchestrator.start_workflow.AsyncResult(name), timeout=30) for name in stored}
    ends = {name: (record["status"], record["output"]) for name, record in records.items()}
    reasons = "\n".join(f"{name}: {record.get('reasonForIncompletion')}" for name, record in records.items())
    assert ends == {name: (run.status, run.output) for name, run in stored.items()}, reasons
    assert fleet.starts() + Counter(dump["calls"]) == Counter(
        key for run in stored.values() for key in run.calls.split()
    )
    fleet.assert_no_leaks()


def test_the_dump_of_a_released_format_is_never_overwritten(tmp_path):
    path = tmp_path / "format-1.json"
    path.write_text(FIRST_DUMP.read_text())
    with pytest.raises(FileExistsError):
        dumps.write(json.loads(FIRST_DUMP.read_text()) | {"finished": None}, path)
    assert path.read_text() == FIRST_DUMP.read_text()


def test_the_current_format_has_a_dump(fleet):
    fleet.run(workflow({"name": "echo", "taskReferenceName": "echo"}))
    assert (dumps.FOLDER / f"format-{fleet.client.get('orchestrator:format').decode()}.json").exists()
