"""Whether Redis and the fleet can keep the guarantees."""

from collections.abc import Callable, Iterator

from orchestrator.engine.records.measuring import polled_queues
from orchestrator.engine.runtime.engine import Engine
from orchestrator.engine.runtime.routing import queue_of
from orchestrator.errors import StoreUnavailable
from orchestrator.store import growth, server
from orchestrator.store.backlogs import Backlog
from orchestrator.store.server import Finding
from orchestrator.store.workers import Profile

_STALLED_MS = 5 * 60 * 1000
_IGNORED_MS = 15 * 1000  # by then a lost message has been sent again
_NEARLY_FULL = 0.9
_NOTICE_MS = 7 * growth.DAY

Duration = Callable[[int], str]  # milliseconds, in words


def examine(engine: Engine, duration: Duration) -> Iterator[Finding]:
    connection = engine.connection
    try:
        info = server.facts(connection)
        yield (kind := server.of_kind(info, connection.address))
        if kind.level == "ok":
            engine.catalog.generation()
            yield from server.of_safety(connection, info)
            yield from _of_memory(engine, info, duration)
            yield from _of_fleet(engine, duration)
            yield from _of_pollers(engine, duration)
    except StoreUnavailable as error:
        yield Finding("trouble", "redis", str(error))


def _megabytes(size: float) -> str:
    return f"{size / 2**20:,.0f} MB"


def _of_memory(engine: Engine, info: dict[str, str], duration: Duration) -> Iterator[Finding]:
    used, most = int(info.get("used_memory", 0)), int(info.get("maxmemory", 0))
    if used:
        text = f"{_megabytes(used)} used" + (f" of {_megabytes(most)}" if most else "")
        yield Finding("trouble" if most and used > most * _NEARLY_FULL else "ok", "memory", text)
    else:
        yield Finding("unknown", "memory", "INFO does not say; watch that Redis stays under its `maxmemory`")
    if not (trend := growth.measure(engine.connection)):
        return

    def in_days(length: int) -> str:
        return f"{length / growth.DAY:,.0f} days" if length >= 2 * growth.DAY else duration(length)

    pace = f"at {trend.per_day:,.0f} runs a day of {trend.size / 1024:,.1f} KB, kept for {in_days(trend.retention)}"
    limit = most or int(info.get("total_system_memory", 0))
    left = trend.time_to_grow(limit - used) if limit else None
    if left is None:
        yield Finding("ok", "growth", f"{pace}, runs level off at {_megabytes(trend.level)}")
    else:
        full = "Redis" if most else "the memory of Redis's machine"
        when = f"will be full in {in_days(left)}" if left else "is full"
        text = f"{pace}, {full} {when}; runs would level off at {_megabytes(trend.level)}"
        yield Finding("trouble" if left < _NOTICE_MS else "ok", "growth", text)


def _of_fleet(engine: Engine, duration: Duration) -> Iterator[Finding]:
    workers, backlogs, now = engine.workers.live(), engine.workers.backlogs(), engine.connection.now()
    if not workers:
        yield Finding("trouble", "workers", "none is alive, so no step runs and no timer fires")
    ignored = [backlog for backlog in backlogs if now - backlog.since > _IGNORED_MS]
    for worker in workers:
        if cause := _why_not_consuming(engine, worker, ignored):
            yield Finding("trouble", "worker", f"{worker.name} has stopped consuming: {cause}")
        else:
            text = f"{worker.name}: slots {worker.slots}, tasks {len(worker.tasks)}, queues {', '.join(worker.queues)}"
            yield Finding("ok", "worker", text + ("; it is shutting down" if worker.is_stopping else ""))
    for backlog in backlogs:
        is_served = bool(engine.router.consumers(backlog.route))
        text = f"{queue_of(backlog.route)}: {backlog.steps:,} waiting"
        yield (
            Finding("ok", "queue", text)
            if is_served
            else Finding("trouble", "queue", f"{text}, and no worker consumes it")
        )
    if oldest := min(backlogs, key=lambda backlog: backlog.since, default=None):
        age = now - oldest.since
        text = f"{oldest.label} of run {oldest.run} has waited {duration(age)} on {queue_of(oldest.route)}"
        yield Finding("trouble" if age > _STALLED_MS else "ok", "oldest step", text)
    else:
        yield Finding("ok", "oldest step", "none is waiting for a worker")


def _of_pollers(engine: Engine, duration: Duration) -> Iterator[Finding]:
    for queue, load in polled_queues(engine).items():
        if load.waiting and not engine.offers.has_poller(queue):
            yield Finding("trouble", "polled task", f"{queue}: {load.waiting:,} waiting, and nobody polls for it")
        elif load.waiting or load.running:
            text, age = (
                f"{queue}: {load.running:,} with pollers, {load.waiting:,} waiting",
                int(load.longest_wait * 1000),
            )
            text += f", the first for {duration(age)}" if load.waiting else ""
            yield Finding("trouble" if age > _STALLED_MS else "ok", "polled task", text)


def _why_not_consuming(engine: Engine, worker: Profile, ignored: list[Backlog]) -> str | None:
    if worker.is_stopping:
        return None
    if worker.is_cut_off:
        return "it is cut off from its broker"
    if not worker.queues:
        return "it has no queue"
    for backlog in ignored if worker.is_starved else ():
        if worker.name in (one.name for one in engine.router.consumers(backlog.route)):
            return f"it has a free slot, and takes none of the steps that wait on {queue_of(backlog.route)}"
    return None
