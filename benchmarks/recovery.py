"""How long work stands still after a worker is killed, and after Redis has been away."""

import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from tests.support.conductor import fan_out, workflow
from tests.support.fleet import Fleet
from tests.support.waiting import until

POOLS = ("prefork", "threads", "gevent")
WIDTH = 30


@contextmanager
def fleet_with_aof():
    with tempfile.TemporaryDirectory() as folder, Fleet(Path(folder), durable=True) as fleet:
        yield fleet.use()


def held_fork(fleet, width):
    return fleet.start(workflow(fan_out("work", [{"key": str(n), "hold": "go"} for n in range(width)])))


def after_a_kill(pool):
    with fleet_with_aof() as fleet:
        doomed = fleet.start_worker(pool, 2)
        held_fork(fleet, 2)
        fleet.await_starts("0", "1")
        fleet.start_worker(pool, 2)
        fleet.kill(doomed)
        began = time.monotonic()
        until(lambda: fleet.starts().total() == 4, timeout=60)
        return time.monotonic() - began


def recovery():
    for pool in POOLS:
        yield f"from kill -9 until its steps start on another worker, {pool}: {after_a_kill(pool):.1f} s"
    with fleet_with_aof() as fleet:
        for pool in POOLS:
            fleet.start_worker(pool, 4)
        run = held_fork(fleet, WIDTH)
        until(lambda: fleet.starts().total() == 4 * len(POOLS))
        fleet.kill(fleet.redis)
        fleet.release("go")
        time.sleep(30)
        fleet.start_redis()
        began = time.monotonic()
        run.get(timeout=120)
        seconds, repeats = time.monotonic() - began, fleet.starts().total() - WIDTH
        yield f"a fork of {WIDTH} ends {seconds:.1f} s after an outage of 30 s, with {repeats} repeats"
