"""A team's own app, with Celery's stock settings but for those in TEST_CELERY_SETTINGS."""

import json
import os

from celery import Celery

import orchestrator

app = Celery("team", broker=os.environ["REDIS_URL"], backend=os.environ["REDIS_URL"])
app.conf.update(json.loads(os.environ.get("TEST_CELERY_SETTINGS", "{}")))
orchestrator.install(app)
