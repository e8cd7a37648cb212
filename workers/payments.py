"""The tasks of examples/payments. Parameters are named as the workflows name their inputs."""

import random
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, Literal

from celery import Task, shared_task

from workers import pretend

REVIEW_ABOVE = 10_000


@dataclass
class Deposit:
    accountId: str
    amount: Decimal


@dataclass
class Screening:
    verdict: Literal["clear", "review"]


@dataclass
class Booking:
    status: Literal["posted", "held"]
    reference: str


@dataclass
class BatchSummary:
    deposits: int
    posted: int
    postedAmount: Decimal
    heldAccounts: list[str]


@shared_task(name="retrieve-deposit-batch")
def retrieve_deposit_batch(batchCount: int | None = None) -> list[Deposit]:
    count = random.randint(5, 10) if batchCount is None else batchCount
    if not isinstance(count, int) or count < 0:
        raise ValueError(f"batchCount should be a whole number, 0 or more, and is {count!r}")
    pretend.remote_call(0.1)
    return [Deposit(f"acct-{1001 + index}", Decimal("2750.25") * (index % 4 + 1)) for index in range(count)]


@shared_task(name="screen-deposit")
def screen_deposit(amount: float) -> Screening:
    pretend.remote_call(0.3)
    return Screening("review" if amount > REVIEW_ABOVE else "clear")


@shared_task(name="find-ledger")
def find_ledger(accountId: str) -> dict[str, str]:
    if not accountId.startswith("acct-"):
        raise LookupError(f"there is no account {accountId!r}")
    pretend.remote_call(0.2)
    return {"ledger": f"retail/{accountId}"}


@shared_task(name="book-deposit", bind=True, autoretry_for=(ConnectionError,), retry_backoff=True)
def book_deposit(self: Task, ledger: str, amount: float, verdict: str) -> Booking:
    if amount <= 0:
        raise ValueError(f"cannot book {amount} to {ledger}")
    pretend.remote_call(0.3)
    # The id is the same on a retry and after a crash, so the bank books the deposit once.
    reference = pretend.receipt("txn", self.request.id)
    return Booking("posted" if verdict == "clear" else "held", reference)


@shared_task(name="summarize-deposits")
def summarize_deposits(payments: dict[str, dict[str, Any]]) -> BatchSummary:
    posted = [Decimal(str(one["amount"])) for one in payments.values() if one["status"] == "posted"]
    held = [one["accountId"] for one in payments.values() if one["status"] == "held"]
    return BatchSummary(len(payments), len(posted), sum(posted, Decimal(0)), held)
