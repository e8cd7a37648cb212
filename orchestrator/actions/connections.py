"""The connection pools behind HTTP steps. An address is checked as it is dialled, so redirects and DNS are covered."""

import os
import socket
from contextlib import suppress
from functools import cache
from typing import Any
from urllib.parse import urlsplit

import requests
from requests.adapters import HTTPAdapter
from urllib3 import HTTPConnectionPool, HTTPSConnectionPool
from urllib3.connection import HTTPConnection, HTTPSConnection
from urllib3.exceptions import ConnectTimeoutError, NewConnectionError
from urllib3.util.connection import create_connection

from orchestrator.actions import addresses

_HOSTS = 64
_CONNECTIONS_PER_HOST = 256


def _allowed_addresses(host: str) -> list[str]:
    found = [str(info[4][0]) for info in socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)]
    for address in found:
        addresses.guard(host, address)
    return found


class _Guarded(HTTPConnection):
    def _new_conn(self) -> socket.socket:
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


class _TLSPool(HTTPSConnectionPool):
    ConnectionCls = _GuardedTLS


class _Adapter(HTTPAdapter):
    def __init__(self) -> None:
        super().__init__(pool_connections=_HOSTS, pool_maxsize=_CONNECTIONS_PER_HOST)
        self.poolmanager.pool_classes_by_scheme = {"http": _Pool, "https": _TLSPool}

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
        self.trust_env = False  # it would send the worker's .netrc to hosts that a workflow names
        self.verify = os.environ.get("REQUESTS_CA_BUNDLE") or True
        for scheme in ("http://", "https://"):
            self.mount(scheme, _adapter(os.getpid()))

    def get_redirect_target(self, resp: requests.Response) -> str | None:
        """Once it has a target, requests reads the body whole, past the size limit, even if it is not to follow."""
        if not (self.follows_redirects and resp.is_redirect):
            return None
        resp.close()
        return super().get_redirect_target(resp)
