"""What lua/lib/counts.lua has counted of all runs, and which runs are under way."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from math import inf

from orchestrator.record import Ends, RunStatus
from orchestrator.store import listing, pipeline
from orchestrator.store.connection import Connection
from orchestrator.values import loads

BOUNDS = (10, 50, 250, 1000, 5000, 15000, 60000, 300000, 1800000, 3600000, 21600000, 86400000)  # milliseconds
MOST_NAMES = 1000
OTHER = "(other)"


def no_ends() -> Ends:
    return Ends(Counter(), dict.fromkeys([*(bound / 1000 for bound in BOUNDS), inf], 0), 0)


def ends(connection: Connection) -> tuple[dict[str, Ends], dict[str, Ends]]:
    """Those of runs by workflow, and of steps by task."""
    found: dict[str, dict[str, Ends]] = {"run": defaultdict(no_ends), "step": defaultdict(no_ends)}
    for field, number in dict(pipeline.scan_hash(connection, f"{connection.prefix}metrics")).items():
        kind, status, bucket, name = field.decode().split(" ", 3)
        one = found[kind][name]
        if bucket == "sum":
            found[kind][name] = one._replace(seconds=int(number) / 1000)
            continue
        one.statuses[status] += int(number)
        if bucket != "-":
            one.durations[float(bucket) / 1000] += int(number)
    return dict(found["run"]), dict(found["step"])


def started(connection: Connection, status: RunStatus) -> Iterator[tuple[str, int]]:
    """The workflow and the start time of each run that has a status."""
    for page in listing.pages(connection, f"{connection.prefix}runs:status:{status}"):
        names = connection.command("HMGET", f"{connection.prefix}run-names", *page)
        yield from ((loads(listed)[0], time) for listed, time in zip(names, page.values(), strict=True) if listed)
