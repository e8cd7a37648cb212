"""`orchestrator doctor`: whether Redis and the fleet can keep the guarantees."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Literal, NamedTuple

import typer

from orchestrator.cli import terminal
from orchestrator.errors import StoreUnavailable

if TYPE_CHECKING:
    from orchestrator.engine.runtime.engine import Engine

_STALLED_MS = 5 * 60 * 1000
_NEARLY_FULL = 0.9
_STYLES = {"ok": "green", "trouble": "red"}


class Finding(NamedTuple):
    level: Literal["ok", "trouble"]
    subject: str
    text: str


def _of_redis(engine: "Engine") -> Iterator[Finding]:
    lines = engine.connection.command("INFO").decode().splitlines()  # hosted servers often forbid CONFIG
    info = dict(line.split(":", 1) for line in lines if ":" in line)
    yield Finding("ok", "redis", f"version {info.get('redis_version')} at {engine.connection.address}")
    if info.get("aof_enabled") != "1":
        yield Finding("trouble", "persistence", "AOF is off, so a restart of Redis loses runs; set `appendonly yes`")
    elif info.get("aof_last_write_status", "ok") != "ok":
        yield Finding("trouble", "persistence", "Redis cannot write its AOF")
    else:
        yield Finding("ok", "persistence", "AOF is on")
    policy = info.get("maxmemory_policy", "unknown")
    if policy == "noeviction":
        yield Finding("ok", "eviction", policy)
    else:
        yield Finding("trouble", "eviction", f"{policy} lets Redis drop runs; set `maxmemory-policy noeviction`")
    used, most = int(info.get("used_memory", 0)), int(info.get("maxmemory", 0))
    level: Literal["ok", "trouble"] = "trouble" if most and used > most * _NEARLY_FULL else "ok"
    yield Finding(level, "memory", f"{used / 2**20:,.0f} MB used" + (f" of {most / 2**20:,.0f} MB" if most else ""))


def _of_fleet(engine: "Engine") -> Iterator[Finding]:
    from orchestrator.engine.runtime.routing import queue_of

    workers, backlogs = engine.workers.live(), engine.workers.backlogs()
    if not workers:
        yield Finding("trouble", "workers", "none is alive, so no step runs and no timer fires")
    for worker in workers:
        text = f"{worker.name}: slots {worker.slots}, tasks {len(worker.tasks)}, queues {', '.join(worker.queues)}"
        yield Finding("ok", "worker", text)
    for backlog in backlogs:
        queue = queue_of(backlog.route)
        is_served = bool(engine.router.consumers(backlog.route))
        text = f"{queue}: {backlog.steps:,} waiting" + ("" if is_served else ", and no worker consumes it")
        yield Finding("ok" if is_served else "trouble", "queue", text)
    if oldest := min(backlogs, key=lambda backlog: backlog.since, default=None):
        age = engine.connection.now() - oldest.since
        text = f"{oldest.label} of run {oldest.run} has waited {terminal.duration(age)} on {queue_of(oldest.route)}"
        yield Finding("trouble" if age > _STALLED_MS else "ok", "oldest step", text)
    else:
        yield Finding("ok", "oldest step", "none is waiting for a worker")


def doctor(as_json: Annotated[bool, typer.Option("--json", help="Print the findings as JSON.")] = False) -> None:
    """Check Redis's settings, the workers and the queues. Exits with 1 on trouble."""
    from orchestrator.api import current_engine

    engine, findings = current_engine(), list[Finding]()
    try:
        engine.catalog.generation()
        findings += [*_of_redis(engine), *_of_fleet(engine)]
    except StoreUnavailable as error:
        findings.append(Finding("trouble", "redis", str(error)))
    if as_json:
        terminal.emit([finding._asdict() for finding in findings])
    else:
        for level, subject, text in findings:
            line = terminal.safe(f"{level:8}", _STYLES[level]) + terminal.safe(f"{subject:12} {text}")
            terminal.console(stderr=False).print(line, soft_wrap=True)
    raise typer.Exit(any(finding.level == "trouble" for finding in findings))
