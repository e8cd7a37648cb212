"""A worker is taken for dead when it is dead or frozen, and not when it is busy."""

import signal
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from tests.engine.recovery.runs import LEASE, await_redis_time
from tests.support.conductor import simple, work, workflow
from tests.support.waiting import until


def helper_of(worker):
    with suppress(psutil.NoSuchProcess):
        children = psutil.Process(worker.pid).children()
        return next((one for one in children if "heartbeat_process" in " ".join(one.cmdline())), None)


@pytest.mark.parametrize("pool", ["threads", "gevent"])
def test_a_task_that_keeps_the_gil_past_the_lease_runs_once(bare_fleet, pool):
    fleet = bare_fleet
    fleet.start_worker(pool, 2, include="tests.engine.recovery.tasks")
    run = fleet.start(workflow(simple("hold_gil", key="slow", seconds=LEASE + 4)))
    fleet.await_starts("slow")
    fleet.start_worker(include="tests.engine.recovery.tasks")
    assert (run.get(timeout=60), fleet.starts()) == ({"key": "slow"}, {"slow": 1})


def test_the_helper_is_replaced_and_leaves_nothing_behind_a_killed_worker(bare_fleet, tmp_path_factory):
    folder = tmp_path_factory.mktemp("temporary")
    worker = bare_fleet.start_worker(env={"TMPDIR": str(folder)})
    first = helper_of(worker)
    first.kill()
    second = until(lambda: (found := helper_of(worker)) and found.pid != first.pid and found)
    until(lambda: any("hiredis" in one.path for one in second.memory_maps()), what="the helper to start")
    assert list(Path(folder).glob("orchestrator-worker-*"))
    bare_fleet.kill(worker)
    until(lambda: not second.is_running() or second.status() == psutil.STATUS_ZOMBIE)
    assert not list(Path(folder).glob("orchestrator-worker-*"))


def test_a_thread_that_outlives_a_cold_shutdown_is_not_run_twice(bare_fleet):
    fleet, worker = bare_fleet, bare_fleet.start_worker()
    run = fleet.start(workflow(work("slow", hold="go")))
    fleet.await_starts("slow")
    worker.send_signal(signal.SIGQUIT)
    fleet.start_worker()
    await_redis_time(fleet, LEASE + 1)
    fleet.release("go")
    assert (run.get(timeout=60), fleet.starts()) == ({"key": "slow"}, {"slow": 1})
