"""A task whose queue only its decorator knows."""

from celery import shared_task


@shared_task(name="shipping.label", bind=True, queue="shipping")
def label(self, order):
    return {"order": order, "worker": self.request.hostname}
