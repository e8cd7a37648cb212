"""What a chaos run adds to its workers: its tasks, and with CHAOS_SEED a broker link that drops and doubles."""

import os
import random
import threading
import time
import uuid

from celery import shared_task, signature
from kombu.transport.redis import Channel

from tests.support.tasks import log

DROPPED, DOUBLED = 0.02, 0.05  # of all messages


@shared_task(name="pay", bind=True)
def pay(self, key, given=None, seconds=0, declines=0):
    """Its result depends on its input, so a wrong value anywhere shows in the run's output."""
    return _call(self.request, self.request.id, key, given, seconds, declines)


@shared_task(name="pay_for", bind=True)
def pay_for(self, given, key, seconds=0, declines=0):
    """As a canvas calls it."""
    return _call(self.request, self.request.id, f"{key} {_receipt(given)}", given, seconds, declines)


@shared_task(name="refund", bind=True)
def refund(self, given, key, seconds=0):
    """Its id is not compared, since that follows the order in which parallel steps happened to end."""
    return _call(self.request, "", f"{key} {_receipt(given)}", given, seconds, 0)


@shared_task(name="list_items")
def list_items(given, count):
    return [[_receipt(given), index] for index in range(count)]


@shared_task(name="hand_over", bind=True)
def hand_over(self, given, canvas):
    return self.replace(signature("list_items", (given, 1)) | signature(canvas))


def _receipt(value):
    return uuid.uuid5(uuid.NAMESPACE_OID, repr(value)).hex


def _call(request, id, key, given, seconds, declines):
    attempt, run = request.retries, request.root_id
    where = {"worker": os.getpgrp(), "thread": threading.get_ident()}
    log("start", key, run=run, attempt=attempt, id=id, seconds=seconds, **where)
    time.sleep(seconds)
    if attempt < declines:
        raise RuntimeError(f"{key} declined")
    return {"receipt": _receipt((run, key, given))}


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
