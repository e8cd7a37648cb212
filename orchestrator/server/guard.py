"""Who may call. This runs before a route is chosen or a body is read."""

from urllib.parse import unquote

from fastapi import Response
from fastapi.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from orchestrator.server import errors
from orchestrator.sites import is_cross_site, is_loopback


class Guard:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if b"%" in scope["raw_path"]:
            parts = map(unquote, scope["raw_path"].decode("latin-1").split("/"))
            scope["path"] = "/".join(part.replace("%", "%25").replace("/", "%2F") for part in parts)
        await (_refusal(Headers(scope=scope)) or self._app)(scope, receive, send)


def _refusal(headers: Headers) -> Response | None:
    host, site = headers.get("host", ""), headers.get("sec-fetch-site")
    if site != "none" and is_cross_site(site, headers.get("origin"), host):  # "none" is an address that was typed
        return errors.body(403, "a request from another site cannot use this API")
    name = host if host.endswith("]") or ":" not in host else host.rpartition(":")[0]
    if not is_loopback(name.lower()):  # any site can point a name of its own at loopback
        return errors.body(403, "with no key and secret, this API answers only as localhost")
    return None
