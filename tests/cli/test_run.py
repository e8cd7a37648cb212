"""`orchestrator run`, which brings its own Redis and worker."""

import json
import os
import signal
import stat
import subprocess
import tempfile
from pathlib import Path

import pytest
import redis

from tests.support.conductor import simple, sub, task, work, workflow
from tests.support.fleet import COMMAND, Fleet
from tests.support.waiting import until

TASKS = """
from celery import shared_task

@shared_task(name="double", queue="sums")
def double(n):
    print("this is no part of the output")
    return {"n": 2 * n}
"""


@pytest.fixture
def scratch():
    """The command's TMPDIR. Pytest's own folders are too deep for a Unix socket's path."""
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        yield Path(folder)


@pytest.fixture
def machine(tmp_path, scratch):
    """A fleet that was never started, so nothing answers at REDIS_URL."""
    machine = Fleet(tmp_path, env={"TMPDIR": str(scratch)})
    yield machine
    machine.__exit__()


def run(machine, definition, *options):
    (machine.folder / "flow.json").write_text(json.dumps(definition))
    return machine.cli("run", "flow.json", *options, cwd=machine.folder)


def parents():
    """The parent of each live process."""
    rows = map(str.split, subprocess.check_output(["ps", "-A", "-o", "pid=,ppid=,stat="], text=True).splitlines())
    return {int(pid): int(parent) for pid, parent, state in rows if not state.startswith("Z")}


def descendants(pid, table):
    return {one for child, parent in table.items() if parent == pid for one in {child} | descendants(child, table)}


def test_the_output_is_alone_on_standard_output(machine, scratch):
    (machine.folder / "mytasks.py").write_text(TASKS)
    child = workflow(simple("double", n="${workflow.input.n}"), name="child")
    (machine.folder / "child.json").write_text(json.dumps(child))
    main = workflow(sub("twice", "child", n="${workflow.input.n}"), outputParameters={"n": "${twice.output.n}"})
    done = run(machine, main, "--with", "child.json", "--include", "mytasks.py", "--input", '{"n": 21}')
    assert (done.returncode, done.stdout) == (0, '{"n":42}\n'), done.stderr
    assert done.stderr.startswith("test  COMPLETED")
    assert "\x1b" not in done.stderr
    assert list(scratch.iterdir()) == []


def test_a_missing_task_fails_the_run_and_suggests_a_name(machine):
    done = run(machine, workflow(simple("ecko")), "--include", "tests.support.tasks", "--json")
    assert (done.returncode, json.loads(done.stdout)["status"]) == (1, "FAILED")
    assert "no worker has the task 'ecko'; did you mean 'echo'?" in done.stderr


@pytest.mark.parametrize(
    ("module", "cause"), [("absent", "No module named 'absent'"), ("broken", "KeyError: 'API_KEY'")]
)
def test_a_bad_include_is_refused(machine, scratch, module, cause):
    (machine.folder / "broken.py").write_text("{}['API_KEY']")
    done = run(machine, workflow(work("a")), "--include", module)
    assert (done.returncode, done.stdout) == (2, "")
    [line] = done.stderr.splitlines()
    assert f"--include {module}" in line
    assert cause in line
    assert list(scratch.iterdir()) == []


def test_an_invalid_definition_is_refused_before_anything_runs(machine):
    done = run(machine, workflow(work("a"), task("JOIN", "alone")), "--include", "tests.support.tasks")
    assert (done.returncode, done.stdout, machine.calls()) == (2, "", [])
    assert "flow.json: tasks[1]" in done.stderr


def test_a_missing_redis_server_says_how_to_get_one(machine, scratch):
    machine.env["PATH"] = str(scratch)
    done = run(machine, workflow(work("a")))
    assert done.returncode == 2
    assert "neither redis-server nor valkey-server is on PATH; install one" in done.stderr


@pytest.mark.parametrize(
    ("ending", "status"),
    [(signal.SIGINT, 130), (signal.SIGTERM, 143), (signal.SIGKILL, -9)],
    ids=["^C", "TERM", "KILL"],
)
def test_its_redis_is_private_and_nothing_outlives_it(machine, scratch, ending, status):
    definition = workflow(task("INLINE", "script", {"expression": "1"}), work("stuck", hold="never"))
    (machine.folder / "flow.json").write_text(json.dumps(definition))
    command = machine.spawn([COMMAND, "run", "flow.json", "--include", "tests.support.tasks"])
    machine.await_starts("stuck")
    started = descendants(command.pid, parents())
    [socket] = scratch.glob("*/redis.sock")
    assert [stat.S_IMODE(path.stat().st_mode) for path in (socket, socket.parent)] == [0o700, 0o700]
    with redis.Redis(unix_socket_path=str(socket)) as client:
        assert client.config_get("port") == {"port": "0"}
        assert {client.info()["process_id"], machine.calls()[0]["pid"]} <= started

    os.killpg(command.pid, ending)  # to the whole foreground group, as a terminal does
    assert command.wait(30) == status
    until(lambda: not started & parents().keys(), what="its processes to end")
    assert list(scratch.iterdir()) == []
    assert "Traceback" not in command.log.read_text()


@pytest.mark.parametrize(
    ("step", "hint"), [(simple("nowhere"), "--include MODULE"), (sub("child", "${workflow.input.name}"), "--with PATH")]
)
def test_a_task_or_workflow_that_is_missing_gets_a_hint(machine, step, hint):
    assert hint in run(machine, workflow(step), "--input", '{"name": "nowhere"}').stderr
