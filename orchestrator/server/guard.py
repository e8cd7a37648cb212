"""Who may call. This runs before a route is chosen or a body is read."""

from urllib.parse import unquote

from fastapi import Response
from fastapi.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from orchestrator.server import errors
from orchestrator.server.routing import BODY_LIMIT
from orchestrator.server.tokens import KEY, SECRET, Keys
from orchestrator.sites import is_cross_site, is_loopback

_OPEN = frozenset({"/api/token", "/api/health", "/health"})  # these need no token
_LONGEST_OPEN_BODY = 4096
_CAUSES = {
    "INVALID_TOKEN": "X-Authorization needs a token, which POST /api/token gives for the key and secret",
    "EXPIRED_TOKEN": "the token has expired; POST /api/token gives another",
}


class Guard:
    def __init__(self, app: ASGIApp, keys: Keys | None) -> None:
        self._app, self._keys = app, keys

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if b"%" in scope["raw_path"]:  # an escaped slash is part of a name, and the router must not split at it
            parts = map(unquote, scope["raw_path"].decode("latin-1").split("/"))
            scope["path"] = "/".join(part.replace("%", "%25").replace("/", "%2F") for part in parts)
        if is_open := scope["path"] in _OPEN:
            scope[BODY_LIMIT] = _LONGEST_OPEN_BODY
        await (self._refusal(Headers(scope=scope), is_open) or self._app)(scope, receive, send)

    def _refusal(self, headers: Headers, is_open: bool) -> Response | None:
        host, site = headers.get("host", ""), headers.get("sec-fetch-site")
        if site != "none" and is_cross_site(site, headers.get("origin"), host):  # "none" is an address that was typed
            return errors.body(403, "a request from another site cannot use this API")
        if self._keys:
            fault = None if is_open else self._keys.fault(headers.get("x-authorization", ""))
            return errors.body(401, _CAUSES[fault], error=fault) if fault else None
        name = host if host.endswith("]") or ":" not in host else host.rpartition(":")[0]
        if not is_loopback(name.lower()):  # any site can point a name of its own at loopback
            return errors.body(403, f"with no {KEY} and {SECRET}, this API answers only as localhost")
        return None
