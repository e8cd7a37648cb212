"""A fleet whose workers run a team's own app."""

import json
import sys

import orchestrator
from tests.own_app.apps import shop
from tests.support.fleet import Fleet

APPS = "tests.own_app.apps"
SHOP = f"{APPS}.configured"


class Team(Fleet):
    """The broker is in another database than the results, and REDIS_URL names a third, which must stay unused."""

    store = None

    def __init__(self, folder, settings=None, env=None):
        super().__init__(folder, env=env)
        self.settings = {"broker_url": self.database(1), "result_backend": self.url}
        self.env["REDIS_URL"] = self.database(2)
        self.configure(**settings or {})

    def configure(self, **settings):
        self.settings |= settings
        self.env["SHOP_SETTINGS"] = json.dumps(self.settings)

    def database(self, number):
        return f"{self.url.removesuffix('/0')}/{number}"

    def __enter__(self):
        self.start_redis()
        self.app = shop.create()
        self.app.config_from_object(self.settings)
        orchestrator.install(self.app, store=self.store)
        return self

    def __exit__(self, *error):
        self.app.close()
        super().__exit__(*error)

    def hire(self, *options, tasks=None, pool="threads", slots=4, app=SHOP):
        return self.start_worker(pool, slots, *options, app=app, include=f"{APPS}.{tasks}" if tasks else "")

    def celery(self, *arguments):
        return self.spawn([sys.executable, "-m", "celery", "-A", SHOP, *arguments])
