"""How Redis's memory will grow if runs keep coming as they have."""

from typing import NamedTuple

from orchestrator.store.connection import Connection
from orchestrator.store.retention import in_force
from orchestrator.store.run_hash import RunHash

DAY = 24 * 3600 * 1000
_LEAST_WINDOW = 3600 * 1000  # so that a new deployment's first burst is not taken to go on all day
_SAMPLE = 100
_POINTS = 60
_PACKED_BY = 60_000  # after its end
_LISTED_BYTES = 800  # a run's places in the lists, and a small result


class Trend(NamedTuple):
    per_day: float
    size: float  # of a run that has ended, in bytes
    retention: int
    leaving: list[int]  # how many of today's runs will have gone, at evenly spaced times over one retention

    @property
    def level(self) -> float:
        """The bytes of runs, once as many go as come."""
        return self.per_day * self.retention / DAY * self.size

    def time_to_grow(self, room: int) -> int | None:
        """Milliseconds until runs take so many more bytes than they do now, if they ever will."""
        step, before = self.retention / len(self.leaving), 0.0
        for point, gone in enumerate(self.leaving, 1):
            grown = (self.per_day * point * step / DAY - gone) * self.size
            if grown >= room:
                return int((point - (grown - room) / (grown - before)) * step) if room > 0 else 0
            before = grown
        return None


def measure(connection: Connection) -> Trend | None:
    """From the last day's runs. There is none until two have ended, or if this user may not ask for their sizes."""
    prefix, now, retention = connection.prefix, connection.now(), in_force(connection)
    runs = f"{prefix}runs"
    newest = (("ended", now - _PACKED_BY), ("ended", "+inf"), ("expiring", "+inf"))
    samples = (
        connection.command("ZREVRANGEBYSCORE", prefix + one, until, 0, "LIMIT", 0, _SAMPLE) for one, until in newest
    )
    sample = next((found for found in samples if len(found) > 1), ())
    sizes = sorted(filter(None, (RunHash(connection, run.decode()).memory() for run in sample)))
    first = connection.command("ZRANGE", runs, 0, 0, "WITHSCORES")
    if len(sizes) < 2 or not first:
        return None
    window = min(max(now - int(first[1]), _LEAST_WINDOW), DAY, retention)
    per_day = connection.command("ZCOUNT", runs, now - window, "+inf") * DAY / window
    times = (now - retention + retention * point // _POINTS for point in range(1, _POINTS + 1))
    leaving = [connection.command("ZCOUNT", runs, "-inf", time) for time in times]
    return Trend(per_day, _mean_size(sizes, per_day) + _LISTED_BYTES, retention, leaving)


def _mean_size(ascending: list[int], per_day: float) -> float:
    """The largest may be the day's one batch, so it is not taken to come again with every sample's worth of runs."""
    *others, largest = ascending
    usual = sum(others) / len(others)
    return usual + (largest - usual) / max(per_day, len(ascending))
