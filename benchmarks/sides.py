"""The same shapes of work on this engine and on stock canvas, each with a Redis of its own."""

import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from celery import Celery, chain, chord, signature

import orchestrator
from orchestrator.settings import settings
from tests.support.conductor import fan_out, fork, simple, workflow
from tests.support.fleet import Fleet
from tests.support.replicas import add_replica


class Ours:
    def __init__(self, fleet, pool, slots, options):
        self.fleet = fleet
        self.worker = fleet.start_worker(pool, slots, *options, include="benchmarks.tasks")
        size = simple("size", parts="${fan_join.output}")
        three = fork(*(simple("noop", f"b{i}", i=i) for i in range(3)), ref="fan")
        orchestrator.register(
            *(workflow(fan_out(task), size, name=f"fan_{task}") for task in ("noop", "nap")),
            workflow([simple("noop", f"s{i}", i=i) for i in range(100)], name="chain"),
            workflow(simple("noop"), three, size, name="small"),
        )

    def fork(self, task, items):
        return self.fleet.start(f"fan_{task}", {"items": items})

    def chord(self, task, items):
        return orchestrator.start_workflow.delay(chord([signature(task, kwargs=i) for i in items], signature("size")))

    def chain(self):
        return self.fleet.start("chain")

    def small(self):
        return self.fleet.start("small")


class Stock:
    def __init__(self, fleet, pool, slots, options):
        self.app = Celery(broker=fleet.url, backend=fleet.url)
        command = [sys.executable, "-m", "celery", "-A", "benchmarks.stock_app", "worker", "-I", "benchmarks.tasks"]
        fleet.spawn([*command, "-P", pool, "-c", str(slots), "--without-mingle", "--without-gossip", *options])

    def _noop(self, i):
        return self.app.signature("noop", (i,), immutable=True)

    def fork(self, task, items):
        return self.app.send_task("fan_out", (task, items))

    chord = fork

    def chain(self):
        return chain(self._noop(i) for i in range(100)).delay()

    def small(self):
        return (self._noop(0) | chord([self._noop(i) for i in range(3)], self.app.signature("size"))).delay()


@contextmanager
def running(kind, pool="prefork", slots=2, *, worker_options=(), redis_settings=None, replica_wait=None):
    """With `replica_wait`, Redis has a replica. That setting stays in this process."""
    with tempfile.TemporaryDirectory() as folder, Fleet(Path(folder)) as fleet:
        for name, value in (redis_settings or {}).items():
            fleet.client.config_set(name, value)
        if replica_wait is not None:
            add_replica(fleet)
            settings().replica_wait_seconds = replica_wait
            fleet.env["ORCHESTRATOR_REPLICA_WAIT_SECONDS"] = str(replica_wait)
        side = kind(fleet, pool, slots, worker_options)
        for _ in range(5):
            side.small().get(timeout=60)
        yield side


def timed(start, wanted=None, timeout=600):
    """Seconds until every run that `start` returns has ended, with the result that it should have."""
    began = time.perf_counter()
    results = [run.get(timeout=timeout) for run in start()]
    seconds = time.perf_counter() - began
    assert wanted is None or all(result == wanted for result in results), results[:3]
    return seconds


def noops(width):
    return [{"i": i} for i in range(width)]
