"""The command that serves Conductor's API."""

from typing import Annotated

import typer

from orchestrator.cli import options


def serve(
    app: Annotated[str | None, typer.Option("--app", "-A", help="Your own Celery app, as for `celery -A`.")] = None,
    address: Annotated[str, typer.Option(help="Where to listen.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any that is free.")] = 8080,
) -> None:
    """Serve Conductor's REST API, at http://127.0.0.1:8080/api.

    Beyond loopback it needs a key and a secret, in ORCHESTRATOR_API_KEY and ORCHESTRATOR_API_SECRET.
    """
    from orchestrator.server.listening import listen

    if app:
        options.install_app(app)
    listen(address, port)
