"""Messages that are lost, late, doubled or racing."""

import json
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

import orchestrator
from tests.engine.recovery.messages import drop, queued
from tests.engine.recovery.runs import await_count, await_quiet, await_redis_time, finish_batch, once_each, start_batch
from tests.support.conductor import defined, fan_out, fork, statuses, wait, work, workflow
from tests.support.fleet import QUICK
from tests.support.waiting import until

PATIENCE = float(QUICK["ORCHESTRATOR_RESEND_SECONDS"])
SLOTS = 2


@pytest.fixture(scope="module")
def staffed_fleet(module_fleet):
    module_fleet.start_worker("threads", SLOTS)
    return module_fleet


def test_step_messages_that_vanish_from_the_queue_are_sent_again(fleet):
    run = start_batch(fleet, 10, {"hold": "go"})
    await_count(fleet, SLOTS)
    assert until(lambda: drop(fleet, "orchestrator.step"))
    fleet.release("go")
    assert finish_batch(fleet, run, 10) == {}


def test_a_lost_start_is_sent_again_although_the_queue_never_empties(fleet):
    start_batch(fleet, SLOTS, {"hold": "go"})
    await_count(fleet, SLOTS)
    run = fleet.start(workflow(work("a")))
    assert drop(fleet, "orchestrator.start_workflow") == 1

    others = []

    def keep_busy():
        while fleet.client.llen("celery") < 30:
            others.append(fleet.app.send_task("work", kwargs={"key": "other", "seconds": 0.05}, ignore_result=True))
        return "a" in fleet.starts()

    keep_busy()
    fleet.release("go")
    until(keep_busy)
    assert run.get(timeout=30) == {"key": "a"}
    until(lambda: sum(call["key"] == "other" for call in fleet.calls("end")) == len(others))
    await_quiet(fleet)
    assert fleet.starts()["a"] == 1


def test_a_long_backlog_causes_no_flood_of_copies(fleet):
    run = start_batch(fleet, 50, {"hold": "go"})
    await_count(fleet, SLOTS)
    await_redis_time(fleet, 8 * PATIENCE)
    waiting = Counter(headers["task"] for headers in queued(fleet))
    assert waiting["orchestrator.step"] == SLOTS
    assert waiting["orchestrator.probe"] <= 5
    fleet.release("go")
    assert finish_batch(fleet, run, 50) == {}


@pytest.mark.parametrize("order", ["ab", "ba"])
def test_the_names_of_generated_branches_do_not_depend_on_which_fork_opens_first(fleet, order):
    branches = [[wait(f"{name}_gate"), fan_out("echo", [{}], ref=name)] for name in "ab"]
    run = fleet.start(workflow(fork(*branches)))
    for name in order:
        orchestrator.signal(run.id, f"{name}_gate")
        until(lambda name=name: f"{name}_join" in statuses(fleet.record(run)))
    assert {join: list(output) for join, output in run.get(timeout=30).items()} == {
        "a_join": ["_echo_0"],
        "b_join": ["_b_echo_0"],
    }


def test_20_simultaneous_starts_with_one_id_make_one_run(fleet):
    definition = workflow(work("pay"))

    def start(_=None):
        return fleet.start(definition, {"amount": 5}, task_id="payout-7")

    with ThreadPoolExecutor(20) as callers:
        runs = list(callers.map(start, range(20)))
    assert [(run.id, run.get(timeout=30)) for run in runs] == [("payout-7", {"key": "pay"})] * 20
    assert start().get(timeout=30) == {"key": "pay"}
    with pytest.raises(orchestrator.OrchestratorError, match="exists already, with another workflow or input"):
        fleet.start(definition, {"amount": 6}, task_id="payout-7")
    await_quiet(fleet)
    assert fleet.starts() == {"pay": 1}


def test_every_message_delivered_twice_reruns_no_recorded_step(bare_fleet):
    fleet = bare_fleet
    fleet.start_worker(include="tests.engine.recovery.doubling")
    nested = fork([work("b"), work("c")], fork(work("d"), work("e"), ref="inner"))
    runs = fleet.start(workflow(work("a"), nested, work("f"))), start_batch(fleet, 150)
    assert [run.get(timeout=60) for run in runs] == [{"key": "f"}, {"count": 150}]
    await_quiet(fleet)
    assert fleet.starts() == Counter("abcdef") + once_each(150)
    assert {call["key"] for call in fleet.calls("doubled")} >= {"orchestrator.step", "orchestrator.join"}


def test_the_join_fires_once_when_the_last_two_of_100_branches_end_together(bare_fleet):
    fleet, rounds = bare_fleet, range(5)
    for _ in range(2):
        fleet.start_worker("threads", 8)

    def racing(name):
        branches = [work(f"{name}{index}", hold=name if index >= 98 else None) for index in range(100)]
        return workflow(fork(*branches), work(f"{name}-after"))

    runs = {f"run{number}_": fleet.start(racing(f"run{number}_")) for number in rounds}
    until(lambda: len(fleet.calls("end")) == 98 * len(runs), timeout=60)
    for name in runs:
        fleet.release(name)
    assert [run.get(timeout=30) for run in runs.values()] == [{"key": f"{name}-after"} for name in runs]
    await_quiet(fleet)
    assert fleet.starts() == sum((once_each(100, name) for name in runs), Counter())


def test_a_wait_a_retry_delay_and_a_step_longer_than_the_visibility_timeout_each_run_once(bare_fleet):
    restoring = {"visibility_timeout": 1, "unacked_restore_interval": 0.2, "unacked_restore_throttle": 1}
    settings = {"task_acks_late": True, "broker_transport_options": restoring | {"unacked_mutex_expire": 1}}
    fleet, env = bare_fleet, {"TEST_CELERY_SETTINGS": json.dumps(settings)}
    worker = fleet.start_worker("threads", 8, "-l", "INFO", app="tests.engine.recovery.own_app", env=env)
    delayed = defined(work("retried", fail=1), retryCount=1, retryDelaySeconds=3)
    run = fleet.start(workflow(fork(work("slow", hold="go"), delayed, [wait("pause", "3s"), work("woken")])))
    until(lambda: worker.log.read_text().count("test.slow[") > 2, what="the slow step's message to be redelivered")
    fleet.await_starts("woken")
    fleet.release("go")
    assert fleet.finish(run)["status"] == "COMPLETED"
    await_quiet(fleet)
    assert fleet.starts() == {"slow": 1, "retried": 2, "woken": 1}
