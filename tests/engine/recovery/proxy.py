"""A TCP proxy in front of a test's Redis, which breaks the connections that carry chosen requests."""

import socket
import socketserver
import threading
from contextlib import contextmanager, suppress
from enum import Enum, auto


class Break(Enum):
    REQUEST = auto()  # the connection closes before Redis has the request
    REPLY = auto()  # Redis applies the request, and the connection closes in place of the reply
    SILENCE = auto()  # the connection stays open and carries nothing more


class _Link(socketserver.BaseRequestHandler):
    def handle(self):
        self.fate = None
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.server.redis_port)) as redis:
            for end in (redis, self.request):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
            threading.Thread(target=self.pass_replies, args=(redis,), daemon=True).start()
            try:
                self.pass_requests(redis)
            finally:
                redis.shutdown(socket.SHUT_RDWR)

    def pass_requests(self, redis):
        while request := self.request.recv(1 << 20):
            with self.server.lock:
                self.fate = self.fate or self.server.judge(request)
            if self.fate is Break.REQUEST:
                return
            if self.fate is not Break.SILENCE:
                redis.sendall(request)

    def pass_replies(self, redis):
        with suppress(OSError):
            while (reply := redis.recv(1 << 20)) and self.fate is not Break.REPLY:
                self.request.sendall(reply)
        with suppress(OSError):
            self.request.shutdown(socket.SHUT_RDWR)


class Proxy(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 128

    def __init__(self, redis_port):
        super().__init__(("127.0.0.1", 0), _Link)
        self.redis_port, self.lock = redis_port, threading.Lock()
        self.url = f"redis://127.0.0.1:{self.server_address[1]}/0"
        self.mend()

    def mend(self):
        self.judge = lambda request: None  # a function from a request's bytes to a Break, or None to let it pass

    def break_once(self, how, *words):
        """Break the next request that has all the words. Returns an event that is set when it has come."""
        broken = threading.Event()

        def judge(request):
            if not broken.is_set() and all(word.encode() in request for word in words):
                broken.set()
                return how
            return None

        self.judge = judge
        return broken


@contextmanager
def proxying(fleet):
    with Proxy(fleet.port) as proxy:
        threading.Thread(target=proxy.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield proxy
        finally:
            proxy.shutdown()
