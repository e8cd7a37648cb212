"""An HTTP server on loopback, with the answers that tests of HTTP steps need."""

import json
import socketserver
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def answer(self):
        url = urlsplit(self.path)
        sent = self.rfile.read(int(self.headers.get("Content-Length") or 0)).decode()
        body = sent or None
        with suppress(ValueError):
            body = json.loads(sent)
        request = {
            "method": self.command,
            "path": url.path,
            "query": dict(parse_qsl(url.query, keep_blank_values=True)),
            "headers": {name.lower(): value for name, value in self.headers.items()},
            "body": body,
        }
        self.server.requests.append(request | {"at": time.time(), "port": self.client_address[1]})
        route, _, argument = url.path.lstrip("/").partition("/")
        if custom := self.server.routes.get(url.path):
            self.send(*custom(request))
        elif route == "status":
            self.send(int(argument), {"status": int(argument)})
        elif route == "users":
            self.send(200, {"id": int(argument), "name": f"User {argument}"})
        else:
            self.send(200, request)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = answer

    def send(self, status, body, headers=None):
        payload = body if isinstance(body, bytes) else json.dumps(body).encode()
        with suppress(ConnectionError):
            self.send_response(status)
            for name, value in ({"Content-Type": "application/json"} | (headers or {})).items():
                self.send_header(name, value)
            self.send_header("Content-Length", str(len(payload)))
            self.end_headers()
            self.wfile.write(payload)

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    """/status/N and /users/N answer as they read; any other path echoes the request, unless `routes` has it."""

    request_queue_size = 256

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests = []
        self.routes = {}  # a path, and a function from the request to (status, body[, headers])

    def handle_error(self, *_):
        pass


@contextmanager
def serving():
    with Server() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


class Dripping(socketserver.BaseRequestHandler):
    def handle(self):
        self.request.recv(65536)
        self.server.asked.set()
        with suppress(OSError):
            self.request.sendall(self.server.opening)
            while not self.server.closing.wait(0.02):
                self.request.sendall(b"0")


@contextmanager
def dripping(opening):
    """A server that answers with these bytes, and then with one more at a time for ever."""
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Dripping) as server:
        server.opening, server.asked, server.closing = opening, threading.Event(), threading.Event()
        server.address = f"127.0.0.1:{server.server_address[1]}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.closing.set()
            server.shutdown()
