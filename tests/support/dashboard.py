"""A dashboard process on a fleet, and a client of it."""

import re
import sys

import requests

from tests.support.fleet import COMMAND
from tests.support.waiting import until

LOGIN = ("ada", "open-sesame")
WITH_LOGIN = f"--basic-auth={':'.join(LOGIN)}"
PLAIN_FLOWER = (sys.executable, "-m", "celery", "-A", "orchestrator", "flower", "--address=127.0.0.1")


class Dashboard:
    """It starts in the background, and is waited for when its `url` is first needed."""

    def __init__(self, fleet, *options, command=(COMMAND, "dashboard"), env=None):
        self.process = fleet.spawn([*command, "--port=0", *options], env)
        self.session = requests.Session()
        self.session.auth, self.session.trust_env = LOGIN, False

    def logged(self, pattern):
        def search():
            assert self.process.poll() is None, self.process.log.read_text()
            return re.search(pattern, self.process.log.read_text())

        return until(search, timeout=60, what=pattern)

    @property
    def url(self):
        return self.logged(r"Visit me at (\S+)\n")[1].rstrip("/")

    def get(self, path, **options):
        return self.session.get(self.url + path, timeout=30, **options)

    def token(self):
        self.get("/workflows")
        return self.session.cookies["_xsrf"]

    def post(self, path, headers=None, **form):
        """As one of its own pages would, with the token."""
        form = {"_xsrf": self.token(), **form}
        return self.session.post(self.url + path, form, headers=headers, allow_redirects=False, timeout=30)

    def tasks(self, search=""):
        """What Flower's own Tasks page lists."""
        query = {"draw": 1, "start": 0, "length": 1000, "search[value]": search, "order[0][column]": 0}
        return self.get("/tasks/datatable", params=query | {"columns[0][data]": "name"}).json()["data"]

    def await_events(self):
        """Flower misses the events that are sent before it listens."""
        until(lambda: self.get("/workers?json=1").json()["data"], what="a worker's heartbeat")
