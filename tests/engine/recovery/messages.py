"""The messages that wait in a fleet's queue."""

import json


def queued(fleet):
    """The headers of each."""
    return [json.loads(message)["headers"] for message in fleet.client.lrange("celery", 0, -1)]


def drop(fleet, task):
    """Remove those of one task, and return how many there were."""
    lost = [one for one in fleet.client.lrange("celery", 0, -1) if json.loads(one)["headers"]["task"] == task]
    return sum(fleet.client.lrem("celery", 1, message) for message in lost)
