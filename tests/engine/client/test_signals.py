"""A signal lands on the step that its sender meant, or is refused."""

import pytest

import orchestrator
from orchestrator import NotFound, Refused, signal
from tests.support.conductor import fan_out, fork, latest, loop, task, wait, work, workflow
from tests.support.waiting import until

APPROVALS = workflow(loop("each", wait("approve"), work("pay", hold="go"), items=["small", "huge"]))


def test_a_second_click_does_not_approve_the_next_item(fleet):
    run = fleet.start(APPROVALS)
    signal(run.id, "approve")
    fleet.await_starts("pay")
    with pytest.raises(Refused, match=r"already COMPLETED.*'approve__1'"):
        signal(run.id, "approve")
    fleet.release("go")
    fleet.await_status(run, "approve__2", "IN_PROGRESS")
    with pytest.raises(Refused, match="already COMPLETED"):
        signal(run.id, "approve__1")
    assert fleet.starts() == {"pay": 1}
    signal(run.id, "approve")
    assert fleet.finish(run)["status"] == "COMPLETED"


def test_a_signal_that_names_a_later_pass_waits_for_that_pass(fleet):
    fleet.release("go")
    run = fleet.start(APPROVALS)
    signal(run.id, "approve__2", {"by": "board"})
    fleet.await_status(run, "approve__1", "IN_PROGRESS")
    for name in ("approve__0", "approve__x", "approve__1__1"):
        with pytest.raises(NotFound):
            signal(run.id, name)
    signal(run.id, "approve__1", {"by": "clerk"})
    tasks = latest(fleet.finish(run))
    assert [tasks[f"approve__{number}"]["outputData"]["by"] for number in (1, 2)] == ["clerk", "board"]


@pytest.mark.parametrize("name", ["yes", "never_reached"])
def test_a_signal_to_the_loser_of_a_race_is_refused(fleet, name):
    race = fork([wait("yes"), wait("never_reached")], wait("timer", "0s"), compete=True)
    run = fleet.start(workflow(race, work("default", hold="go")))
    fleet.await_starts("default")
    with pytest.raises(Refused, match=r"already CANCELED|will not be reached"):
        signal(run.id, name)
    fleet.release("go")
    fleet.finish(run)


def test_a_second_signal_is_refused_while_the_first_is_on_its_way(bare_fleet):
    fleet, worker = bare_fleet.use(), bare_fleet.start_worker()
    run = fleet.start(APPROVALS)
    until(lambda: fleet.client.hexists(f"orchestrator:run:{run.id}", "n::approve"))
    fleet.kill(worker)
    signal(run.id, "approve")
    for name in ("approve", "approve__1"):
        with pytest.raises(Refused, match="has not taken yet"):
            signal(run.id, name)


@pytest.mark.parametrize("steps", [wait("approve"), fork(fork(wait("approve"), ref="inner"))])
def test_a_signal_may_follow_a_retry_at_once(bare_fleet, steps):
    fleet, worker = bare_fleet.use(), bare_fleet.start_worker()
    run = fleet.start(workflow(steps, work("pay")))
    until(lambda: fleet.client.hexists(f"orchestrator:run:{run.id}", "n::approve"))
    fleet.kill(worker)
    orchestrator.cancel(run.id)
    orchestrator.retry(run.id)
    signal(run.id, "approve")
    fleet.start_worker()
    assert run.get(timeout=30) == {"key": "pay"}


def test_a_generated_step_in_a_loop_takes_a_signal_by_its_recorded_name(fleet):
    run = fleet.start(workflow(loop("again", fan_out("WAIT", [{}]), loopCondition="false")))
    fleet.await_status(run, "_WAIT_0__1", "IN_PROGRESS")
    signal(run.id, "_WAIT_0__1", {"ok": True})
    assert run.get(timeout=20) == {"_WAIT_0__1": {"ok": True}}


def test_a_second_signal_does_not_replace_one_that_is_still_kept(fleet):
    run = fleet.start(workflow(wait("first"), wait("second")))
    signal(run.id, "second", {"n": 1})
    with pytest.raises(Refused, match="has not taken yet"):
        signal(run.id, "second", {"n": 2})
    signal(run.id, "first")
    assert run.get(timeout=20) == {"n": 1}


def test_a_wait_until_the_last_date_can_be_shown_and_signalled(fleet):
    run = fleet.start(workflow(task("WAIT", "hold", {"until": "9999-12-31"})))
    fleet.await_status(run, "hold", "IN_PROGRESS")
    until(lambda: "waiting until" in fleet.cli("show", run.id).stderr, what="the timer to be set")
    signal(run.id, "hold", {"ok": True})
    assert run.get(timeout=20) == {"ok": True}


def test_a_signal_to_an_ended_run_or_a_busy_step_is_refused(fleet):
    run = fleet.start(workflow(work("first"), work("pay", hold="go")))
    fleet.await_starts("pay")
    until(lambda: "pay" in latest(orchestrator.get_run(run.id)))
    with pytest.raises(Refused, match="does not wait for a signal"):
        signal(run.id, "pay")
    fleet.release("go")
    fleet.finish(run)
    with pytest.raises(Refused, match="is COMPLETED, so nothing in it is waiting"):
        signal(run.id, "pay")
