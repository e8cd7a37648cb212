"""Decides what a lane does next. It reads Redis, but commits nothing, publishes nothing and runs no task."""
