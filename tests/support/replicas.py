"""Fleets whose Redis has a replica, and sentinels."""

from contextlib import suppress

import redis

from orchestrator.private_redis import find_server
from tests.support.fleet import Fleet
from tests.support.ports import free_port
from tests.support.waiting import until

NAME = "main"


def start_server(fleet, port, *options):
    """Another Redis, with files of its own."""
    (folder := fleet.folder / f"redis-{port}").mkdir(exist_ok=True)
    address = ["--bind", "127.0.0.1", "--port", str(port), "--dir", str(folder)]
    server = fleet.spawn(
        [find_server(), *address, "--save", "", "--repl-diskless-sync-delay", "0", *fleet.durability, *options]
    )
    server.port = port
    until(lambda: "Ready to accept" in server.log.read_text(), what="Redis")
    return server


def add_replica(fleet, through=None):
    """One that has caught up, and gets its stream from the fleet's Redis or through another port."""
    fleet.client.config_set("repl-diskless-sync-delay", 0)
    count = fleet.client.info("replication")["connected_slaves"] + 1
    replica = start_server(fleet, free_port(), "--replicaof", "127.0.0.1", str(through or fleet.port))
    replica.client = redis.Redis(host="127.0.0.1", port=replica.port, retry=None)
    await_replica(fleet.client, count)
    return replica


def await_replica(primary, count=1):
    def has_confirmed():
        return primary.pipeline(transaction=False).publish("replica", "").wait(count, 200).execute()[1] >= count

    until(has_confirmed, timeout=120, what="the replica")


class Watched(Fleet):
    """`redis` is the primary, `client` is connected to it, and `url` names the sentinels."""

    server_options, sentinel_lines, login, sentinel_login = (), (), {}, {}

    def __init__(self, folder, sentinels=1, **options):
        super().__init__(folder, **options)
        self.sentinel_ports = [free_port() for _ in range(sentinels)]
        self.url = self.env["REDIS_URL"] = ";".join(f"sentinel://127.0.0.1:{port}/0" for port in self.sentinel_ports)
        self.client = self.connect(self.port, self.login)

    def connect(self, port, login):
        return redis.Redis(host="127.0.0.1", port=port, retry=None, **login)

    def start_server(self, port, *options):
        return start_server(self, port, *self.server_options, *options)

    def start_redis(self):
        self.redis = self.start_server(self.port)
        self._start_replica(free_port())
        self.sentinels = [self._start_sentinel(port) for port in self.sentinel_ports]
        self.watcher = self.connect(self.sentinel_ports[-1], self.sentinel_login)

    def _start_replica(self, port):
        self.replica = self.start_server(port, "--replicaof", "127.0.0.1", str(self.port))
        await_replica(self.client)

    def listening(self, port):
        return [f"port {port}"]

    def _start_sentinel(self, port):
        # A failover comes only when it is asked for, however slow the machine.
        watch = [f"monitor {NAME} 127.0.0.1 {self.port} 1", f"down-after-milliseconds {NAME} 600000"]
        watch.append(f"failover-timeout {NAME} 20000")
        lines = ["bind 127.0.0.1", *self.listening(port), *(f"sentinel {line}" for line in watch), *self.sentinel_lines]
        (settings := self.folder / f"sentinel-{port}.conf").write_text("\n".join(lines) + "\n")
        sentinel = self.spawn([find_server(), str(settings), "--sentinel"])
        until(lambda: "+slave" in sentinel.log.read_text(), timeout=60, what="a sentinel")
        return sentinel

    def promote(self):
        """Have a sentinel make the replica the primary, whether or not the old one is alive. Returns the old one."""

        def is_promoted():
            seen = self.watcher.sentinel_master(NAME)
            if seen["port"] != self.replica.port and "failover_in_progress" not in seen["flags"]:
                with suppress(redis.ResponseError):  # it has yet to hear from the replica
                    self.watcher.execute_command("SENTINEL", "FAILOVER", NAME)
            return seen["port"] == self.replica.port

        until(is_promoted, timeout=120, what="the failover")
        old, self.redis, self.port = self.redis, self.replica, self.replica.port
        self.client = self.connect(self.port, self.login)
        return old

    def fail_over(self):
        """Kill the primary, and bring it back as a replica of the one that has taken over."""
        self.kill(self.redis)
        self._start_replica(self.promote().port)
