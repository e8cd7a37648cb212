"""A signal lands on the step that its sender meant, or is refused."""

import pytest

import orchestrator
from orchestrator import NotFound, Refused, signal
from tests.support.conductor import fork, latest, loop, wait, work, workflow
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
