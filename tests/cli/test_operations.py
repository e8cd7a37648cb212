"""The commands that change runs, one by one or by filters."""

import csv
import json
import os
import pty
import subprocess

import pytest

import orchestrator
from tests.cli.test_commands import AWKWARD, AWKWARD_AS_TEXT, CONTROL, refusal
from tests.support.conductor import fan_out, simple, statuses, wait, work, workflow
from tests.support.fleet import COMMAND


def start(definition, order, given=None):
    return orchestrator.start_workflow.delay(definition, given, correlation_id=order)


def test_a_run_is_found_paused_resumed_and_deleted(fleet):
    run = start(workflow(wait("approve")), "CLI-1")
    _, row = fleet.cli("list", "--correlation-id", "CLI-1", "--since", "1h").stdout.splitlines()
    assert (row.split()[0], row.split()[-1]) == (run.id, "CLI-1")
    assert json.loads(fleet.cli("pause", run.id, "--json").stdout)["status"] == "PAUSED"
    assert fleet.cli("resume", run.id).stderr == "resumed\n"
    orchestrator.cancel(run)
    fleet.finish(run)
    assert fleet.cli("delete", run.id, "--dry-run").stderr == "would delete 1 run\n"
    assert fleet.cli("delete", run.id).stderr == "deleted\n"
    assert orchestrator.list_runs(correlation_id="CLI-1") == []


def test_a_batch_is_shown_and_repaired(fleet, tmp_path):
    items = [{"key": key, "fail": int(key != "ok")} for key in ("a", "b", "c", "ok")]
    run = start(workflow(fan_out("work", failFast=False)), None, {"items": items})
    fleet.finish(run)
    assert "4 steps: 1 completed, 3 failed" in fleet.cli("show", run.id).stderr
    (tmp_path / "input.json").write_text('{"key": "corrected"}')
    repairs = ["--skip", "_work_0", "--output", '_work_1={by: "a=b"}', "--input", f"_work_2=@{tmp_path}/input.json"]
    done = fleet.cli("retry", run.id, *repairs, "--wait")
    assert json.loads(done.stdout) == {
        "_work_1": {"by": "a=b"},
        "_work_2": {"key": "corrected"},
        "_work_3": {"key": "ok"},
    }
    assert all(f"({word})" in done.stderr for word in ("skipped", "settled", "corrected"))


def test_the_failures_that_a_wide_fork_tolerated_are_shown_with_their_errors(fleet):
    items = [{"key": f"ORD-{n}", "fail": int(n % 10 == 3)} for n in range(200)]
    shown = fleet.cli(
        "show", fleet.run(workflow(fan_out("work", optional=True)), {"items": items})["workflowId"]
    ).stderr
    assert "200 steps: 180 completed, 20 tolerated" in shown
    assert "20 x RuntimeError: … declined (_work_3, _work_13, _work_23), tolerated" in shown


def test_the_failures_as_csv_stay_text(fleet):
    names = ["=1+1", "@SUM(A1)", "-2", "+3"]
    tasks = [simple("boom", name, message=f'"a",\n{AWKWARD}') | {"permissive": True} for name in names]
    run = fleet.start(workflow(tasks))
    fleet.finish(run)
    printed = fleet.cli("show", run.id, "--failed", "--csv").stdout
    rows = list(csv.DictReader(printed.splitlines()))
    assert [row["step"] for row in rows] == [f"'{name}" for name in names] and not CONTROL.search(printed)
    assert json.loads(rows[0]["input"]) == {"message": f'"a",\n{AWKWARD}'}


def test_filters_act_on_every_run_that_they_pass_and_only_when_told_to(fleet):
    def failed(key, order):
        return fleet.finish(start(workflow(work(key, fail=1), name="cli-outage"), order))["workflowId"]

    first, second, other = failed("a", "CLI-2"), failed("b", "CLI-2"), failed("c", "CLI-3")
    which = ("retry", "--workflow", "cli-outage", "--correlation-id", "CLI-2")
    assert [run["workflowId"] for run in json.loads(fleet.cli(*which, "--dry-run", "--json").stdout)] == [second, first]
    assert "would retry 2 runs" in refusal(fleet.cli(*which, input=""))
    assert fleet.starts().total() == 3
    done = fleet.cli(*which, "--yes", "--wait", "--skip", "b")
    assert (done.returncode, done.stdout) == (1, f"{second}\n") and "1 of 2 runs, and 1 refused" in done.stderr
    assert statuses(fleet.record(second)) == {"b": "SKIPPED"}
    done = fleet.cli(*which, "--yes", "--wait")
    assert (done.returncode, done.stdout, fleet.record(other)["status"]) == (0, f"{first}\n", "FAILED")


def test_a_terminal_is_asked_first(fleet):
    run = start(workflow(wait("approve")), "CLI-4")
    for answer, status in [(b"\n", "RUNNING"), (b"y\n", "TERMINATED")]:
        keyboard, stdin = pty.openpty()
        os.write(keyboard, answer)
        command = [COMMAND, "cancel", "--correlation-id", "CLI-4"]
        done = subprocess.run(command, env=fleet.env, stdin=stdin, capture_output=True, text=True, timeout=60)
        os.close(keyboard)
        os.close(stdin)
        assert "Cancel 1 run?" in done.stderr and fleet.record(run)["status"] == status


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["delete", "--yes"], "give a run's id, or else filters"),
        (["delete", "--workflow", "", "--status", "FAILED", "--yes"], "--workflow is empty"),
        (["pause", "one", "--status", "RUNNING"], "give a run's id, or else filters"),
        (["retry", "one", "--output", "{}"], "--output takes STEP=JSON"),
    ],
)
def test_a_request_that_could_mean_more_than_it_says_is_refused(fleet, arguments, cause):
    assert cause in refusal(fleet.cli(*arguments))


def test_workflows_are_listed_and_unregistered(fleet):
    orchestrator.register(workflow(work("a"), name="cli-old", description=AWKWARD, inputParameters=["day"]))
    (row,) = (line for line in fleet.cli("workflows").stdout.splitlines() if line.startswith("cli-old"))
    assert row.split() == ["cli-old", "1", "day", AWKWARD_AS_TEXT]
    assert fleet.cli("unregister", "cli-old").stderr == "unregistered cli-old, version 1\n"
    assert "cli-old" not in [one["name"] for one in json.loads(fleet.cli("workflows", "--json").stdout)]
