"""What takes the place of a task or an HTTP endpoint in a test."""

import inspect
import threading
from collections.abc import Sequence
from typing import Any, NoReturn

from orchestrator.actions import http
from orchestrator.plan import Fault
from orchestrator.values import dumps, from_python

HANG = object()


class Hangs:
    """The stand-ins that are waiting for a retry of their run, or for the test to end."""

    def __init__(self) -> None:
        self.count = 0
        self._over = threading.Event()
        self._lock = threading.Lock()

    def wait(self) -> NoReturn:
        with self._lock:
            self.count += 1
            over = self._over
        over.wait()
        raise Fault("the stand-in hung until the test gave up on it")

    def give_up(self, *, for_good: bool = False) -> None:
        """End those that hang now, as restarting their worker would."""
        with self._lock:
            self._over.set()
            if not for_good:
                self.count, self._over = 0, threading.Event()


class Standin:
    """Gives its outcomes in turn, and the last one from then on. `calls` has what it was called with."""

    def __init__(self, outcomes: Sequence[Any], hangs: Hangs) -> None:
        self._hangs = hangs
        self.calls: list[Any] = []
        self._outcomes = outcomes or [{}]
        self._lock = threading.Lock()

    def _next(self, call: Any) -> Any:
        with self._lock:
            outcome = self._outcomes[min(len(self.calls), len(self._outcomes) - 1)]
            self.calls.append(call)
        if outcome is HANG:
            self._hangs.wait()
        if isinstance(outcome, BaseException) or (isinstance(outcome, type) and issubclass(outcome, BaseException)):
            raise outcome
        return outcome

    def run_task(self, *args: Any, **kwargs: Any) -> Any:
        outcome = self._next(list(args) if args else kwargs)
        if not callable(outcome):
            return outcome
        takes = inspect.signature(outcome).parameters
        takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in takes.values())
        return outcome(*args, **{key: value for key, value in kwargs.items() if takes_any or key in takes})

    def answer(self, request: http.Request) -> http.Response:
        try:
            outcome = self._next(request)
            outcome = outcome(request) if callable(outcome) else outcome
        except OSError as error:
            raise Fault(f"{request} failed: {error!r}", kind="http") from None
        status, body, *rest = outcome if isinstance(outcome, tuple) else (200, outcome)
        content_type, content = _encoded(body)
        given = rest[0] if rest else {}
        headers = given if "content-type" in map(str.lower, given) else {"Content-Type": content_type} | given
        return http.Response(
            status=status,
            reason="OK" if status == 200 else "",
            headers={name: [value] for name, value in headers.items()},
            content=content,
        )


def _encoded(body: Any) -> tuple[str, bytes]:
    if isinstance(body, bytes):
        return "application/octet-stream", body
    if isinstance(body, str):
        return "text/plain", body.encode()
    return "application/json", dumps(from_python(body, "the stand-in's answer"))
