"""A team's Celery app, with tasks that have nothing to do with workflows."""

from celery import Celery


def add(x, y):
    return x + y


def total(numbers):
    return sum(numbers)


def delivery(self):
    return {"queue": self.request.delivery_info["routing_key"], "acks_late": self.acks_late}


def by_first_argument(name, args, kwargs, options, task=None, **_):
    """A router that needs the arguments of a task that no workflow calls."""
    return {"queue": f"sums-{args[0]}"} if name == "shop.add" else None


def create():
    app = Celery("shop", set_as_current=False)
    app.task(add, name="shop.add", shared=False)
    app.task(total, name="shop.total", shared=False)
    app.task(delivery, name="shop.delivery", shared=False, bind=True)
    return app


def by_tenant(name, args, kwargs, options, task=None, **_):
    return {"queue": kwargs["tenant"]} if name == "echo" else None
