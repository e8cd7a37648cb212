"""Check an order, charge it and ship it. If it cannot be shipped, the charge is refunded.

From this folder, an order that ships and one that is refunded:

    orchestrator run checkout:checkout --input '{"id": 7, "total": "59.90", "country": "NL"}'
    orchestrator run checkout:checkout --input '{"id": 8, "total": "59.90", "country": "AQ"}'
"""

from decimal import Decimal

from celery import group, shared_task

from orchestrator.canvas import undoable, within

COUNTRIES = {"BE", "DE", "NL"}


@shared_task
def check_fraud(order: dict) -> dict:
    if Decimal(order["total"]) > 10_000:
        raise ValueError(f"order {order['id']} looks like fraud")
    return order


@shared_task
def check_stock(order: dict) -> str:
    return "Rotterdam"


@shared_task
def charge(checks: list) -> dict:
    order, warehouse = checks
    return {"order": order, "warehouse": warehouse, "charged": Decimal(order["total"])}


@shared_task(autoretry_for=(ConnectionError,), retry_backoff=True)
def refund(payment: dict) -> dict:
    return {"refunded": payment["charged"]}


@shared_task
def ship(payment: dict) -> dict:
    country = payment["order"]["country"]
    if country not in COUNTRIES:
        raise ValueError(f"no carrier goes to {country}")
    return {"charged": payment["charged"], "ships_from": payment["warehouse"]}


checks = group(check_fraud.s(), check_stock.s()).set(fail_fast=True)
checkout = within(10, checks) | undoable(charge.s(), refund.s()) | ship.s()
