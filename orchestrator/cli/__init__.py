"""The `orchestrator` command. Standard output is JSON; everything for people goes to standard error."""

import importlib.metadata
import os
import signal
import sys
from typing import Annotated

import typer

from orchestrator.cli import dashboard, definitions, doctor, local, operations, options, registry, runs, serve, terminal
from orchestrator.errors import OrchestratorError

REFUSED = 2

cli = typer.Typer(
    help="Fork/join workflows on Celery and Redis. All but run, check and explain use REDIS_URL, or --app.",
    context_settings={"max_content_width": 120},
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _print_version(is_asked: bool) -> None:
    if is_asked:
        print(importlib.metadata.version("celery-orchestrator"))
        raise typer.Exit


@cli.callback()
def _choose_app(
    context: typer.Context,
    app: Annotated[
        str | None,
        typer.Option(
            "--app", "-A", metavar="APP", envvar="CELERY_APP", help="Your own Celery app, as for `celery -A`."
        ),
    ] = None,
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    if not app or context.invoked_subcommand in ("check", "explain"):
        return
    os.environ["CELERY_APP"] = app  # `dashboard` hands it to Flower, and `run` to its worker
    if context.invoked_subcommand not in ("dashboard", "run"):
        options.install_app(app)


cli.command()(local.run)
for _command in (
    definitions.check,
    definitions.explain,
    definitions.register,
    registry.workflows,
    registry.unregister,
    runs.start,
):
    cli.command()(_command)
cli.command("list")(runs.list_runs)
for _operation in (
    runs.show,
    operations.pause,
    operations.resume,
    operations.cancel,
    operations.retry,
    runs.signal,
    operations.delete,
    doctor.doctor,
    serve.serve,
):
    cli.command()(_operation)
cli.command(context_settings=dashboard.FLOWER_OPTIONS)(dashboard.dashboard)


def main() -> None:
    for ending in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, lambda number, _: sys.exit(128 + number))  # so that `finally` blocks run
    try:
        cli(prog_name="orchestrator")
    except OrchestratorError as error:
        for line in str(error).splitlines():
            terminal.say(f"error: {line}", "red")
        sys.exit(REFUSED)
