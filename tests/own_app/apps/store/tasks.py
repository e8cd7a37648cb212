from celery import shared_task
from django.db import connection

from tests.own_app.apps.store.models import Order


@shared_task
def invoice(order):
    return {"total": Order.objects.get(pk=order).total}


@shared_task
def is_fresh(**_):
    """Whether the database connection of the task before has been closed."""
    was_closed = connection.connection is None
    connection.ensure_connection()
    return was_closed
