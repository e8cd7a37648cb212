"""Ask a manager about an expense. No answer in time means no.

From this folder, where nobody answers:

    orchestrator run approval:expense --input '{"employee": "ada", "amount": "420.00"}'

On your own workers, a manager answers with:

    orchestrator signal RUN manager --output '{"approved": true}'
"""

from datetime import timedelta
from decimal import Decimal

from celery import group, shared_task

from orchestrator.canvas import wait_for

# Short, so that the example ends. A wait holds no worker, so days cost no more.
PATIENCE = timedelta(seconds=5)


@shared_task
def ask_manager(claim: dict) -> dict:
    print(f"May {claim['employee']} have {claim['amount']}?")
    return claim


@shared_task
def settle(results: list[dict]) -> dict:
    claim, answer = results
    return {"employee": claim["employee"], "paid": Decimal(claim["amount"] if answer["approved"] else 0)}


# A wait gives only its answer, so the claim travels beside it.
expense = group(ask_manager.s(), wait_for("manager", timeout=PATIENCE, default={"approved": False})) | settle.s()
