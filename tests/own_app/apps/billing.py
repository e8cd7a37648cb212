"""Tasks that say nothing of their queue; `task_routes` does."""

import logging

from celery import shared_task
from celery.utils.log import get_task_logger


@shared_task(name="billing.charge", bind=True)
def charge(self, order):
    get_task_logger(__name__).warning("charging order %s", order)
    logging.getLogger("gateway").warning("100% sure of it")
    return {"order": order, "worker": self.request.hostname}
