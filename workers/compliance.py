"""The tasks of examples/compliance. `pydantic=True` validates each step's input."""

from typing import Any

from celery import shared_task
from pydantic import BaseModel, PositiveInt

from workers import pretend

LOWEST_SCORE = 620
PROVE_INCOME_ABOVE = 25_000
MOST_TIMES_INCOME = 4
SANCTIONED = frozenset({"applicant-13"})


class Application(BaseModel):
    applicantId: str
    amount: PositiveInt
    yearlyIncome: PositiveInt
    documents: list[str] = []


class Finding(BaseModel):
    passed: bool
    note: str


@shared_task(name="choose-checks", pydantic=True)
def choose_checks(application: Application) -> dict[str, Any]:
    """The branches of the fork, as Conductor tasks, and the input of each."""
    checks = ["identity", "sanctions", "credit", *(["income"] if application.amount > PROVE_INCOME_ABOVE else [])]
    return {
        "tasks": [{"name": f"check-{check}", "taskReferenceName": check, "type": "SIMPLE"} for check in checks],
        "inputs": {check: {"application": application} for check in checks},
    }


@shared_task(name="check-identity", pydantic=True)
def check_identity(application: Application) -> Finding:
    pretend.remote_call(0.3)
    is_proved = bool({"passport", "id-card"} & set(application.documents))
    return Finding(passed=is_proved, note="identity proved" if is_proved else "no passport or id card")


@shared_task(name="check-sanctions", pydantic=True)
def check_sanctions(application: Application) -> Finding:
    pretend.remote_call(0.2)
    is_listed = application.applicantId in SANCTIONED
    return Finding(passed=not is_listed, note="on a sanctions list" if is_listed else "on no sanctions list")


@shared_task(name="check-credit", pydantic=True)
def check_credit(application: Application) -> Finding:
    pretend.remote_call(0.4)
    score = min(850, 560 + application.yearlyIncome // 400)
    return Finding(passed=score >= LOWEST_SCORE, note=f"credit score {score}")


@shared_task(name="check-income", pydantic=True)
def check_income(application: Application) -> Finding:
    pretend.remote_call(0.3)
    times = application.amount / application.yearlyIncome
    return Finding(passed=times <= MOST_TIMES_INCOME, note=f"the loan is {times:.1f} times the yearly income")


@shared_task(name="decide-loan")
def decide_loan(findings: dict[str, dict[str, Any]]) -> dict[str, Any]:
    reasons = [finding["note"] for finding in findings.values() if not finding["passed"]]
    return {"decision": "declined" if reasons else "approved", "reasons": reasons, "checks": list(findings)}
