"""Running the server."""

import logging
import socket
import sys

import uvicorn

from orchestrator.api import current_engine
from orchestrator.errors import Refused
from orchestrator.server import waiting
from orchestrator.server.app import create_app
from orchestrator.server.long_polls import long_polls
from orchestrator.server.tokens import KEY, SECRET, Keys
from orchestrator.sites import is_loopback

_IDLE_SECONDS = 75  # longer than clients and load balancers keep a connection, so that they close it first
_SHUTDOWN_SECONDS = 6  # enough for the longest poll
_ABOUT_UPGRADES = ("Unsupported upgrade", "No supported WebSocket")  # logged for each such offer


class _Server(uvicorn.Server):
    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        waiting.stop()
        await super().shutdown(sockets)


def listen(address: str, port: int) -> None:
    keys = Keys.from_environment()
    if not (keys or is_loopback(address)):
        raise Refused(
            f"whoever reaches this API can run code and read secrets, so on {address or 'every address'} it needs "
            f"{KEY} and {SECRET}"
        )
    _ = current_engine().backend  # refuses one that is not Redis
    host = address.strip("[]")
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        raise Refused(f"cannot listen on {address}, port {port}: {error.strerror}") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    config = uvicorn.Config(
        create_app(keys),
        http="h11",  # httptools has no limit on headers, and drops the body of a Java client that offers HTTP/2
        ws="none",
        lifespan="off",
        log_level="warning",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=_IDLE_SECONDS,
        timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
    )
    long_polls.start()
    shown = f"[{host}]" if ":" in host else host
    print(f"Conductor's API is at http://{shown}:{listener.getsockname()[1]}/api", file=sys.stderr, flush=True)
    logging.getLogger("uvicorn.error").addFilter(lambda record: not str(record.msg).startswith(_ABOUT_UPGRADES))
    _Server(config).run([listener])
