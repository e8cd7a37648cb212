"""Workers are stopped and replaced, and definitions are registered, while runs are under way."""

import orchestrator
from tests.engine.recovery.runs import LEASE, POOLS, await_redis_time, finish_batch, keys_on, start_batch
from tests.support.conductor import fan_out, simple, sub, wait, workflow
from tests.support.waiting import until


def await_exit(worker):
    assert worker.wait(timeout=60) == 0, worker.log.read_text()


def test_a_rolling_restart_through_every_pool_in_the_middle_of_a_wide_fork_repeats_nothing(bare_fleet):
    fleet, width = bare_fleet, 1000
    run = start_batch(fleet, width, {"seconds": 0.01})
    for pool in POOLS:
        worker = fleet.start_worker(pool, 2)
        until(lambda name=worker.name: sum(call["worker"] == name for call in fleet.calls()) >= 10)
        worker.terminate()
        await_exit(worker)
        assert len(fleet.calls("end")) == fleet.starts().total() < width
    fleet.start_worker()
    assert finish_batch(fleet, run, width) == {}
    fleet.assert_no_leaks()


def test_draining_workers_keep_steps_that_outlast_their_lease(bare_fleet):
    fleet, old = bare_fleet, [bare_fleet.start_worker(pool, 1) for pool in POOLS]
    run = start_batch(fleet, 8, {"hold": "go"})
    until(lambda: all(keys_on(fleet, worker) for worker in old))
    for worker in old:
        worker.terminate()
    fleet.start_worker()
    await_redis_time(fleet, LEASE + 0.5)
    fleet.release("go")
    for worker in old:
        await_exit(worker)
    assert finish_batch(fleet, run, 8) == {}


def test_registering_new_versions_does_not_change_a_run_under_way(bare_fleet):
    fleet = bare_fleet.use()
    fleet.start_worker()

    def edition(text, version):
        child = workflow(simple("echo", edition=text), name="child", version=version)
        steps = wait("gate"), sub("call", "child"), fan_out(workflow="child"), simple("echo", edition=text)
        outputs = {"own": "${echo.output.edition}", "child": "${call.output.edition}", "fan": "${fan_join.output}"}
        return child, workflow(*steps, name="parent", version=version, outputParameters=outputs)

    runs = {}
    for text, version in [("first", 1), ("replaced", 1), ("second", 2)]:
        orchestrator.register(*edition(text, version))
        runs[text] = fleet.start("parent", {"items": [{}]})
    for text, run in runs.items():
        orchestrator.signal(run.id, "gate")
        output = run.get(timeout=30)
        assert [output["own"], output["child"], *(one["edition"] for one in output["fan"].values())] == [text] * 3
