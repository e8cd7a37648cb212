"""Vouches for a worker whose own heartbeat cannot get the GIL, but not for one that is dead, stopped or stuck."""

import json
import os
import pickle
import select
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from orchestrator.errors import StoreUnavailable
from orchestrator.store.connection import Connection

LONGEST_SILENCE_SECONDS = 600  # a worker that has run no Python for this long is taken to be deadlocked

_FROZEN = (psutil.STATUS_STOPPED, psutil.STATUS_TRACING_STOP, psutil.STATUS_ZOMBIE)


class Orders(NamedTuple):
    process: int
    worker: str
    lease: int
    beat_seconds: float
    shared_file: str
    prefix: str


def main() -> None:
    """Standard input brings the orders, and then a byte whenever the worker beats for itself."""
    for name in (signal.SIGINT, signal.SIGTERM):  # a service manager signals every process of a worker that drains
        signal.signal(name, signal.SIG_IGN)
    orders, parameters = pickle.load(sys.stdin.buffer)
    try:
        with suppress(psutil.NoSuchProcess):
            _watch(orders, Connection(parameters, orders.prefix, 2 * orders.beat_seconds))
    finally:
        Path(orders.shared_file).unlink(missing_ok=True)


def _watch(orders: Orders, connection: Connection) -> None:
    worker, heard = psutil.Process(orders.process), time.monotonic()
    beat = json.dumps({"worker": orders.worker, "lease": orders.lease}).encode()
    while os.getppid() == orders.process:
        if select.select([sys.stdin], [], [], 1.5 * orders.beat_seconds)[0]:
            if not os.read(sys.stdin.fileno(), 1024):
                return
            heard = time.monotonic()
        elif worker.status() not in _FROZEN and time.monotonic() < heard + LONGEST_SILENCE_SECONDS:
            with suppress(StoreUnavailable):
                connection.script("heartbeat", (beat, 0))
