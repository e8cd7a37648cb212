"""`orchestrator doctor`: whether Redis and the fleet can keep the guarantees."""

from typing import Annotated

import typer

from orchestrator.cli import terminal

_STYLES = {"ok": "green", "unknown": "yellow", "trouble": "red"}


def doctor(as_json: Annotated[bool, typer.Option("--json", help="Print the findings as JSON.")] = False) -> None:
    """Check Redis's settings, replica and memory, the workers and the queues. Exits with 1 on trouble."""
    from orchestrator.api import current_engine
    from orchestrator.engine.records import examine

    findings = list(examine(current_engine(), terminal.duration))
    if as_json:
        terminal.emit([finding._asdict() for finding in findings])
    else:
        for level, subject, text in findings:
            line = terminal.safe(f"{level:8}", _STYLES[level]) + terminal.safe(f"{subject:12} {text}")
            terminal.console(stderr=False).print(line, soft_wrap=True)
    raise typer.Exit(any(finding.level == "trouble" for finding in findings))
