"""Ratios to stock canvas, and what AOF and Flower's events cost."""

import gc
import multiprocessing
import os
from statistics import median
from typing import NamedTuple

from celery.exceptions import TimeoutError as ResultTimeout

from benchmarks.sides import Ours, Stock, noops, running, timed


class Workload(NamedTuple):
    start: object
    wanted: dict
    repeats: int
    pool: str = "prefork"
    slots: int = 2
    patience: int = 120


WORKLOADS = {
    "fork of 1,000": Workload(lambda side: [side.fork("noop", noops(1000))], {"size": 1000}, 5),
    "fork of 10,000": Workload(lambda side: [side.fork("noop", noops(10_000))], {"size": 10_000}, 3),
    "chain of 100": Workload(lambda side: [side.chain()], {"i": 99}, 9),
    "one small workflow": Workload(lambda side: [side.small()], {"size": 3}, 51),
    "chord of 10,000": Workload(lambda side: [side.chord("noop", noops(10_000))], {"size": 10_000}, 3),
    "200 small ones at once": Workload(lambda side: [side.small() for _ in range(200)], {"size": 3}, 3, patience=10),
    "200 branches of 0.5 s": Workload(
        lambda side: [side.fork("nap", [{"seconds": 0.5}] * 200)], {"size": 200}, 5, "threads", 200
    ),
}


def measure(kind, workload, **options):
    """In a process that ends abruptly, since stock result handles call on the stopped Redis as they are collected."""
    receiver, sender = multiprocessing.Pipe(duplex=False)

    def work():
        with running(kind, workload.pool, workload.slots, **options) as side:
            seconds = []
            while len(seconds) < workload.repeats:
                try:
                    seconds.append(timed(lambda: workload.start(side), workload.wanted, workload.patience))
                except ResultTimeout:
                    if kind is not Stock:
                        raise
                    print("(stock canvas lost a run, and that repeat is made again)", flush=True)
            sender.send(seconds)
            gc.disable()
        os._exit(0)

    process = multiprocessing.get_context("fork").Process(target=work)
    process.start()
    sender.close()
    process.join()
    return receiver.recv()


def spread(seconds):
    return f"{median(seconds) * 1000:,.0f} ms ({min(seconds) * 1000:,.0f} to {max(seconds) * 1000:,.0f})"


def compare():
    for name, workload in WORKLOADS.items():
        stock, ours = measure(Stock, workload), measure(Ours, workload)
        ratio = f"{median(stock) / median(ours):.1f}x ({min(stock) / max(ours):.1f} to {max(stock) / min(ours):.1f})"
        yield f"{name}: stock {spread(stock)}, ours {spread(ours)}: {ratio}"


def overheads():
    settings = {
        "no persistence": {},
        "AOF everysec": {"redis_settings": {"appendonly": "yes", "appendfsync": "everysec"}},
        "AOF always": {"redis_settings": {"appendonly": "yes", "appendfsync": "always"}},
        "task events": {"worker_options": ["--task-events"]},
    }
    for setting, options in settings.items():
        times = (f"{name} {spread(measure(Ours, WORKLOADS[name], **options))}" for name in list(WORKLOADS)[1:4])
        yield f"{setting}: {'; '.join(times)}"
