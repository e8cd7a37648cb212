"""Tasks that only the tests of recovery need."""

import ctypes
import os
import signal
import time

from celery import shared_task

from tests.support.tasks import log, work


@shared_task(name="hold_gil")
def hold_gil(key, seconds):
    log("start", key)
    ctypes.PyDLL(None).sleep(seconds)  # a PyDLL call keeps the GIL
    log("end", key)
    return {"key": key}


@shared_task(name="other_work", bind=True)
def other_work(self, key, hold=None):
    """`work` under another name, since limits go by the name."""
    return work.run.__func__(self, key, hold=hold)


@shared_task(name="risky")
def risky(key, is_poison):
    """The poisoned one ends its process while the others are running."""
    log("start", key)
    time.sleep(0.5 if is_poison else 1.5)
    if is_poison:
        os.kill(os.getpid(), signal.SIGKILL)
