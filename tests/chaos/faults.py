"""The ways in which a chaos run breaks its fleet."""

import json
import os
import signal
import time
from collections import Counter

from tests.support.replicas import await_replica
from tests.support.waiting import until

POOLS = {"prefork": 3, "threads": 8, "gevent": 8}
DECK = ["kill_worker", "kill_worker", "kill_child", "drain_worker", "restart_redis", "fail_over", "purge"]
_BUSY_SECONDS = 2
_RECENT_BYTES = 50_000


class Saboteur:
    def __init__(self, fleet, dice):
        self.fleet, self.dice = fleet, dice
        self.figures = Counter()
        self.killed = set()  # the ids of workers' process groups, and of single prefork children
        self.workers, self.hand = {}, []
        for pool in POOLS:
            self.replace(pool)

    def strike(self):
        """Faults are dealt from a shuffled deck, so that a short run has every kind too."""
        if not self.hand:
            self.hand = [getattr(self, name) for name in DECK]
            self.dice.shuffle(self.hand)
        self.hand.pop()()

    def replace(self, pool):
        env = {"CHAOS_SEED": str(self.dice.random())}
        self.workers[pool] = self.fleet.start_worker(pool, POOLS[pool], include="tests.chaos.tasks", env=env)

    def await_busy(self, pool):
        """A process of the pool's worker that is inside a task, since a fault that hits an idle one shows little."""
        worker, deadline = self.workers[pool].pid, time.monotonic() + _BUSY_SECONDS
        while time.monotonic() < deadline:
            for call in self.recent_calls():
                if call["worker"] == worker and call["at"] + call["seconds"] > time.time():
                    return call["pid"]
            time.sleep(0.02)
        return None

    def recent_calls(self):
        with (self.fleet.folder / "calls.jsonl").open("ab+") as file:
            file.seek(max(0, file.tell() - _RECENT_BYTES))
            calls = map(json.loads, file.read().split(b"\n")[1:-1])
        return [call for call in calls if call["kind"] == "start"]

    def kill_worker(self):
        pool = self.dice.choice(list(POOLS))
        self.await_busy(pool)
        self.fleet.kill(self.workers[pool])
        self.killed.add(self.workers[pool].pid)
        self.figures["workers killed"] += 1
        self.replace(pool)

    def kill_child(self):
        if child := self.await_busy("prefork"):
            os.kill(child, signal.SIGKILL)
            self.killed.add(child)
            self.figures["prefork children killed"] += 1

    def drain_worker(self):
        pool = self.dice.choice(list(POOLS))
        self.await_busy(pool)
        self.workers[pool].terminate()
        self.figures["workers drained"] += 1
        self.replace(pool)

    def restart_redis(self):
        fleet = self.fleet

        def has_its_aof():  # which a former replica has to write anew
            info = fleet.client.info("persistence")
            return not (info["aof_rewrite_in_progress"] or info["aof_rewrite_scheduled"])

        until(has_its_aof, timeout=120)
        self.await_busy("threads")
        fleet.kill(fleet.redis)
        time.sleep(self.dice.choice([0, 1, 5]))
        fleet.redis = fleet.start_server(fleet.port)
        await_replica(fleet.client)
        self.figures["Redis restarts"] += 1

    def fail_over(self):
        """To a replica that lacks the primary's last writes."""
        fleet, replica = self.fleet, self.fleet.connect(self.fleet.replica.port, {})
        until(lambda: fleet.client.get("orchestrator:replica") == b"1", timeout=60)
        time.sleep(1)  # in which any process that had found no replica looks again
        await_replica(fleet.client)
        self.await_busy("threads")
        replica.config_set("masterauth", "wrong")  # so that it cannot connect again
        fleet.client.client_kill_filter(_type="replica")
        time.sleep(self.dice.choice([0, 0.15, 1]))
        fleet.kill(fleet.redis)
        replica.config_set("masterauth", "")
        fleet.fail_over()
        self.figures["Sentinel failovers"] += 1

    def purge(self):
        waiting, *_ = self.fleet.client.pipeline().llen("celery").delete("celery").script_flush().execute()
        self.figures["messages dropped"] += waiting

    def exited(self):
        """The workers that have ended without being told to."""
        return [worker for worker in self.workers.values() if worker.poll() is not None]
