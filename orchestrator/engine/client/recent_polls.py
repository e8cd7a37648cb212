"""The lanes that this process has just given to pollers, so that a quick task's result is committed with no look
first. It is only a guess at what Redis has: a lane that has moved since refuses the commit."""

import threading
import time
from collections import OrderedDict
from typing import NamedTuple

from orchestrator.engine.interpreter.lane import ActiveLane
from orchestrator.store.requests import Claimed

_KEPT_SECONDS = 1
_LARGEST_BYTES = 16 * 1024


class RecentPoll(NamedTuple):
    claimed: Claimed
    lane: ActiveLane
    expires: float


_lock = threading.Lock()
_by_task_id: OrderedDict[str, RecentPoll] = OrderedDict()


def add(task_id: str, claimed: Claimed, lane: ActiveLane) -> None:
    now = time.monotonic()
    with _lock:
        while _by_task_id and next(iter(_by_task_id.values())).expires < now:
            _by_task_id.popitem(last=False)
        _by_task_id.pop(task_id, None)
        if sum(map(len, claimed.payloads)) <= _LARGEST_BYTES:
            _by_task_id[task_id] = RecentPoll(claimed, lane, now + _KEPT_SECONDS)


def take(task_id: str) -> RecentPoll | None:
    with _lock:
        found = _by_task_id.pop(task_id, None)
    return found if found and found.expires > time.monotonic() else None
