"""The tasks of examples/notifications: one for each channel, all with the same parameters."""

import re
from dataclasses import dataclass

from celery import Task, shared_task

from workers import pretend

_PHONE_NUMBER = re.compile(r"\+[1-9]\d{6,14}")
_SMS_LENGTH = 160


@dataclass
class Delivery:
    to: str
    text: str
    receipt: str


def _deliver(task: Task, to: str, text: str, seconds: float) -> Delivery:
    pretend.remote_call(seconds)
    return Delivery(to, text, pretend.receipt("msg", task.request.id))


@shared_task(name="notify-email", bind=True)
def notify_email(self: Task, to: str, text: str) -> Delivery:
    if "@" not in to:
        raise ValueError(f"{to!r} is not an email address")
    return _deliver(self, to, text, 0.4)


@shared_task(name="notify-sms", bind=True)
def notify_sms(self: Task, to: str, text: str) -> Delivery:
    if not _PHONE_NUMBER.fullmatch(to):
        raise ValueError(f"{to!r} is not an international phone number")
    return _deliver(self, to, text[:_SMS_LENGTH], 0.3)


@shared_task(name="notify-chat", bind=True)
def notify_chat(self: Task, to: str, text: str) -> Delivery:
    return _deliver(self, to, text, 0.2)


@shared_task(name="notify-inbox", bind=True)
def notify_inbox(self: Task, to: str, text: str) -> Delivery:
    return _deliver(self, to, text, 0.1)
