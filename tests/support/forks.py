"""Starts `celery` and `orchestrator` as forks of a process that has done most of a start: importing their libraries."""

import itertools
import os
import signal
import subprocess
import sys
import tempfile
import threading
from multiprocessing import Pipe
from pathlib import Path

from tests.support.waiting import until

_PROGRAM = Path(__file__).with_name("fork_server.py")
_READ_AT_START = ("PYTHON", "LANG", "LC_", "TZ", "C_", "OTEL_")  # by Python, or by a library as it is imported


def _read_at_start(env):
    return {name: value for name, value in env.items() if name.startswith(_READ_AT_START)}


class Forks:
    def __init__(self, commands, env):
        self._commands, self._env = commands, env
        self._lock, self._numbers, self._server = threading.Lock(), itertools.count(), None

    def can_start(self, command, env):
        """gevent has to patch the libraries before they are imported."""
        is_known = any(list(command[: len(known)]) == known for known in self._commands)
        is_green = any("gevent" in str(word) for word in command)
        return is_known and not is_green and _read_at_start(env) == _read_at_start(self._env)

    def start(self, command, cwd, env, streams):
        """In a process group of its own. `streams` are the files of its standard input, output and error."""
        orders = list(map(str, command)), Path(cwd).absolute(), dict(env), streams
        return Fork(self, self.ask("start", orders))

    def run(self, command, env, timeout, cwd=".", input=""):
        """As `subprocess.run` with its output captured as text."""
        with tempfile.TemporaryDirectory() as folder:
            streams = [Path(folder, name) for name in ("input", "output", "error")]
            for stream, text in zip(streams, (input, "", ""), strict=True):
                stream.write_text(text)
            process = self.start(command, cwd, env, streams)
            try:
                process.wait(timeout)
            finally:
                process.kill()
            return subprocess.CompletedProcess(command, process.returncode, *(one.read_text() for one in streams[1:]))

    def ask(self, verb, subject):
        with self._lock:
            if not self._server:
                self._start_server()
            self._line.send((asked := next(self._numbers), verb, subject))
            while True:
                number, answer = self._line.recv()
                if number == asked:  # or it is for a test that was interrupted
                    return answer

    def _start_server(self):
        self._line, theirs = Pipe()
        with theirs:
            self._server = subprocess.Popen(
                [sys.executable, "-P", _PROGRAM, str(theirs.fileno())],
                env=self._env,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                process_group=0,  # so that it outlives ^C, after which its forks are still to be ended
            )

    def close(self):
        if self._server:
            self._server.kill()
            self._server.wait()
            self._line.close()


class Fork:
    """As much of `subprocess.Popen` as the tests use."""

    def __init__(self, forks, pid):
        self._forks, self._lock, self.pid, self.returncode = forks, threading.Lock(), pid, None

    def poll(self):
        with self._lock:
            if self.returncode is None:
                self.returncode = self._forks.ask("poll", self.pid)
        return self.returncode

    def wait(self, timeout=60):
        until(lambda: self.poll() is not None, timeout, what=f"process {self.pid} to end")
        return self.returncode

    def send_signal(self, number):
        if self.poll() is None:
            os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)
