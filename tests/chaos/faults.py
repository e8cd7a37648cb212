"""The ways in which a chaos run breaks its fleet."""

import os
import signal
import time
from collections import Counter

POOLS = {"prefork": 3, "threads": 8, "gevent": 8}
_BUSY_SECONDS = 2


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
            self.hand = [self.kill_worker] * 2 + [self.kill_child, self.drain_worker, self.restart_redis, self.purge]
            self.dice.shuffle(self.hand)
        self.hand.pop()()

    def replace(self, pool):
        env = {"CHAOS_SEED": str(self.dice.random())}
        self.workers[pool] = self.fleet.start_worker(pool, POOLS[pool], include="tests.chaos.tasks", env=env)

    def await_busy(self, pool):
        """A process of the pool's worker that is inside a task, since a fault that hits an idle one shows little."""
        worker, deadline = self.workers[pool].pid, time.monotonic() + _BUSY_SECONDS
        while time.monotonic() < deadline:
            for call in self.fleet.calls():
                if call["worker"] == worker and call["at"] + call["seconds"] > time.time():
                    return call["pid"]
            time.sleep(0.02)
        return None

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
        self.await_busy("threads")
        self.fleet.kill(self.fleet.redis)
        time.sleep(self.dice.choice([0, 1, 5]))
        self.fleet.start_redis()
        self.figures["Redis restarts"] += 1

    def purge(self):
        waiting, *_ = self.fleet.client.pipeline().llen("celery").delete("celery").script_flush().execute()
        self.figures["messages dropped"] += waiting

    def exited(self):
        """The workers that have ended without being told to."""
        return [worker for worker in self.workers.values() if worker.poll() is not None]
