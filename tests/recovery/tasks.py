"""Tasks that only the tests of recovery need."""

import ctypes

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
