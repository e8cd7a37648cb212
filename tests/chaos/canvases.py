"""Random canvases whose outcome does not depend on timing. One that fails has much to undo."""

from itertools import count

from celery import chain, chord, signature

from orchestrator.canvas import each, undoable, wait_for, within
from tests.chaos.verdict import AFTER_JOIN

_DEEPEST = 2


class CanvasAuthor:
    def __init__(self, dice):
        self.dice, self.numbers = dice, count()

    def task(self, name, kind, **inputs):
        seconds = self.dice.choice([0, 0.02, 0.1, 0.3])
        return signature(name, kwargs={"key": f"{kind}{next(self.numbers)}", "seconds": seconds} | inputs)

    def pay(self, kind="pay", **inputs):
        return self.task("pay_for", kind, **inputs)

    def booked(self, **inputs):
        return undoable(self.pay(**inputs), self.task("refund", "refund", **inputs))

    def blocks(self, depth, most):
        kinds = [self.undone, self.undone, self.items, self.waiting, self.linked]
        kinds += [self.joined, self.replaced] if depth < _DEEPEST else []
        return chain([self.dice.choice(kinds)(depth) for _ in range(self.dice.randint(1, most))])

    def undone(self, _):
        return within(3600, self.booked())

    def joined(self, depth):
        return chord([self.blocks(depth + 1, 1) for _ in range(self.dice.randint(2, 3))], self.pay(AFTER_JOIN))

    def items(self, _, width=None):
        listed = signature("list_items", (self.dice.randint(0, 8) if width is None else width,))
        return listed | each(self.booked(seconds=0.01), max_parallelism=self.dice.choice([0, 4])) | self.pay(AFTER_JOIN)

    def waiting(self, _):
        return wait_for(f"wait{next(self.numbers)}", timeout=1, default="nobody") | self.pay()

    def linked(self, _):
        return self.pay().set(link=self.pay("callback"))

    def replaced(self, depth):
        return signature("hand_over", (self.blocks(depth + 1, 2),))

    def workflow(self, number, status):
        canvas = self.blocks(0, 3)
        if number % 40 == 3:
            canvas |= self.items(0, self.dice.randint(101, 150))
        if status == "FAILED":
            canvas |= self.booked() | self.pay(declines=1).on_error(self.pay("errback", given=None).set(immutable=True))
        return canvas


class BriefCanvasAuthor(CanvasAuthor):
    def task(self, name, kind, **inputs):
        return super().task(name, kind, **{"seconds": self.dice.choice([0, 0, 0.02])} | inputs)

    def workflow(self, number, status):
        if status == "FAILED":
            return self.booked() | self.pay(declines=1)
        return chord([self.pay(), self.pay()], self.pay(AFTER_JOIN))
