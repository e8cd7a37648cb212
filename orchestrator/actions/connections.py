"""The connection pools behind HTTP steps. An address is checked as it is dialled, so redirects and DNS are covered."""

import os
import re
import socket
from contextlib import ExitStack, suppress
from functools import cache
from http.client import HTTPResponse
from typing import Any
from urllib.parse import urlsplit

import requests
from requests.adapters import HTTPAdapter
from urllib3 import HTTPConnectionPool, HTTPSConnectionPool, ProxyManager
from urllib3.connection import HTTPConnection, HTTPSConnection
from urllib3.exceptions import ConnectTimeoutError, NewConnectionError
from urllib3.util.connection import create_connection

from orchestrator.actions import addresses, watchdog

_HOSTS = 64
_CONNECTIONS_PER_HOST = 256
_CREDENTIAL_HEADER = re.compile(r"auth|token|secret|passw|signature|session|credential|(?<!idempotency.)key", re.I)


def _allowed_addresses(host: str) -> list[str]:
    found = [str(info[4][0]) for info in socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)]
    for address in found:
        addresses.guard(host, address)
    return found


class _Answer(HTTPResponse):
    def begin(self) -> None:
        exchange = watchdog.current.get()
        exchange.is_server_silent = True
        self.fp.peek(1)
        exchange.is_server_silent = False
        super().begin()


class _Watched(HTTPConnection):
    """Tells the watchdog which socket to shut."""

    response_class = _Answer

    def connect(self) -> None:
        with ExitStack() as self._while_connecting:
            super().connect()
        self._watch()

    def _new_conn(self) -> socket.socket:
        sock = self._open()
        # TLS takes the socket's descriptor over, so during the handshake only a copy can shut it.
        watchdog.current.get().use(self._while_connecting.enter_context(sock.dup()))
        return sock

    def _open(self) -> socket.socket:
        return super()._new_conn()

    def request(self, *args: Any, **options: Any) -> None:
        self._watch()
        super().request(*args, **options)

    def _watch(self) -> None:
        watchdog.current.get().use(getattr(self.sock, "socket", self.sock))  # TLS through a TLS proxy wraps it


class _Guarded(_Watched):
    def _open(self) -> socket.socket:
        if self.proxy:
            return super()._open()
        try:
            *others, last = _allowed_addresses(self.host.strip("[]"))
            for address in others:
                with suppress(OSError):
                    return self._dial(address)
            return self._dial(last)
        except TimeoutError as error:
            raise ConnectTimeoutError(self, "timed out") from error
        except OSError as error:
            raise NewConnectionError(self, str(error)) from error

    def _dial(self, address: str) -> socket.socket:
        return create_connection((address, self.port), self.timeout, socket_options=self.socket_options)


class _GuardedTLS(_Guarded, HTTPSConnection):
    pass


class _Pool(HTTPConnectionPool):
    ConnectionCls = _Guarded

    def _put_conn(self, conn: Any) -> None:
        if exchange := watchdog.current.get(None):
            exchange.use(None)
        super()._put_conn(conn)


class _TLSPool(_Pool, HTTPSConnectionPool):
    ConnectionCls = _GuardedTLS


_POOLS: dict[str, type[HTTPConnectionPool]] = {"http": _Pool, "https": _TLSPool}


class _Adapter(HTTPAdapter):
    def __init__(self) -> None:
        super().__init__(pool_connections=_HOSTS, pool_maxsize=_CONNECTIONS_PER_HOST)
        self.poolmanager.pool_classes_by_scheme = _POOLS

    def proxy_manager_for(self, proxy: str, **options: Any) -> Any:
        manager = super().proxy_manager_for(proxy, **options)
        if isinstance(manager, ProxyManager):  # SOCKS has pools of its own
            manager.pool_classes_by_scheme = _POOLS
        return manager

    def send(self, request: requests.PreparedRequest, *args: Any, **options: Any) -> requests.Response:
        # Chosen here, for each hop of a redirect. The session never sees a proxy, so cannot pass on its credentials.
        url = str(request.url)
        options["proxies"] = requests.utils.get_environ_proxies(url)
        if requests.utils.select_proxy(url, options["proxies"]):
            # The proxy dials, so the name is all that can be checked, and it may resolve only there.
            with suppress(socket.gaierror):
                _allowed_addresses(urlsplit(url).hostname or "")
        return super().send(request, *args, **options)


@cache
def _adapter(process: int) -> _Adapter:
    return _Adapter()


class Session(requests.Session):
    """One step's own, so that no cookie passes between steps, on this process's shared pools."""

    def __init__(self, follows_redirects: bool) -> None:
        super().__init__()
        self.follows_redirects = follows_redirects
        self._fetches_outcome = False
        self.trust_env = False  # it would send the worker's .netrc to hosts that a workflow names
        self.verify = os.environ.get("REQUESTS_CA_BUNDLE") or True
        for scheme in ("http://", "https://"):
            self.mount(scheme, _adapter(os.getpid()))

    def rebuild_auth(self, prepared_request: requests.PreparedRequest, response: requests.Response) -> None:
        """requests keeps only `Authorization` from another host, and an API key is as often in a header of its own."""
        if self.should_strip_auth(str(response.request.url), str(prepared_request.url)):  # type: ignore[no-untyped-call]
            for name in list(filter(_CREDENTIAL_HEADER.search, prepared_request.headers)):
                del prepared_request.headers[name]

    def rebuild_method(self, prepared_request: requests.PreparedRequest, response: requests.Response) -> None:
        """A cancelled step sends no further request. But a POST that is redirected to a GET has done its work, and
        only with its outcome can a retry know not to repeat it."""
        super().rebuild_method(prepared_request, response)
        self._fetches_outcome |= prepared_request.method != response.request.method
        if not self._fetches_outcome:
            watchdog.current.get().stop_if_unwanted()

    def get_redirect_target(self, resp: requests.Response) -> str | None:
        """Once it has a target, requests reads the body whole, past the size limit, even if it is not to follow."""
        if not (self.follows_redirects and resp.is_redirect):
            return None
        resp.close()
        return super().get_redirect_target(resp)
