"""What all our routes share: who may look, who may act, and how Redis is reached."""

import asyncio
import re
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, ParamSpec, TypeVar
from urllib.parse import quote, urlencode

from tornado import web

from orchestrator.dashboard import showing
from orchestrator.dashboard.flower_internals import FlowerPage, has_login
from orchestrator.engine.records import ID_SEPARATOR, UNREADABLE
from orchestrator.errors import NotFound, OrchestratorError, StoreUnavailable
from orchestrator.sites import is_cross_site, is_loopback

P = ParamSpec("P")
T = TypeVar("T")

_POLICY = "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data:; frame-ancestors 'none'"
_COUNTING_NUMBER = re.compile("[1-9][0-9]{0,8}")
threads = ThreadPoolExecutor(4, "dashboard")  # not Flower's, which wait on workers for seconds at a time


class Denied(web.HTTPError):
    def __init__(self, status: int, message: object) -> None:
        super().__init__(status)
        self.message = str(message)


class Handler(FlowerPage):
    tab = "runs"

    def set_default_headers(self) -> None:
        self.set_header("Content-Security-Policy", _POLICY)
        self.set_header("X-Content-Type-Options", "nosniff")
        self.set_header("Cache-Control", "no-store")

    @web.authenticated
    def prepare(self) -> None:
        # Loopback is all that guards a dashboard with no login, and any site can point a name of its own at it.
        if not has_login() and not is_loopback(self.request.host_name):
            raise Denied(403, "With no login, runs are shown only at localhost; set --basic-auth or --auth.")

    @web.authenticated
    def check_xsrf_cookie(self) -> None:
        """Always checked, where Flower checks nothing without a login. Other ports of a host share its cookies."""
        site, origin = (self.request.headers.get(name) for name in ("Sec-Fetch-Site", "Origin"))
        if is_cross_site(site, origin, self.request.host):
            raise Denied(403, "A request from another site cannot change runs.")
        web.RequestHandler.check_xsrf_cookie(self)

    @property
    def why_locked(self) -> str:
        """Why runs cannot be started or changed here, or nothing if they can."""
        return "This dashboard is read-only." if self.is_read_only else ""

    async def off_loop(self, work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        try:
            return await asyncio.wrap_future(threads.submit(work, *args, **kwargs))
        except OrchestratorError as error:
            status = 404 if isinstance(error, NotFound) else 503 if isinstance(error, StoreUnavailable) else 400
            raise Denied(status, error) from None
        except UNREADABLE as error:
            raise Denied(500, f"What is stored of this run cannot be read: {error}") from None

    def write_error(self, status_code: int, **details: Any) -> None:
        error = details["exc_info"][1] if "exc_info" in details else None
        if not isinstance(error, Denied):
            super().write_error(status_code, **details)
        elif self.request.method == "POST":
            self.set_header("Content-Type", "text/plain; charset=UTF-8")
            self.finish(error.message)
        else:
            self.render("refusal.html", message=error.message, may_pass=status_code == 503)

    def field(self, name: str) -> str:
        """A query or form field as it was sent. Flower's `get_argument` escapes it as HTML."""
        return str(next(iter(self.get_arguments(name, strip=False)), ""))

    def number(self, name: str) -> int | None:
        given = self.field(name)
        if given and not _COUNTING_NUMBER.fullmatch(given):
            raise Denied(400, f"The {name} must be a number from 1 up, not {given!r}.")
        return int(given) if given else None

    def run_url(self, run_id: str, *below: str, **query: object) -> str:
        run_id += ID_SEPARATOR if run_id in (".", "..") else ""  # a browser would take those as steps along the path
        path = "/".join([self.reverse_url("runs"), *(quote(part, safe="") for part in (run_id, *below))])
        return f"{path}?{urlencode(query)}" if query else path

    def workflow_url(self, name: str, **query: object) -> str:
        if name in (".", ".."):
            name, query = "-", {"name": name, **query}
        path = f"{self.reverse_url('workflows')}/{quote(name, safe='')}"
        return f"{path}?{urlencode(query)}" if query else path

    def this_url(self, **changes: object) -> str:
        query = {name: self.field(name) for name in self.request.query_arguments} | changes
        return "?" + urlencode({name: value for name, value in query.items() if value})

    def get_template_namespace(self) -> dict[str, Any]:
        ours = {"show": showing, "run_url": self.run_url, "workflow_url": self.workflow_url, "this_url": self.this_url}
        return {**super().get_template_namespace(), **ours}
