"""What a chaos run adds to its workers: one task, and with CHAOS_SEED a broker link that drops and doubles."""

import os
import random
import threading
import time
import uuid

from celery import shared_task
from kombu.transport.redis import Channel

from tests.support.tasks import log

DROPPED, DOUBLED = 0.02, 0.05  # of all messages


@shared_task(name="pay", bind=True)
def pay(self, key, given=None, seconds=0, declines=0):
    """Its result depends on its input, so a wrong value anywhere shows in the run's output."""
    attempt, run = self.request.retries, self.request.root_id
    where = {"worker": os.getpgrp(), "thread": threading.get_ident()}
    log("start", key, run=run, attempt=attempt, id=self.request.id, seconds=seconds, **where)
    time.sleep(seconds)
    if attempt < declines:
        raise RuntimeError(f"{key} declined")
    return {"receipt": uuid.uuid5(uuid.NAMESPACE_OID, repr((run, key, given))).hex}


def make_broker_unreliable(seed):
    dice, stock = random.Random(seed), Channel._put

    def put(channel, queue, message, **options):
        roll = dice.random()
        if roll < DROPPED:
            log("dropped", queue)
            return
        stock(channel, queue, message, **options)
        if roll < DROPPED + DOUBLED:
            properties = message["properties"] | {"delivery_tag": str(uuid.uuid4())}
            stock(channel, queue, message | {"properties": properties}, **options)
            log("doubled", queue)

    Channel._put = put


if seed := os.environ.get("CHAOS_SEED"):
    make_broker_unreliable(seed)
