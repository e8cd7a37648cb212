"""The arguments that several commands share."""

import sys
from pathlib import Path
from typing import Annotated

import typer

import orchestrator
from orchestrator import dialects
from orchestrator.cli import terminal
from orchestrator.dialects import files
from orchestrator.errors import InvalidDefinition, Refused
from orchestrator.values import Json

Paths = Annotated[
    list[Path], typer.Argument(metavar="PATH...", help="Files, folders, or canvases as module:attribute.")
]
RunId = Annotated[str, typer.Argument(metavar="RUN", help="A run's id.")]
Input = Annotated[
    str | None, typer.Option("--input", metavar="JSON|@FILE", help="The run's input; @- reads standard input.")
]
Dialect = Annotated[str | None, typer.Option(help="The file's format, where its content does not tell.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print the whole record as JSON.")]
Wait = Annotated[bool, typer.Option("--wait", help="Follow the run to its end.")]


def install_app(name: str) -> None:
    from celery.app.utils import find_app

    try:
        orchestrator.install(find_app(name))
    except (ImportError, AttributeError) as error:
        raise Refused(f"cannot load the Celery app {name!r}: {error}") from None


def read_value(given: str, option: str) -> Json:
    try:
        if given.startswith("@") and given != "@-":
            return files.read_document(Path(given[1:]), "max_value_bytes")
        return files.parse_json(sys.stdin.buffer.read().decode("utf-8-sig", "replace") if given == "@-" else given)
    except InvalidDefinition as error:
        source = given[1:] if given.startswith("@") else option
        raise Refused(f"{error.problems[0]._replace(file=source)}{_hint(given)}") from None


def _hint(given: str) -> str:
    if given.lstrip()[:1] in '@{["':
        return ""
    return f"; did you mean @{given}?" if given.endswith(files.SUFFIXES) else "; text goes in double quotes: '\"...\"'"


def read_input(given: str | None) -> tuple[Json, ...]:
    """The arguments of a start that follow its workflow. To a canvas, no input is not the same as an empty one."""
    return () if given is None else (read_value(given, "--input"),)


def warn(loaded: list[dialects.Loaded]) -> None:
    for warning in dialects.warnings_of(loaded):
        terminal.say(f"warning: {warning}", "yellow")


def load_main(file: Path, dialect: str | None) -> tuple[dialects.LoadedWorkflow, list[dialects.Loaded]]:
    """The workflow that a file starts, and all that the file holds."""
    if file.is_dir():
        raise Refused(f"{file} is a folder; name one workflow's file")
    loaded = dialects.load([file], dialect)
    main = next((one for one in loaded if isinstance(one, dialects.LoadedWorkflow)), None)
    if main is None:
        raise Refused(f"{file} holds no workflow")
    warn(loaded)
    return main, loaded
