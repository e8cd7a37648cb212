"""What becomes of a run after its end: it is packed, kept for the fleet's retention, and deleted."""

from orchestrator.settings import settings
from orchestrator.store import migration
from orchestrator.store.connection import Connection
from orchestrator.store.format.ids import Millis
from orchestrator.store.packing import Due, Packer
from orchestrator.store.transitions import Transitions

_TAKEN_MS = 120_000  # after which another worker packs what this one has taken


def own() -> int:
    """The milliseconds that this process is set to, up to the most that Lua counts exactly."""
    return min(int(settings().retention_seconds * 1000), 2**53)


def in_force(connection: Connection) -> int:
    """The milliseconds for which the workers keep a run, or this process would if there has been none."""
    return max(map(int, connection.command("HKEYS", f"{connection.prefix}retentions")), default=own())


def tidy(store: Transitions, worker: str) -> bool:
    """One batch of deleting and of packing. Returns whether more is due."""
    connection, lease = store.connection, int(settings().lease_seconds * 1000)
    until = Millis(connection.now() + _TAKEN_MS)
    request = {"worker": worker, "retention": own(), "lease": lease, "until_time": str(until)}
    reply = store.call("tidy", request, (), list[str])
    if reply.result:
        migration.index_correlation_ids(connection)  # which cannot read a packed run
        Packer(connection).pack_all(Due(reply.result, until))
    return reply.has_more
