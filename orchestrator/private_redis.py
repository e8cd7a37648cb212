"""A Redis server that only this user can reach, in a process group that ends with this process however it ends."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, Self

from orchestrator.errors import StoreUnavailable

_START_SECONDS = 20
_LONGEST_SOCKET_PATH = 100
# It reads a pipe that only this process holds, so it also cleans up after a `kill -9`.
_WATCHER = 'read -r _; rm -rf -- "$1"; kill -s KILL 0'


def find_server() -> str:
    if found := shutil.which("redis-server") or shutil.which("valkey-server"):
        return found
    raise StoreUnavailable(
        "neither redis-server nor valkey-server is on PATH; install one, as with "
        "`apt-get install redis-server` or `brew install redis`"
    )


class PrivateRedis:
    def __enter__(self) -> Self:
        server = find_server()
        is_short = len(tempfile.gettempdir()) < _LONGEST_SOCKET_PATH - 40
        self.folder = Path(tempfile.mkdtemp(prefix="orchestrator-", dir=None if is_short else "/tmp"))
        self._socket = self.folder / "redis.sock"
        self.url = f"redis+socket://{self._socket}"
        watcher = ["sh", "-c", _WATCHER, "sh", str(self.folder)]
        self._processes = [subprocess.Popen(watcher, stdin=subprocess.PIPE, process_group=0)]
        try:
            log = self.folder / "redis.log"
            options = ["--port", "0", "--unixsocket", str(self._socket), "--unixsocketperm", "700", "--save", ""]
            with log.open("wb") as output:
                redis = self.spawn([server, *options, "--dir", str(self.folder)], output)
            self._await_start(redis, log)
        except BaseException:
            self.__exit__()
            raise
        return self

    def spawn(
        self, command: Sequence[str], output: IO[Any], env: Mapping[str, str] | None = None
    ) -> subprocess.Popen[bytes]:
        """Start a process that ends, with all of its own, when Redis does."""
        group = self._processes[0].pid
        process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, env=env, process_group=group
        )
        self._processes.append(process)
        return process

    def _await_start(self, redis: subprocess.Popen[bytes], log: Path) -> None:
        deadline = time.monotonic() + _START_SECONDS
        while redis.poll() is None and time.monotonic() < deadline:
            with socket.socket(socket.AF_UNIX) as probe:
                if probe.connect_ex(str(self._socket)) == 0:
                    return
            time.sleep(0.01)
        raise StoreUnavailable(f"the private Redis did not start: {log.read_text(errors='replace')[-500:]}")

    def __exit__(self, *_: object) -> None:
        with suppress(ProcessLookupError):
            os.killpg(self._processes[0].pid, signal.SIGKILL)
        for process in self._processes:
            with process:  # closes its pipe and waits for it
                pass
        shutil.rmtree(self.folder, ignore_errors=True)
