"""Starting the dashboard."""

import re
from collections.abc import Sequence

from celery.app.utils import find_app
from tornado.web import url

from orchestrator.dashboard import actions, flower_api, flower_internals, pages
from orchestrator.errors import Refused

_ASSETS = "|".join(re.escape(path.name) for path in sorted(pages.STATIC.iterdir()))

ROUTES = [
    url(r"/runs", pages.Runs, name="runs"),
    url(r"/runs/([^/]+)", pages.Run),
    url(r"/runs/([^/]+)/data", pages.RunData),
    url(r"/runs/([^/]+)/tasks/([^/]+)", pages.Task),
    url(r"/runs/([^/]+)/forks/([^/]+)", pages.Branches),
    url(r"/runs/([^/]+)/failures", pages.Failures),
    url(r"/runs/([^/]+)/failures.csv", pages.FailuresFile),
    url(r"/runs/([^/]+)/cancel", actions.Cancel),
    url(r"/runs/([^/]+)/retry", actions.Retry),
    url(r"/runs/([^/]+)/pause", actions.Pause),
    url(r"/runs/([^/]+)/resume", actions.Resume),
    url(r"/runs/([^/]+)/delete", actions.Delete),
    url(r"/runs/([^/]+)/signal", actions.Signal),
    url(r"/workflows", pages.Workflows, name="workflows"),
    url(r"/workflows/([^/]+)", pages.Workflow),
    url(r"/start", actions.Start, name="start"),
    url(r"/(?:runs|workflows)(?:/.*)?/", pages.WithoutSlash),
    url(r"", pages.Prefix),
    url(f"/assets/({_ASSETS})", pages.Asset, name="asset"),
    url(r"/api/task/revoke/(.+)", flower_api.Revoke),
    url(r"/metrics", flower_api.Metrics),
]


def serve(app_name: str, arguments: Sequence[str]) -> None:
    _check_app(app_name)
    flower_internals.run(app_name, arguments, ROUTES)


def _check_app(name: str) -> None:
    try:
        app = find_app(name)
    except (ImportError, AttributeError) as error:
        raise Refused(f"cannot load the Celery app {name!r}: {error}") from None
    if not hasattr(app, "orchestrator"):
        raise Refused(f"the Celery app {name!r} has no workflows; add `orchestrator.install(app)` where it is made")
    _ = app.orchestrator.backend  # refuses one that is not Redis
