"""A command on a pseudo-terminal."""

import os
import pty
import re
import subprocess
import threading
from contextlib import contextmanager, suppress

_STYLE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")


class Screen:
    def __init__(self, process, device):
        self.process, self.written = process, b""
        self.reader = threading.Thread(target=self._read, args=(device,))
        self.reader.start()

    def _read(self, device):
        with suppress(OSError), os.fdopen(device, "rb", 0) as stream:  # Linux ends a pty with an error
            while chunk := stream.read(65536):
                self.written += chunk

    @property
    def text(self):
        """All that was written so far, without colours and cursor movements."""
        return _STYLE.sub("", self.written.decode(errors="replace"))

    def wait(self):
        status = self.process.wait(60)
        self.reader.join()
        return status

    def last_row(self, name):
        return [line for line in self.text.splitlines() if line.split()[:1] == [name]][-1]


@contextmanager
def on_terminal(command, env):
    ours, theirs = pty.openpty()
    size = {"TERM": "xterm-256color", "COLUMNS": "100", "LINES": "40"}
    with subprocess.Popen(command, env=env | size, stdin=theirs, stdout=theirs, stderr=theirs) as process:
        os.close(theirs)
        try:
            yield Screen(process, ours)
        finally:
            process.kill()
