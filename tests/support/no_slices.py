"""Imported by a worker whose steps must each go in the message that is named for them, however busy the machine is."""

from orchestrator.engine.interpreter import advance

assert advance.SLICE_SECONDS
advance.SLICE_SECONDS = 60
