"""What Redis keeps of a run that has ended, and the peak memory of a very wide fork."""

import os
import time
from pathlib import Path

import psutil

import orchestrator
from benchmarks.sides import Ours, noops, running, timed
from tests.support import small_runs
from tests.support.conductor import loop, simple, workflow
from tests.support.waiting import until

MB = 1024 * 1024
WIDTH = int(os.environ.get("WIDTH", "1000000"))
RUNS = 1000


def peak_megabytes(worker):
    """The largest process of a worker at its fullest. Linux only."""

    def peak(process):
        status = Path(f"/proc/{process.pid}/status").read_text().splitlines()
        return next(int(line.split()[1]) for line in status if line.startswith("VmHWM"))

    main = psutil.Process(worker.pid)
    return max(map(peak, [main, *main.children(recursive=True)])) / 1024


def _packed_bytes(client):
    """Of all keys, once every run is packed."""
    until(lambda: not client.exists("orchestrator:packing"), timeout=1200)
    return sum(client.memory_usage(key, samples=0) or 0 for key in client.scan_iter(count=1000))


def kept():
    def five_tasks(dialect):
        return lambda number: orchestrator.start_workflow.delay(*small_runs.starts(number)[dialect])

    def by_name(name, **options):
        return lambda number: orchestrator.start_workflow.delay(
            name, small_runs.order(number), **{key: f"{value}{number}" for key, value in options.items()}
        )

    with running(Ours) as side:
        passes = loop("loop", simple("noop", i="${loop.output.loopItem}"), items=list(range(100)))
        orchestrator.register(small_runs.starts()["conductor"][0], workflow(passes, name="passes"))
        kinds = {
            "five tasks, registered": (RUNS, by_name("small-conductor")),
            "the same with a correlation id": (RUNS, by_name("small-conductor", correlation_id="ORD-")),
            **{f"five tasks, inline, {dialect}": (RUNS, five_tasks(dialect)) for dialect in small_runs.starts()},
            "a loop of 100 tasks": (50, by_name("passes")),
            "a fork of 1,000": (10, lambda _: side.fork("noop", noops(1000))),
        }
        for name, (runs, start) in kinds.items():
            timed(lambda runs=runs, start=start: list(map(start, range(runs // 5))))
            before = _packed_bytes(side.fleet.client)
            timed(lambda runs=runs, start=start: list(map(start, range(runs))))
            yield f"{name}: {(_packed_bytes(side.fleet.client) - before) / runs:,.0f} bytes"


def peak():
    """The last task is given every branch's output."""
    for name in ("fork", "chord"):
        with running(Ours) as side:
            client, idle = side.fleet.client, peak_megabytes(side.worker)
            seconds = timed(
                lambda side=side, name=name: [getattr(side, name)("noop", noops(WIDTH))], {"size": WIDTH}, 3600
            )
            time.sleep(1)  # for Redis to give back its buffers
            memory, worker = client.info("memory"), peak_megabytes(side.worker)
            yield f"a {name} of {WIDTH:,}, in {seconds:.0f} s:"
            yield f"  the largest worker process peaks at {worker:.0f} MB, from {idle:.0f} MB"
            most, last = (memory[key] / MB for key in ("used_memory_peak", "used_memory"))
            yield f"  Redis peaks at {most:.0f} MB, and ends at {last:.0f} MB"
            yield f"  packed, it keeps {_packed_bytes(client) / MB:.0f} MB"
