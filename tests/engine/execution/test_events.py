"""What Celery's events say of each step, as Flower's Tasks page would list it."""

import threading
from contextlib import suppress

import pytest
from celery import group
from celery.events.state import State

import orchestrator
from orchestrator.canvas import each
from tests.support.conductor import fan_out, fork, simple, work, workflow
from tests.support.fleet import Fleet
from tests.support.waiting import until

MODULES = "tests.support.celery_features,tests.support.no_slices"
EVENTS = ("--task-events", "--heartbeat-interval=1")


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    with Fleet(tmp_path_factory.mktemp("events")) as fleet, fleet.app.connection() as connection:
        fleet.events = State()
        receiver = fleet.app.events.Receiver(connection, handlers={"*": fleet.events.event})

        def listen():
            with suppress(*connection.connection_errors):
                receiver.capture(wakeup=False)

        listener = threading.Thread(target=listen, daemon=True)
        listener.start()
        fleet.worker = fleet.start_worker("threads", 4, *EVENTS, include=MODULES)
        until(lambda: fleet.events.workers, what="a heartbeat")
        yield fleet.use()
        receiver.should_stop = True
        listener.join(30)


def rows(fleet, run):
    tasks = fleet.events.freeze_while(lambda: list(fleet.events.tasks.data.values()))
    return [task for task in tasks if task.uuid.partition("~")[0] == run.id]


def await_states(fleet, run, expected):
    """Of the rows that are named, once every row has ended."""

    def states():
        found = rows(fleet, run)
        named = {name: sorted(task.state for task in found if task.name == name) for name in expected}
        return named if all(task.ready for task in found) else None

    with suppress(AssertionError):
        until(lambda: states() == expected)
    assert states() == expected


def test_a_step_that_fails_just_after_a_join_is_listed_as_failed_and_the_join_is_not(fleet):
    run = fleet.start(workflow(fork(simple("echo", "a"), simple("boom", "b") | {"optional": True}), simple("boom")))
    fleet.finish(run)
    expected = {"test.a": ["SUCCESS"], "test.b": ["FAILURE"], "test.fork_join": ["SUCCESS"], "test.boom": ["FAILURE"]}
    await_states(fleet, run, expected)


def test_each_failed_branch_of_a_wide_fork_is_listed_as_failed_and_no_other_is(fleet):
    bad = range(37, 157)
    items = [{"key": f"item-{n}", "fail": int(n in bad)} for n in range(200)]
    run = fleet.start(workflow(fan_out("work", failFast=False)), {"items": items})
    fleet.finish(run)
    until(lambda: sum(task.state == "FAILURE" for task in rows(fleet, run)) >= len(bad))
    failed = [task for task in rows(fleet, run) if task.state == "FAILURE"]
    named = sorted((int(task.uuid.split("~")[1].split(".")[2]), task.exception.split("'")[1]) for task in failed)
    assert named == [(n, f"_work_{n}") for n in bad]


def test_a_member_of_a_wide_canvas_group_that_fails_is_listed_once_and_not_as_a_success(fleet):
    run = fleet.start(each(fleet.app.signature("count")), [7] + [[]] * 150)
    fleet.finish(run)
    [failed] = until(lambda: [task for task in rows(fleet, run) if task.state == "FAILURE"])
    assert failed.uuid.split("~")[1].count(".") == 2, "it is the branch's own message"


def test_a_task_that_replaces_itself_has_not_failed(fleet):
    run = fleet.start(group(fleet.app.signature("misuses", ["replace"], immutable=True)))
    assert fleet.finish(run)["status"] == "COMPLETED"
    until(lambda: [task for task in rows(fleet, run) if task.ready and str(task.name).endswith(".misuses")])
    assert "FAILURE" not in {task.state for task in rows(fleet, run)}


def test_terminating_a_step_on_a_thread_cancels_its_run_and_is_no_success(fleet):
    run = fleet.start(workflow(simple("echo"), work("held", hold="terminated")))
    fleet.await_starts("held")
    [row] = until(lambda: [task for task in rows(fleet, run) if (task.name, task.state) == ("test.held", "STARTED")])
    fleet.app.control.revoke(row.uuid, terminate=True)
    assert fleet.finish(run)["status"] == "TERMINATED"
    await_states(fleet, run, {"test.held": ["REVOKED"]})
    fleet.release("terminated")
    until(lambda: fleet.record(run)["tasks"][-1].get("lateOutcome"))
    await_states(fleet, fleet.start(workflow(simple("boom"))), {"test.boom": ["FAILURE"]})  # a later event
    assert row.state == "REVOKED"
    assert "NotImplementedError" not in fleet.worker.log.read_text()


def test_a_retry_that_waits_for_a_cancelled_step_adds_no_rows_meanwhile(fleet):
    run = fleet.start(workflow(simple("echo"), work("long", hold="retried")))
    fleet.await_starts("long")
    orchestrator.cancel(run.id)
    orchestrator.retry(run.id)
    until(lambda: [task for task in rows(fleet, run) if (task.name, task.state) == ("test", "SUCCESS")])
    fleet.release("retried")
    assert fleet.finish(run)["status"] == "COMPLETED"
    await_states(fleet, run, {"test.long": ["REVOKED", "SUCCESS"]})
