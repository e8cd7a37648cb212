from celery import shared_task

from tests.own_app.apps.store.models import Order


@shared_task
def invoice(order):
    return {"total": Order.objects.get(pk=order).total}
