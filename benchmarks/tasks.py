"""The tasks that both sides run."""

import time

from celery import chord, shared_task, signature


@shared_task(name="noop")
def noop(i=0):
    return {"i": i}


@shared_task(name="nap")
def nap(seconds):
    time.sleep(seconds)
    return {"seconds": seconds}


@shared_task(name="size")
def size(parts):
    return {"size": len(parts)}


@shared_task(name="fan_out", bind=True)
def fan_out(self, task, items):
    """Stock canvas at its best: a wide chord is built more quickly on a worker than in the caller."""
    return self.replace(chord([signature(task, kwargs=item) for item in items], signature("size")))
