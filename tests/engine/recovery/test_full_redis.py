"""The way out of a Redis that ended runs have filled."""

import secrets
import sys

import orchestrator
from tests.support.conductor import wait, work, workflow
from tests.support.fleet import QUICK, Fleet
from tests.support.waiting import until

DAY = 24 * 3600


def test_deploying_a_shorter_retention_makes_room_and_repeats_no_task(tmp_path):
    with Fleet(tmp_path, env=QUICK) as fleet:
        fleet.use()
        old = fleet.start_worker()
        room = fleet.client.info("memory")["used_memory"] + 10 * 2**20
        large = fleet.start(workflow(wait("approval")), {"scan": secrets.token_hex(15 * 2**20)})
        orchestrator.cancel(large.id)
        until(lambda: fleet.client.zscore("orchestrator:ended", large.id))  # which a worker that has the run does later
        fleet.client.zincrby("orchestrator:ended", -2 * DAY * 1000, large.id)
        run = fleet.start(workflow(work("a", hold="go")))
        fleet.await_starts("a")
        fleet.client.config_set("maxmemory", room)
        fleet.release("go")
        until(lambda: "maxmemory; waiting for it" in old.log.read_text(), what="a result that waits for room")

        old.terminate()
        command = [sys.executable, "-m", "celery", "-A", "orchestrator", "worker", "-I", "tests.support.tasks"]
        fleet.spawn(command, {"ORCHESTRATOR_RETENTION_SECONDS": str(DAY)})
        assert run.get(timeout=90) == {"key": "a"}
        assert fleet.starts() == {"a": 1}


def test_a_worker_that_starts_on_a_full_redis_leaves_no_connection_open(bare_fleet):
    bare_fleet.client.config_set("maxmemory", 1)
    worker = bare_fleet.spawn([sys.executable, "-m", "celery", "-A", "orchestrator", "worker"])
    until(lambda: worker.log.read_text().count("Cannot connect") >= 3, timeout=60)
    assert sum(one["cmd"] == "set" for one in bare_fleet.client.client_list()) <= 1
    bare_fleet.client.config_set("maxmemory", 0)
    assert bare_fleet.start(workflow(wait("pause", "0s"))).get(timeout=60) == {}
