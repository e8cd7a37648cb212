"""Waiting until a replica has what Redis has just done, so that a failover cannot undo it."""

import logging
import os
import re
import time
from collections.abc import Callable
from contextlib import suppress
from enum import Enum, auto
from math import inf
from secrets import token_hex
from typing import Any

import redis

from orchestrator.store.links import Link

logger = logging.getLogger(__name__)

# Nobody is told that these scripts' work is recorded. What follows from it begins with a claim, which is waited for.
UNCONFIRMED = frozenset(
    {"generation", "heartbeat", "inspect", "look", "recall", "recover", "resend", "resize", "stage", "tick", "tidy"}
)
KEY, KEPT, LOST = "replica", b"kept", b"lost"  # what the fleet has lately found, for those who have yet to

_SLICE_MS = 500
_KEPT_MS = 30_000
_LOOK_SECONDS = 0.5
_PROBE_SECONDS = 2  # a replica that nobody asks says how far it is once a second
_DEMOTED = re.compile(r"UNBLOCKED|with (replica|slave) instances")
_PASSING = re.compile(r"\b(BUSY|MASTERDOWN|MISCONF) ")


class Moved(redis.ConnectionError):
    """The server that took the call is no longer the primary, so the call must be made again."""


class State(Enum):
    NONE = auto()
    AWAITED = auto()
    LOST = auto()


class Replicas:
    """What one process knows of the primary's replicas."""

    def __init__(self, open_link: Callable[[], Link], prefix: str, patience: float) -> None:
        self._open_link, self._patience = open_link, patience
        self._barrier, self._key = f"{prefix}barrier", prefix + KEY
        self.state = State.NONE
        self.due = 0.0 if patience else inf  # until this time on the monotonic clock, `confirm` has nothing to do
        self.is_refused = False
        self._may_ask_role = True
        self._probes: list[Link] = []  # at most one, which a thread takes out to use

    def confirm(self, link: Link) -> None:
        """Return once a replica has all that this link has done or seen, or when there is none to wait for."""
        try:
            if self.state is not State.AWAITED:
                self._look(link)
            if self.state is State.AWAITED and not _is_replicated(link, self._barrier):
                self._wait(link)
        except redis.ResponseError as error:
            if _DEMOTED.search(str(error)):
                self.state, self.due = State.NONE, 0.0
                raise Moved(str(error)) from None
            if not _is_refusal(error):
                raise
            if self.state is State.AWAITED:
                logger.warning("Redis refuses WAIT, so a failover to its replica can lose recorded work: %s", error)
            self.state, self.due, self.is_refused = State.NONE, inf, True

    def _look(self, link: Link) -> None:
        if self.state is State.NONE:
            asked = time.monotonic()
            found, *roles = _ask_each(link, [("GET", self._key), *[("ROLE",)] * self._may_ask_role])
            role = roles[0] if roles else None
            if isinstance(role, redis.ResponseError):
                if not _is_refusal(role):
                    raise role
                self._may_ask_role, role = False, None  # or Redis would log a refusal each time
            if found == KEPT or (role and role[0] == b"master" and role[2]):
                self.state, self.due = State.AWAITED, 0.0
                return
            if role:
                self.due = asked + _LOOK_SECONDS if self.state is State.NONE else self.due
                return
        if self._probe():
            if self.state is State.LOST:
                logger.warning("A replica of Redis is keeping up again")
                _mark(link, self._key, KEPT)
            self.state, self.due = State.AWAITED, 0.0

    def _probe(self) -> bool:
        """Whether a replica has got as far as the last probe. That needs no privilege, and only the first one waits."""
        is_first = not self.due
        if not is_first:
            self.due = time.monotonic() + _PROBE_SECONDS  # so that other threads go on meanwhile
        probe, replicas = self._take_probe(), 0
        try:
            replicas = _ask(probe, "WAIT", 0, 0) if probe else 0
        except (redis.ConnectionError, redis.TimeoutError):
            probe, is_first = None, True
        if not replicas:
            probe = probe or self._open_link()
            if is_first:
                replicas = _is_replicated(probe, self._barrier)
            _mark(probe, *((self._key, LOST) if self.state is State.LOST else (self._barrier,)))
            self._probes[:] = [probe]
        if self.state is not State.AWAITED:
            self.due = time.monotonic() + _PROBE_SECONDS
        return bool(replicas)

    def _take_probe(self) -> Link | None:
        with suppress(IndexError):
            if (probe := self._probes.pop()).pid == os.getpid():
                return probe
        return None

    def _wait(self, link: Link) -> None:
        """The replica is slow, or gone, or has taken over."""
        deadline, witness = time.monotonic() + self._patience - _SLICE_MS / 1000, f"{self._barrier}:{token_hex(8)}"
        while True:
            if _mark(link, witness) and self._is_missing_on_primary(witness):
                raise Moved("another server has become the primary")
            if self.state is not State.AWAITED:
                return
            if time.monotonic() >= deadline or _ask(link, "GET", self._key) == LOST:
                break
            if _ask(link, "WAIT", 1, _SLICE_MS):
                return
        self.state, self.due = State.LOST, time.monotonic() + _PROBE_SECONDS
        logger.warning(
            "Redis has lost its replica: none has confirmed a write within %g s. "
            "Work goes on without one, and until one keeps up a failover can lose recorded work",
            self._patience,
        )
        self._probe()

    def _is_missing_on_primary(self, key: str) -> bool:
        """An old primary can go on taking writes for a while, but a new connection leads to the new one."""
        with suppress(redis.RedisError):
            fresh = self._open_link()
            try:
                return not _ask(fresh, "EXISTS", key)
            finally:
                fresh.disconnect()
        return False


def _is_refusal(error: redis.ResponseError) -> bool:
    """Proxies and hosted servers each have their own words for one."""
    return not (isinstance(error, redis.exceptions.ClusterDownError) or _PASSING.search(str(error)))


def _ask(link: Link, *words: bytes | str | int) -> Any:
    link.send_command(*words, check_health=False)
    return link.read_response()


def _ask_each(link: Link, commands: list[tuple[bytes | str | int, ...]]) -> list[Any]:
    """In one round trip. An error takes the place of its command's answer."""
    link.send_packed_command(link.pack_commands(commands), check_health=False)
    answers = []
    for _ in commands:
        try:
            answers.append(link.read_response())
        except redis.ResponseError as error:
            answers.append(error)
    return answers


def marking(key: str, value: bytes = b"") -> tuple[bytes | str | int, ...]:
    return "SET", key, value, "PX", _KEPT_MS


def _mark(link: Link, key: str, value: bytes = b"") -> bool:
    """It fails if Redis is full, or if this user may only read."""
    return _ask_each(link, [marking(key, value)]) == [b"OK"]


def _is_replicated(link: Link, barrier: str) -> bool:
    """Since Redis 7.2, WAIT covers only what came before the link's own last write. A read or a repeated call has
    written nothing, so a write goes first."""
    _, replicas = _ask_each(link, [marking(barrier), ("WAIT", 1, _SLICE_MS)])
    if isinstance(replicas, redis.ResponseError):
        raise replicas
    return bool(replicas)
