"""Included in a worker, this leaves it its heartbeat and takes away its timers and its recovery."""

from orchestrator.engine.sweep import Sweep

Sweep.tick = Sweep._patrol = lambda self: None
