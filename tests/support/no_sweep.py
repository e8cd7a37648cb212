"""Included in a worker, this leaves it its heartbeat and takes away its timers and its recovery."""

from orchestrator.engine.worker.sweep import Sweep

Sweep.tick = Sweep._recover = lambda self: None
