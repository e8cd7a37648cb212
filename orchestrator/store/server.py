"""What Redis says of itself, and whether that keeps the guarantees."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Literal, NamedTuple

import redis

from orchestrator.store.connection import IN_CLUSTER_MODE, Connection
from orchestrator.store.replicas import KEY, LOST, State

OLDEST = (6, 2)


class Finding(NamedTuple):
    level: Literal["ok", "unknown", "trouble"]
    subject: str
    text: str


def facts(connection: Connection) -> dict[str, str]:
    """By INFO's names. Hosted servers often forbid CONFIG, and some users may not run INFO, so any may be missing."""
    found: dict[str, str] = {}
    if hello := connection.ask("HELLO", 2):
        said = {name.decode(): value for name, value in zip(hello[::2], hello[1::2], strict=True)}
        found = {f"redis_{name}": said[name].decode() for name in ("version", "mode") if name in said}
    lines = (connection.ask("INFO") or b"").decode(errors="replace").splitlines()
    return found | dict(line.split(":", 1) for line in lines if ":" in line)


def of_kind(info: dict[str, str], address: str) -> Finding:
    """Whether the engine can run on it at all."""
    version = info.get("redis_version", "unknown")
    if "cluster" in (info.get("redis_mode"), info.get("server_mode")) or info.get("cluster_enabled") == "1":
        return Finding("trouble", "redis", f"Redis at {address} {IN_CLUSTER_MODE}")
    with suppress(ValueError):
        if tuple(map(int, version.split(".")[:2])) < OLDEST:
            text = f"Redis {version} at {address} is too old; workflows need {OLDEST[0]}.{OLDEST[1]} or newer"
            return Finding("trouble", "redis", text)
    if info.get("role") == "slave":
        return Finding("trouble", "redis", f"Redis at {address} is a replica, which takes no writes; use its primary")
    return Finding("ok", "redis", f"version {version} at {address}")


def of_safety(connection: Connection, info: dict[str, str]) -> Iterator[Finding]:
    """Whether it would lose or evict runs."""
    with suppress(redis.ResponseError):
        connection.confirm()
    is_lost = connection.replicas.state is State.LOST or connection.ask("GET", connection.prefix + KEY) == LOST
    is_awaited = connection.replicas.state is State.AWAITED
    has_replica = is_awaited or any(name.startswith("slave") and "state=online" in info[name] for name in info)
    if is_lost:
        text = "it was lost or has fallen behind, so a failover can lose recorded work; bring it back"
        yield Finding("trouble", "replica", text)
    elif is_awaited:
        holders = f"{connection.replicas.awaited} replicas have" if connection.replicas.awaited > 1 else "a replica has"
        yield Finding("ok", "replica", f"work counts as recorded once {holders} it")
    elif connection.replicas.is_refused and (has_replica or "role" not in info):
        yield Finding("trouble", "replica", "Redis refuses WAIT, so a failover can lose recorded work; allow it")
    elif has_replica:
        yield Finding("ok", "replica", "it is not waited for, so a failover can lose the last writes")
    yield _of_persistence(info, has_replica and not is_lost)
    policy = info.get("maxmemory_policy")
    if policy is None:
        yield Finding("unknown", "eviction", "INFO does not say; make sure of `maxmemory-policy noeviction`")
    elif policy == "noeviction":
        yield Finding("ok", "eviction", policy)
    else:
        yield Finding("trouble", "eviction", f"{policy} lets Redis drop runs; set `maxmemory-policy noeviction`")


def _of_persistence(info: dict[str, str], has_replica: bool) -> Finding:
    if info.get("aof_enabled") == "1":
        if info.get("aof_last_write_status", "ok") != "ok":
            return Finding("trouble", "persistence", "Redis cannot write its AOF")
        return Finding("ok", "persistence", "AOF is on")
    if has_replica:
        return Finding("ok", "persistence", "a replica keeps a copy of the runs")
    if "aof_enabled" not in info:
        return Finding("unknown", "persistence", "INFO does not say; make sure of `appendonly yes`, or of a replica")
    text = "AOF is off and no replica has a copy, so a restart of Redis loses runs; set `appendonly yes`"
    return Finding("trouble", "persistence", text)
