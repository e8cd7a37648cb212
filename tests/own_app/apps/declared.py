"""The shop, with a route to a queue that has arguments. Only the worker that consumes it has it in `task_queues`."""

import os

from kombu import Exchange, Queue

from tests.own_app.apps.configured import app

URGENT = Queue("urgent", Exchange("urgent"), "urgent", queue_arguments={"x-max-priority": 5})

app.conf.task_routes = {"count": {"queue": URGENT}}
if os.environ.get("SHOP_IS_URGENT"):
    app.conf.task_queues = [URGENT]
