"""The commands that work offline or on a fleet. test_run.py has `run`."""

import json
import re

import pytest

import orchestrator
from tests.support.conductor import fan_out, fork, simple, task, wait, work, workflow
from tests.support.fleet import COMMAND
from tests.support.ports import free_port
from tests.support.terminal import on_terminal
from tests.support.waiting import until

CONTROL = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f]")
AWKWARD = "[bold]:smile:\x1b]0;title\x07\x9b2J"
AWKWARD_AS_TEXT = r"[bold]:smile:\x1b]0;title\x07\x9b2J"


@pytest.fixture
def saved(tmp_path):
    def save(document, name="flow.json"):
        (tmp_path / name).write_text(json.dumps(document))
        return tmp_path / name

    return save


def refusal(done):
    assert (done.returncode, done.stdout) == (2, ""), done.stderr
    assert all(line.startswith("error: ") for line in done.stderr.splitlines()), done.stderr
    return done.stderr


def test_check_looks_up_no_task_and_warns_of_an_empty_join(fleet, saved):
    done = fleet.cli("check", saved(workflow(fork(simple("nobody-has-this"), join_on=[]), name="loose")))
    assert (done.returncode, done.stdout) == (0, "")
    assert re.search(r"warning: .*flow.json: .*joinOn: is empty.*\nok: workflow loose, version 1", done.stderr)


def test_check_reports_every_problem_with_its_file_and_location(fleet, saved, tmp_path):
    saved(workflow(task("FORK_JION", "a"), simple("echo", x="${nowhere.output}")), "first.json")
    (tmp_path / "second.json").write_text('{"name": "cut",\n"tasks": [')
    problems = refusal(fleet.cli("check", tmp_path, tmp_path / "third.json"))
    assert re.search(r"first.json: tasks\[0\].*did you mean 'FORK_JOIN'\?", problems)
    assert re.search(r"first.json: tasks\[1\].*'nowhere'", problems)
    assert "second.json: line 2" in problems
    assert "third.json: No such file" in problems


def test_explain_prints_the_chains_and_chords(fleet, saved):
    done = fleet.cli("explain", saved(workflow(fork([work("a"), work("b")], work("c")), work("d"))))
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.splitlines() == [
        "test, version 1",
        "├── chord  fork",
        "│   ├── group",
        "│   │   ├── chain",
        "│   │   │   ├── a  work",
        "│   │   │   └── b  work",
        "│   │   └── c  work",
        "│   └── body  fork_join  JOIN",
        "└── d  work",
    ]


def test_a_registered_workflow_can_be_started_shown_and_listed(fleet, saved):
    registered = fleet.cli("register", saved(workflow(simple("echo", n="${workflow.input.n}"), name="cli-echo")))
    assert (registered.returncode, registered.stdout) == (0, "")
    assert "registered workflow cli-echo, version 1" in registered.stderr

    started = fleet.cli("start", "cli-echo", "--input", "@-", "--id", "cli-1", input='\ufeff{"n": "é"}')
    assert (started.returncode, started.stdout, started.stderr) == (0, "cli-1\n", "")
    orchestrator.start_workflow.AsyncResult("cli-1").get(timeout=30)

    shown = fleet.cli("show", "cli-1")
    assert (shown.returncode, json.loads(shown.stdout)) == (0, {"n": "é"})
    assert shown.stderr.startswith("cli-echo  COMPLETED")
    assert json.loads(fleet.cli("show", "cli-1", "--json").stdout) == fleet.record("cli-1")

    _heading, row = fleet.cli("list", "--workflow", "cli-echo").stdout.splitlines()
    assert row.split()[:3] == ["cli-1", "cli-echo", "COMPLETED"]
    assert fleet.cli("list", "--workflow", "cli-echo", "--status", "FAILED", "--json").stdout == "[]\n"
    assert "exists already" in refusal(fleet.cli("start", "cli-echo", "--id", "cli-1"))


