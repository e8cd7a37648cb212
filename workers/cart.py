"""The tasks of examples/cart."""

from decimal import Decimal
from typing import Any, NamedTuple

from celery import Task, shared_task
from pydantic import BaseModel, PositiveInt

from workers import pretend


class Product(NamedTuple):
    price: Decimal
    in_stock: int


CATALOG = {
    "kettle": Product(Decimal("39.90"), 12),
    "mug": Product(Decimal("8.50"), 200),
    "tea-sampler": Product(Decimal("14.25"), 3),
}


class Item(BaseModel):
    sku: str
    quantity: PositiveInt = 1


@shared_task(name="reserve-item", bind=True)
def reserve_item(self: Task, **given: Any) -> dict[str, Any]:
    item = Item.model_validate(given)
    if item.sku not in CATALOG:
        raise LookupError(f"there is no product {item.sku!r}")
    price, in_stock = CATALOG[item.sku]
    if item.quantity > in_stock:
        raise ValueError(f"only {in_stock} of {item.sku!r} are in stock")
    pretend.remote_call(0.3)
    return {"sku": item.sku, "subtotal": price * item.quantity, "reservation": pretend.receipt("rsv", self.request.id)}


@shared_task(name="charge-order", bind=True)
def charge_order(self: Task, reserved: dict[str, dict[str, Any]]) -> dict[str, Any]:
    if not reserved:
        raise ValueError("the cart is empty")
    pretend.remote_call(0.2)
    total = sum(line["subtotal"] for line in reserved.values())
    return {"total": total, "charge": pretend.receipt("chg", self.request.id)}
