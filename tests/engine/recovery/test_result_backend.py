"""Celery's result backend is away just as a step needs it for a task that has an id of its own."""

from contextlib import contextmanager

import pytest
from celery import group, signature

import orchestrator
from orchestrator.canvas import race, wait_for
from tests.own_app.team import Team
from tests.support.fleet import QUICK, Fleet
from tests.support.waiting import until

WAITING = "waiting for it"


def work(key, **inputs):
    return signature("work", kwargs={"key": key, **inputs}, immutable=True)


@pytest.fixture
def fleet(bare_fleet):
    bare_fleet.worker = bare_fleet.use().start_worker()
    return bare_fleet


@contextmanager
def results_refused(fleet, run):
    """The engine's own keys stay in reach, so the outage begins exactly at the backend's call."""
    fleet.client.execute_command("ACL", "SETUSER", "default", "resetkeys", "~orchestrator:*", "~_kombu*", "~unacked*")
    fleet.client.execute_command("ACL", "SETUSER", "default", "~celery", "~celery[^-]*", "~*pidbox*", f"~*{run.id}")
    yield
    until(lambda: WAITING in fleet.worker.log.read_text() or run.ready())
    fleet.client.execute_command("ACL", "SETUSER", "default", "allkeys")


def test_a_race_waits_to_revoke_its_losers(fleet):
    loser = wait_for("never") | work("lost").set(task_id="lost")
    run = orchestrator.start_workflow.delay(race(loser, work("won", hold="go")) | work("after"))
    fleet.await_starts("won")
    with results_refused(fleet, run):
        fleet.release("go")
    assert (fleet.finish(run)["status"], fleet.starts()) == ("COMPLETED", {"won": 1, "after": 1})
    assert fleet.app.AsyncResult("lost").state == "REVOKED"


def test_a_failed_run_waits_to_fail_the_tasks_that_it_did_not_reach(fleet):
    run = orchestrator.start_workflow.delay(work("a", hold="go", fail=1) | work("b").set(task_id="unreached"))
    fleet.await_starts("a")
    with results_refused(fleet, run):
        fleet.release("go")
        until(lambda: WAITING in fleet.worker.log.read_text(), timeout=10)
    until(lambda: fleet.app.AsyncResult("unreached").state == "FAILURE")
    assert "a declined" in str(fleet.app.AsyncResult("unreached").result)


@pytest.mark.parametrize("own", ["first", "second"], ids=["to store its result", "to ask if it was revoked"])
def test_a_task_with_an_id_waits(fleet, own):
    steps = {"first": work("first", hold="go"), "second": work("second")}
    steps[own].set(task_id="mine")
    run = orchestrator.start_workflow.delay(steps["first"] | steps["second"])
    fleet.await_starts("first")
    with results_refused(fleet, run):
        fleet.release("go")
    assert (fleet.finish(run)["status"], fleet.starts()) == ("COMPLETED", {"first": 1, "second": 1})
    assert fleet.app.AsyncResult("mine").result == {"key": own}


def test_a_task_with_an_id_that_ends_while_redis_is_down_keeps_its_result(fleet):
    run = orchestrator.start_workflow.delay(work("pay", hold="go").set(task_id="mine"))
    fleet.await_starts("pay")
    fleet.kill(fleet.redis)
    fleet.release("go")
    until(lambda: fleet.calls("end") and WAITING in fleet.worker.log.read_text())
    fleet.start_redis()
    assert (fleet.finish(run)["status"], fleet.starts()) == ("COMPLETED", {"pay": 1})


@pytest.fixture
def theirs(tmp_path):
    """A Redis that is a team's own result backend, and not the engine's."""
    (tmp_path / "theirs").mkdir()
    with Fleet(tmp_path / "theirs") as server:
        yield server


@pytest.fixture
def team(tmp_path, theirs):
    team = Team(tmp_path, {"result_backend": theirs.url}, env=QUICK)
    team.store = team.env["SHOP_STORE"] = team.url
    with team:
        team.worker = team.hire()
        yield team


def test_a_race_ends_while_a_teams_own_backend_is_down(team, theirs):
    loser = wait_for("never") | work("lost").set(task_id="lost")
    run = orchestrator.start_workflow.delay(race(loser, work("won", hold="go")) | work("after"))
    team.await_starts("won")
    theirs.kill(theirs.redis)
    team.release("go")
    assert (run.get(timeout=30), team.starts()) == ({"key": "after"}, {"won": 1, "after": 1})
    assert "Could not mark" in team.worker.log.read_text()


def test_a_task_keeps_its_outcome_while_a_teams_own_backend_is_down(team, theirs):
    paid, declined = work("a", hold="go").set(task_id="a"), work("b", hold="go", fail=1).set(task_id="b")
    run = orchestrator.start_workflow.delay(group(paid, declined))
    team.await_starts("a", "b")
    theirs.kill(theirs.redis)
    team.release("go")
    team.finish(run)
    assert [failure.error for failure in orchestrator.failures(run)] == ["RuntimeError: b declined"]
    until(lambda: "Could not store the state of the task a" in team.worker.log.read_text())
