"""Imported by a worker whose messages must go on to waiting steps, however busy the machine is."""

from orchestrator.engine.execution import batching

assert batching._MESSAGE_SECONDS and batching._QUICK_SECONDS
batching._MESSAGE_SECONDS = batching._QUICK_SECONDS = 600
