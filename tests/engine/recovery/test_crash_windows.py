"""A process dies between each transition of a run and the message that follows it."""

import sys

import pytest

from tests.engine.recovery.runs import await_count, await_quiet, finish_batch, start_batch
from tests.support.conductor import fork, simple, wait, work, workflow
from tests.support.waiting import until

TRAPS = "tests.engine.recovery.traps"
STEPS = ("first", "second", "left", "left_again", "right", "after")
_MESSAGES = 5  # that workers send for one run


@pytest.fixture(scope="module")
def staffed_fleet(module_fleet):
    module_fleet.start_worker("prefork", 4, include=TRAPS)
    return module_fleet


def chain_fork_and_join(run_id):
    first, second, left, left_again, right, after = (simple("work", step, key=f"{run_id} {step}") for step in STEPS)
    return workflow(first, second, fork([left, left_again], right), after)


def sprung(fleet):
    return {call["key"] for call in fleet.calls("sprung")}


def die_at_every(fleet, moment):
    """One run for each time that the workflow reaches the moment. Returns how many tasks each repeated."""
    ids = [f"{moment}-{nth}" for nth in range(1, 16)]
    for run in [fleet.start(chain_fork_and_join(run_id), task_id=run_id) for run_id in ids]:
        assert run.get(timeout=60) == {"key": f"{run.id} after"}
        assert len(fleet.record(run)["tasks"]) == len(STEPS) + 2
    await_quiet(fleet)
    assert _MESSAGES <= len(sprung(fleet)) < len(ids), "every chance to die must have been taken"
    starts = fleet.starts()
    assert len(starts) == len(ids) * len(STEPS)
    return [sum(starts[f"{run_id} {step}"] - 1 for step in STEPS) for run_id in ids]


@pytest.mark.parametrize(
    "moment",
    [
        pytest.param("before-claim", id="the message is taken and its step is not claimed"),
        pytest.param("after-claim", id="the step or the join is claimed and has not begun"),
        pytest.param("after-commit", id="the outcome is recorded and the next step, the fork or the join is not sent"),
        pytest.param("after-publish", id="the next message, or part of a fork, is sent and this one is not done"),
    ],
)
def test_a_death_around_a_transition_repeats_no_task(fleet, moment):
    assert not any(die_at_every(fleet, moment))


def test_a_death_between_a_task_and_its_record_repeats_that_task_alone(fleet):
    repeats = die_at_every(fleet, "before-commit")
    assert max(repeats) == 1
    ids = {(call["key"], call["id"]) for call in fleet.calls()}
    assert len(ids) == len(fleet.starts()), "a repeat had another idempotency key"


def test_a_fork_of_1000_goes_on_when_its_dispatcher_dies_after_300(fleet):
    run = start_batch(fleet, 1000, task_id="after-commit-301")
    assert finish_batch(fleet, run, 1000) == {}
    assert sprung(fleet) == {run.id}


def call_and_die(fleet, code):
    caller = fleet.spawn([sys.executable, "-c", f"import orchestrator, {TRAPS}; {code}"])
    assert caller.wait(timeout=60) == -9, caller.log.read_text()


def test_a_run_starts_when_its_caller_dies_between_recording_and_sending_it(fleet):
    call_and_die(fleet, f"orchestrator.start_workflow.apply_async([{workflow(work('a'))}], task_id='after-create-1')")
    fleet.await_starts("a")
    until(lambda: fleet.record("after-create-1")["status"] == "COMPLETED")


def test_a_cancellation_holds_when_its_caller_dies_half_way(fleet):
    run = fleet.start(workflow(fork(work("a", hold="go"), wait("approval")), work("b")), task_id="after-interrupt-1")
    await_count(fleet, 1)
    call_and_die(fleet, f"orchestrator.cancel({run.id!r})")
    assert fleet.finish(run)["status"] == "TERMINATED"
    fleet.release("go")
    await_quiet(fleet)
    assert fleet.starts() == {"a": 1}


def test_a_timer_is_not_lost_when_the_worker_dies_as_it_fires(bare_fleet):
    worker = bare_fleet.start_worker(include=TRAPS)
    run = bare_fleet.start(workflow(wait("pause", "1s"), work("a")), task_id="after-tick-1")
    assert worker.wait(timeout=30) == -9
    bare_fleet.start_worker()
    assert run.get(timeout=30) == {"key": "a"}
    assert bare_fleet.starts() == {"a": 1}
