"""Scripts run in helper processes, which have no environment and can be stopped whatever they are doing."""

import os
import queue
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path

from orchestrator.plan import Fault
from orchestrator.settings import past_limit, settings
from orchestrator.values import Json, dumps, loads

_PROGRAM = str(Path(__file__).with_name("sandbox_process.py"))
_KEPT_IDLE = 8
_WAIT_FOR_IDLE_SECONDS = 0.05


class _Process:
    def __init__(self) -> None:
        limits = settings()
        library_path = os.pathsep.join(sys.path)
        arguments = [library_path, str(limits.max_script_seconds), str(limits.max_script_bytes)]
        self._popen = subprocess.Popen(
            [sys.executable, "-I", "-S", _PROGRAM, *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env={},
        )

    def is_alive(self) -> bool:
        return self._popen.poll() is None

    def ask(self, head: Json, payload: bytes) -> tuple[bytes, bytes]:
        """Send two lines, and return the answer's verb and JSON."""
        assert self._popen.stdin and self._popen.stdout
        with suppress(BrokenPipeError):
            self._popen.stdin.write(b"%s\n%s\n" % (dumps(head), payload))
            self._popen.stdin.flush()
        line = self._popen.stdout.readline()
        if not line.endswith(b"\n"):
            if self._popen.wait() == -signal.SIGPROF:
                raise Fault(past_limit("the script's computing time", "max_script_seconds"), kind="limit")
            raise _out_of_memory()
        verb, _, answer = line.partition(b" ")
        return verb, answer

    def stop(self) -> None:
        self._popen.kill()
        with suppress(BrokenPipeError), self._popen:
            pass


def _out_of_memory() -> Fault:
    return Fault(past_limit("the script's memory", "max_script_bytes"), kind="limit")


class _Pool:
    """Most scripts take under a millisecond, so a caller waits a moment for an idle process before it adds one."""

    def __init__(self) -> None:
        self._idle: queue.LifoQueue[_Process] = queue.LifoQueue()
        self._growing = threading.Lock()
        self._is_used = False

    def take(self) -> _Process:
        with self._growing:
            patience, self._is_used = _WAIT_FOR_IDLE_SECONDS if self._is_used else 0, True
            with suppress(queue.Empty):
                while not (process := self._idle.get(timeout=patience)).is_alive():
                    process.stop()
                return process
            return _Process()

    def give_back(self, process: _Process) -> None:
        if self._idle.qsize() < _KEPT_IDLE:
            self._idle.put(process)
        else:
            process.stop()


@cache
def _pool(process: int) -> _Pool:
    return _Pool()


def run(head: Json, data: Json, *, kind: str, serve: Callable[[Json], Json] | None = None) -> Json:
    """Run a script. `serve` answers what it asks of the outside; an error in it becomes a Fault of `kind`."""
    payload = dumps(data)
    pool = _pool(os.getpid())
    process = pool.take()
    try:
        verb, answer = process.ask(head, payload)
        while verb == b"ask" and serve:
            verb, answer = process.ask(None, dumps(serve(loads(answer))))
        if verb == b"full":
            raise _out_of_memory()
    except BaseException:
        process.stop()
        raise
    pool.give_back(process)
    if len(answer) > settings().max_value_bytes:
        raise Fault(past_limit("the script's result", "max_value_bytes"), kind="limit")
    if verb == b"error":
        raise Fault(loads(answer), kind=kind)
    return loads(answer)
