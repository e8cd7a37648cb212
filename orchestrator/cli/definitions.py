"""Commands on definitions."""

from pathlib import Path
from typing import Annotated

import typer

from orchestrator import dialects
from orchestrator.cli import options, terminal


def _described(one: dialects.Loaded) -> str:
    if isinstance(one, dialects.LoadedWorkflow):
        return f"workflow {one.name}, version {one.plan.version} ({one.source.dialect})"
    return f"{'task definition' if one.kind == 'task' else one.kind} {one.name}"


def check(paths: options.Paths, dialect: options.Dialect = None) -> None:
    """Validate definitions offline, and report every problem."""
    loaded = dialects.load(paths, dialect)
    options.warn(loaded)
    for one in loaded:
        terminal.say(f"ok: {_described(one)}", "green")


def explain(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="Or a canvas as module:attribute.")],
    dialect: options.Dialect = None,
) -> None:
    """Print the chains and chords that a workflow compiles to."""
    from orchestrator.cli.outline import outline

    main, _ = options.load_main(file, dialect)
    terminal.console(stderr=False).print(outline(main.plan))


def register(paths: options.Paths, dialect: options.Dialect = None) -> None:
    """Store workflows, canvases, Conductor task definitions and Twinit scripts."""
    loaded = dialects.load(paths, dialect)
    options.warn(loaded)
    from orchestrator import api

    api.store(api.current_engine(), loaded)
    for one in loaded:
        terminal.say(f"registered {_described(one)}")
