"""What `doctor` would print, without the start of a process."""

from orchestrator import ready
from orchestrator.cli.terminal import duration
from orchestrator.engine.records import examine


def findings(url):
    return list(examine(ready.create_app(url).orchestrator, duration))


def troubles(fleet):
    return {subject: text for level, subject, text in findings(fleet.url) if level == "trouble"}
