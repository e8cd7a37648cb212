"""The shop as `celery -A` finds it, with the settings in SHOP_SETTINGS."""

import json
import os

import orchestrator
from tests.own_app.apps import shop

app = shop.create()
app.set_default()
if os.environ.get("SHOP_INSTALLS_FIRST"):
    orchestrator.install(app, store=os.environ.get("SHOP_STORE"))
    app.config_from_object(json.loads(os.environ["SHOP_SETTINGS"]))
else:
    app.config_from_object(json.loads(os.environ["SHOP_SETTINGS"]))
    orchestrator.install(app, store=os.environ.get("SHOP_STORE"))
