"""Undoes `celery_internals.survive_reconnects` in the worker that imports this."""

from celery import signals
from kombu.transport.redis import Channel

_STOCK = Channel._connparams


@signals.worker_ready.connect
def _undo(**_):
    Channel._connparams = _STOCK
