"""Included in a worker, this leaves it its heartbeat and takes away its timers, its recovery and its tidying."""

from orchestrator.engine.worker.sweep import Sweep

Sweep.tick = Sweep._recover = Sweep._tidy = lambda self: None
