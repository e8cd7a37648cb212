"""Polled tasks, through `orchestrator serve` and Conductor's own SDK."""

import os
import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from copy import copy
from pathlib import Path

import requests

from benchmarks.sides import Ours, noops, running, timed
from tests.support.conductor import fan_out, simple, workflow
from tests.support.polling import Poller
from tests.support.server import Server
from tests.support.waiting import until

WIDTH = 10_000
RUNS, STEPS = 200, 25
SAMPLES = 200


def cpu_seconds(process):
    """Of a process and the others in its group. Linux only."""
    ticks = 0
    for path in Path("/proc").glob("[0-9]*/stat"):
        try:
            fields = path.read_text().rpartition(")")[2].split()
        except OSError:
            continue
        ticks += int(fields[11]) + int(fields[12]) if int(fields[2]) == process.pid else 0
    return ticks / os.sysconf("SC_CLK_TCK")


def polled():
    with running(Ours) as side:
        fleet, server = side.fleet, Server(side.fleet)
        yield from latencies(server)
        worker = fleet.spawn([sys.executable, "-m", "benchmarks.sdk_worker"], {"CONDUCTOR_SERVER_URL": server.url})
        until(lambda: server.tasks.get_task_poll_data("polled_noop"), timeout=60)
        server.register(
            workflow(fan_out("polled_noop"), simple("size", parts="${fan_join.output}"), name="polled_fork"),
            workflow([simple("polled_noop", f"s{i}", i=i) for i in range(STEPS)], name="polled_chain"),
        )
        processes = {"the SDK's worker": worker, "the server": server.process, "Redis": fleet.redis}
        processes["Celery"] = side.worker
        for name, tasks, start, wanted in (
            (
                f"a fork of {WIDTH:,}",
                WIDTH,
                lambda: [fleet.start("polled_fork", {"items": noops(WIDTH)})],
                {"size": WIDTH},
            ),
            (
                f"{RUNS} chains",
                RUNS * STEPS,
                lambda: [fleet.start("polled_chain") for _ in range(RUNS)],
                {"i": STEPS - 1},
            ),
        ):
            before = {who: cpu_seconds(process) for who, process in processes.items()}
            seconds = timed(start, wanted)
            spent = (f"{who} {(cpu_seconds(one) - before[who]) / tasks * 1e6:.0f}" for who, one in processes.items())
            yield f"{name}: {tasks / seconds:,.0f} polled tasks/s; µs of CPU each: {', '.join(spent)}"


def latencies(server):
    """From the call that makes a task ready to its arrival at a poll that was waiting, on another connection."""
    server.register(workflow(simple("first"), simple("second"), name="two"))
    asking, waiting = Poller(server, "first"), Poller(copy(server), "second")
    waiting.server.session = requests.Session()
    waiting.server.session.trust_env = False
    seconds = []
    with ThreadPoolExecutor(1) as pool:
        for _ in range(SAMPLES):
            server.start("two")
            first, arrival = asking.take(), pool.submit(lambda: (waiting.take(), time.perf_counter()))
            time.sleep(0.02)
            began = time.perf_counter()
            asking.answer(first)
            second, arrived = arrival.result()
            seconds.append(arrived - began)
            asking.answer(second)
    percentiles = statistics.quantiles((1000 * one for one in seconds), n=100)
    median, high = percentiles[49], percentiles[98]
    yield f"from an update to the next task at a waiting poller: median {median:.1f} ms, 99% {high:.1f} ms"
