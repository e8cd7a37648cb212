"""Tasks that give and take values whose types JSON lacks, and that have defaults to lose."""

from __future__ import annotations

import asyncio
import dataclasses
import datetime
import sys
from decimal import Decimal
from typing import TYPE_CHECKING, Annotated
from uuid import UUID

from celery import Task, shared_task
from kombu.utils.json import register_type

from tests.support.tasks import count_call, log

if TYPE_CHECKING:
    from nowhere import Unimported


@dataclasses.dataclass
class Money:
    amount: Decimal
    currency: str


register_type(Money, "money", dataclasses.asdict, lambda form: Money(Decimal(str(form["amount"])), form["currency"]))

VALUES = {
    "decimal": Decimal("0.10"),
    "whole": Decimal(1500),
    "tiny": Decimal("1E-30"),
    "date": datetime.date(2027, 1, 31),
    "datetime": datetime.datetime(2027, 1, 31, 9, 30, 0, 7, tzinfo=datetime.UTC),
    "naive": datetime.datetime(2027, 1, 31),
    "time": datetime.time(9, 30),
    "uuid": UUID(int=7),
    "bytes": b"\x00\xff\x1f",
    "money": Money(Decimal("9.90"), "EUR"),
    "nested": [{"deep": [Decimal("2.50")]}],
    "plain": [0.1, "2027-01-31", 2**70, None, {"__type__": "decimal", "__value__": "1"}, ["\x1f", "decimal", "1"]],
}


@shared_task(name="typed_values")
def typed_values():
    return VALUES


@shared_task(name="seen")
def seen(**given):
    return {"seen": repr(given)}


@shared_task(name="annotated")
def annotated(
    amount: Decimal | None = None,
    day: datetime.date | None = None,
    amounts: list[Annotated[Decimal, "each"]] | None = None,
    either: Decimal | str = "",
    raw: bytes = b"",
    price: Money | None = None,
    other: Unimported = None,
):
    return repr(next(one for one in (amount, day, amounts, either, raw, price, other) if one))


@shared_task(name="transfer")
def transfer(account, dry_run=False, currency="EUR"):
    log("start", account)
    return {"is_paid": not dry_run, "currency": currency}


@shared_task(name="retries_with", bind=True)
def retries_with(self, amount):
    if not self.request.retries:
        raise self.retry(kwargs={"amount": amount * 2}, countdown=0)
    return repr(amount)


@shared_task(name="request_of", bind=True)
def request_of(self, **_):
    request = self.request
    return {
        "headers": {name: value for name, value in request.headers.items() if "stamp" not in name},
        "tenant": request.get("tenant"),
        "priority": request.delivery_info["priority"],
        "stamps": request.stamps,
        "is_eager": request.is_eager,
    }


@shared_task(name="leaves")
def leaves(how):
    log("start", how)
    if how == "exit":
        sys.exit(3)
    raise {"cancelled": asyncio.CancelledError, "interrupt": KeyboardInterrupt}[how]


class Careless(Task):
    def on_success(self, *_):
        raise RuntimeError("the audit log is down")


@shared_task(name="careless", base=Careless)
def careless(key):
    return count_call(key)
