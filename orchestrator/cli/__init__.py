"""The `orchestrator` command. Standard output is JSON; everything for people goes to standard error."""

import signal
import sys

import typer

from orchestrator.cli import dashboard, definitions, doctor, local, runs, terminal
from orchestrator.errors import OrchestratorError

REFUSED = 2

cli = typer.Typer(
    help="Fork/join workflows on Celery and Redis. All but run, check and explain use the Redis at REDIS_URL.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
cli.command()(local.run)
for _command in (definitions.check, definitions.explain, definitions.register, runs.start):
    cli.command()(_command)
cli.command("list")(runs.list_runs)
for _operation in (runs.show, runs.cancel, runs.retry, runs.signal, doctor.doctor):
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
