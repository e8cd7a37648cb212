"""Commands on the workflows that are registered."""

from typing import Annotated

import typer

import orchestrator
from orchestrator.cli import terminal


def workflows(as_json: Annotated[bool, typer.Option("--json", help="Print them as JSON.")] = False) -> None:
    """List the registered workflows, with their versions, inputs and descriptions."""
    found = orchestrator.list_workflows()
    if as_json:
        terminal.emit([one._asdict() for one in found])
        return
    rows = (
        [one.name, ", ".join(one.versions), ", ".join(one.inputs), " ".join(one.description.split())] for one in found
    )
    terminal.table(["WORKFLOW", "VERSIONS", "INPUTS", "DESCRIPTION"], rows)


def unregister(
    name: Annotated[str, typer.Argument(metavar="NAME", help="A registered workflow.")],
    version: Annotated[str | None, typer.Option(help="By default all.")] = None,
) -> None:
    """Take a workflow out of the registry. Runs under way are untouched."""
    versions = orchestrator.unregister(name, version)
    terminal.say(f"unregistered {name}, version {', '.join(versions)}" if versions else "it was unregistered already")