def test_register_stores_nothing_if_one_file_is_invalid(fleet, saved):
    files = saved(workflow(work("a"), name="cli-half"), "good.json"), saved(workflow(task("JOIN", "j")), "bad.json")
    assert "bad.json" in refusal(fleet.cli("register", *files))
    with pytest.raises(orchestrator.NotFound):
        fleet.start("cli-half")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["start", "cli-payout"], "did you mean 'cli-payouts'?"),
        (["start", "cli-payouts", "--input", "{oops"], "--input: line 1"),
        (["start", "cli-payouts", "--input", "2027-01-31"], "text goes in double quotes"),
        (["start", "cli-payouts", "--input", "@absent.json"], "absent.json: No such file"),
        (["show", "no-such-run"], "'no-such-run'"),
        (["list", "--status", "FAILD"], "use one of RUNNING, PAUSED, COMPLETED, FAILED"),
    ],
)
def test_a_bad_request_is_refused_with_its_cause(fleet, arguments, cause):
    orchestrator.register(workflow(work("a"), name="cli-payouts"))
    assert cause in refusal(fleet.cli(*arguments))


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("redis://127.0.0.1:{port}/0", "cannot use Redis at 127.0.0.1:{port}"),
        ("127.0.0.1:{port}", "REDIS_URL"),
        ("redis://127.0.0.1:{port}x/0", "the Redis URL is not valid"),
    ],
)
def test_a_missing_redis_is_named(fleet, monkeypatch, url, cause):
    port = free_port()
    monkeypatch.setitem(fleet.env, "REDIS_URL", url.format(port=port))
    assert cause.format(port=port) in refusal(fleet.cli("start", "anything", "--wait"))


def test_a_failed_run_exits_with_1_and_can_be_retried(fleet, saved):
    failed = fleet.cli("start", saved(workflow(work("a"), work("b", fail=1))), "--wait", "--json")
    record = json.loads(failed.stdout)
    assert (failed.returncode, record["status"]) == (1, "FAILED")
    assert "b: RuntimeError: b declined" in failed.stderr
    retried = fleet.cli("retry", record["workflowId"], "--wait")
    assert (retried.returncode, retried.stdout) == (0, '{"key":"b"}\n')
    assert fleet.starts() == {"a": 1, "b": 2}


def test_a_waiting_run_says_so_and_takes_a_signal(fleet):
    run = fleet.start(workflow(wait("approval")))
    until(lambda: fleet.record(run)["tasks"])
    shown = fleet.cli("show", run.id)
    assert (shown.stdout, "waiting for a signal to 'approval'" in shown.stderr) == ("", True)
    assert fleet.cli("signal", run.id, "approval", "--output", '{"by": "ops"}').returncode == 0
    assert run.get(timeout=30) == {"by": "ops"}


def test_cancel_ends_a_run_with_the_reason(fleet):
    done = fleet.cli("cancel", fleet.start(workflow(wait("approval"))).id, "--reason", "wrong file", "--json")
    record = json.loads(done.stdout)
    assert (done.returncode, record["status"]) == (0, "TERMINATED")
    assert "wrong file" in record["reasonForIncompletion"]


def test_users_text_stays_text_and_a_pipe_gets_no_control_codes(fleet, saved, monkeypatch):
    monkeypatch.setitem(fleet.env, "FORCE_COLOR", "1")
    file = saved(workflow(simple("boom", AWKWARD, message=AWKWARD), name=AWKWARD))
    started = fleet.cli("start", file, "--wait", "--json")
    assert json.loads(started.stdout)["workflowName"] == AWKWARD
    for done in (started, fleet.cli("explain", file), fleet.cli("list", "--limit", "1")):
        assert not CONTROL.search(done.stdout + done.stderr)
        assert AWKWARD_AS_TEXT in done.stdout + done.stderr


def test_a_terminal_shows_live_progress_and_then_overlapping_bars(fleet, saved):
    file = saved(workflow(fork(work("left", hold="go"), work("right", hold="go")), name=AWKWARD))
    with on_terminal([COMMAND, "start", file, "--wait"], fleet.env) as screen:
        fleet.await_starts("left", "right")
        frames = screen.text.count("RUNNING")
        until(lambda: screen.text.count("RUNNING") > frames + 2, what="live progress")
        assert "running" in screen.text
        fleet.release("go")
        assert screen.wait() == 0
    rows = [screen.last_row(name) for name in ("left", "right")]
    assert [row.split()[-1] for row in rows] == ["ok", "ok"]
    assert ("█", "█") in zip(*rows, strict=False)
    assert AWKWARD_AS_TEXT in screen.text
    assert b"\x1b]0;" not in screen.written


def test_a_wide_fork_is_one_row_of_counts(fleet, saved):
    items = saved({"items": [{"key": f"k{n}", "fail": int(n in (7, 150))} for n in range(200)]}, "input.json")
    done = fleet.cli("start", saved(workflow(fan_out("work", failFast=False))), "--input", f"@{items}", "--wait")
    assert done.returncode == 1
    assert "200 branches: 198 ok, 2 failed" in done.stderr
    run = orchestrator.list_runs(limit=1)[0]["workflowId"]
    assert "200 ok; 2 retried or repaired" in fleet.cli("retry", run, "--wait").stderr
    assert "k150 declined" in done.stderr
    assert len(done.stderr.splitlines()) < 10
