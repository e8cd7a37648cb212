"""The command that serves the dashboard."""

from typing import Annotated

import typer

FLOWER_OPTIONS = {"allow_extra_args": True, "ignore_unknown_options": True}


def dashboard(
    context: typer.Context,
    app: Annotated[
        str, typer.Option("--app", "-A", envvar="CELERY_APP", help="Your own Celery app, as `celery -A` takes it.")
    ] = "orchestrator",
) -> None:
    """Serve Flower with a Runs tab, at http://127.0.0.1:5555/runs.

    Every other option is Flower's, such as --port, --address, --basic-auth, --url-prefix and --read-only.
    Its FLOWER_* variables and flowerconfig.py apply too. Beyond loopback it needs a login.
    """
    from orchestrator.dashboard.server import serve

    serve(app, context.args)
