"""An address in front of a Redis, whose traffic can be held up, or sent to another while old connections hang."""

import socket
import threading
from contextlib import suppress


class Relay:
    def __init__(self, target):
        self.target, self._era, self._ends = target, 0, []
        self._flowing = threading.Event()
        self._flowing.set()
        self._listener = socket.create_server(("127.0.0.1", 0), backlog=256)
        self.port = self._listener.getsockname()[1]
        self.url = f"redis://127.0.0.1:{self.port}/0"
        threading.Thread(target=self._serve, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._era += 1
        self.release()
        for end in [self._listener, *self._ends]:
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
            end.close()

    def hold(self):
        self._flowing.clear()

    def release(self):
        self._flowing.set()

    def silence(self, target=None):
        """The connections that are open stay so, and carry nothing more. New ones go to `target`."""
        self.target, self._era = target or self.target, self._era + 1

    def _serve(self):
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                era = self._era
                try:
                    server = socket.create_connection(("127.0.0.1", self.target))
                except OSError:
                    client.close()
                    continue
                self._ends += client, server
                for ends in ((client, server), (server, client)):
                    threading.Thread(target=self._carry, args=(*ends, era), daemon=True).start()

    def _carry(self, source, sink, era):
        with suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
            while (data := source.recv(1 << 16)) and self._flowing.wait() and era == self._era:
                sink.sendall(data)
        if era == self._era:
            with suppress(OSError):
                sink.shutdown(socket.SHUT_RDWR)
