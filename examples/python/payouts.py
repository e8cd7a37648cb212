"""Pay every seller what a day has earned them, once a night.

Try one night, from this folder:

    orchestrator run payouts:payouts --input '"2027-01-31"'

To run it every night, add BEAT_SCHEDULE to your app's `beat_schedule`, and register it when you deploy:

    orchestrator -A your_app register payouts:payouts
"""

from datetime import UTC, date, datetime
from decimal import Decimal

from celery import shared_task
from celery.schedules import crontab

from orchestrator import start_workflow
from orchestrator.canvas import each

EARNINGS = {"ada": Decimal("120.10"), "grace": Decimal("75.20"), "linus": Decimal("0.30")}

BEAT_SCHEDULE = {"payouts": {"task": "payouts.start_tonight", "schedule": crontab(hour=2, minute=0)}}


@shared_task
def list_dues(night: date) -> list[dict]:
    return [{"seller": seller, "amount": amount, "night": night} for seller, amount in EARNINGS.items()]


@shared_task(bind=True, autoretry_for=(ConnectionError,), retry_backoff=True)
def pay(self, due: dict) -> dict:
    # The id stays the same through retries and crashes, so a bank that is given it pays only once.
    return {"seller": due["seller"], "paid": due["amount"], "idempotency_key": self.request.id}


@shared_task
def reconcile(receipts: list[dict]) -> dict:
    return {"sellers": len(receipts), "total": sum(receipt["paid"] for receipt in receipts)}


payouts = list_dues.s() | each(pay.s(), max_parallelism=20) | reconcile.s()


def today() -> date:
    return datetime.now(UTC).date()


@shared_task
def start_tonight() -> str:
    """Beat may fire twice, after a restart or from two hosts, but an id never starts twice."""
    night = today()
    return start_workflow.apply_async(("payouts", night), task_id=f"payouts-{night}").id
