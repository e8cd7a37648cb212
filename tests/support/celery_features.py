"""Tasks that use the features of Celery that must keep working inside a step."""

import dataclasses
import datetime
import time
from decimal import Decimal
from uuid import UUID

from celery import Task, shared_task
from celery.exceptions import Ignore, SoftTimeLimitExceeded
from pydantic import BaseModel

from tests.support.tasks import count_call, echo, log, work


class Order(BaseModel):
    sku: str
    price: Decimal


@dataclasses.dataclass
class Receipt:
    total: Decimal
    day: datetime.date


RESULTS = {
    "decimal": Decimal("12.50"),
    "long decimal": Decimal("1234567890.123456789012345678"),
    "datetime": datetime.datetime(2026, 1, 2, 3, 4, tzinfo=datetime.UTC),
    "uuid": UUID(int=1),
    "dataclass": Receipt(Decimal(5), datetime.date(2026, 1, 2)),
    "model": Order(sku="a", price=Decimal("2.5")),
    "none": None,
    "object": {"inner": object()},
    "bytes": b"raw",
    "nan": float("nan"),
}


@shared_task(name="give")
def give(kind):
    log("start", kind)
    return RESULTS[kind]


@shared_task(name="takes_order", pydantic=True)
def takes_order(order: Order):
    return type(order).__name__


class Audited(Task):
    def on_success(self, retval, task_id, args, kwargs):
        log("hook", kwargs["key"], retval=retval)


@shared_task(name="audited", base=Audited)
def audited(key):
    return 7


@shared_task(name="asks_again", bind=True, max_retries=2)
def asks_again(self, key, times, note="first"):
    log("start", key, id=self.request.id, retries=self.request.retries, note=note)
    if count_call(key) <= times:
        raise self.retry(countdown=0.05, kwargs={"key": key, "times": times, "note": "again"})
    return {"note": note}


@shared_task(name="retries_itself", autoretry_for=(ConnectionError,), max_retries=2, default_retry_delay=0)
def retries_itself(key):
    log("start", key)
    raise ConnectionError("no route")


@shared_task(name="misuses", bind=True)
def misuses(self, how):
    if how == "replace":
        return self.replace(echo.s())
    raise Ignore


@shared_task(name="retries_quietly", bind=True)
def retries_quietly(self, key):
    log("start", key)
    if not self.request.retries:
        self.retry(throw=False, countdown=0)
    return self.request.retries


@shared_task(name="overruns", time_limit=0.3)
def overruns():
    work("overruns", hold="go")


@shared_task(name="tidies_up", soft_time_limit=2, time_limit=20)
def tidies_up():
    try:
        time.sleep(30)
    except SoftTimeLimitExceeded:
        return "tidied"


@shared_task(name="two_at_once", concurrency_limit=2)
def two_at_once(key):
    return work(key, hold="go")


@shared_task(name="paced", rate_limit="4/s")
def paced(input):
    log("start", str(input))
