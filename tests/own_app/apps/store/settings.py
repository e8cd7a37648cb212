import os

INSTALLED_APPS = ["tests.own_app.apps.store"]
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
DATABASES = {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": "store.sqlite3"}}

CELERY_BROKER_URL = os.environ["STORE_BROKER"]
CELERY_RESULT_BACKEND = os.environ["STORE_BACKEND"]
