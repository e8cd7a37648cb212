"""Logs what Celery's signals say, as a team's monitoring would."""

from celery import signals

from tests.support.tasks import log


@signals.task_failure.connect
def _failed(sender, **_):
    log("failure", sender.name)
