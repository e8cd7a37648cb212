"""A Django project, laid out as Celery's documentation suggests."""

import os

from celery import Celery

import orchestrator

os.environ.setdefault("DJANGO_SETTINGS_MODULE", f"{__name__}.settings")

app = Celery("store")
app.config_from_object("django.conf:settings", namespace="CELERY")
app.autodiscover_tasks()
orchestrator.install(app)
