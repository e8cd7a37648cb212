"""A script that fails on one run's lane still does its work for the other runs of its batch."""

import pytest
import redis

from orchestrator.store.format.ids import MAIN_LANE
from tests.support.conductor import work, workflow


def states_after_damage(fleet, runs, script):
    fleet.client.hset(f"orchestrator:run:{runs[2]}", "l:0", "{")
    with pytest.raises(redis.ResponseError, match=r"context\.lua"):
        script()
    script()
    return [fleet.app.orchestrator.store.inspect(run, MAIN_LANE).state for run in runs if run != runs[2]]


def test_a_damaged_lane_costs_no_other_run_its_timer(bare_fleet):
    store = bare_fleet.app.orchestrator.store
    runs = [bare_fleet.start(workflow(work("pay")), countdown=60).id for _ in range(5)]
    store.connection.skew = 120_000
    assert states_after_damage(bare_fleet, runs, store.tick) == ["ready"] * 4


def test_a_damaged_lane_keeps_no_other_run_with_its_dead_worker(bare_fleet):
    engine = bare_fleet.app.orchestrator
    runs = [bare_fleet.start(workflow(work("pay"))).id for _ in range(5)]
    for number, run in enumerate(runs):
        engine.store.claim(run, MAIN_LANE, f"dead/1 1 {number} message")
    engine.workers.leave("dead/1")
    engine.workers.heartbeat("live/1", 60_000)
    assert states_after_damage(bare_fleet, runs, lambda: engine.store.recover("live/1", 60_000)) == ["ready"] * 4
