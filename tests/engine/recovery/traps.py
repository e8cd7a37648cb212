"""Kills the process that imports this at a chosen moment of a run, once.

A run with the id `<moment>-<n>` springs its trap the nth time that any process reaches that moment for it.
"""

import os
import re
import signal

from celery import signals

from orchestrator.engine.execution import batching
from orchestrator.store import shortcut
from orchestrator.store.transitions import Transitions
from tests.support.tasks import count_call, log

_TRAP = re.compile(r"(.+)-(\d+)")

assert batching._QUICK_SECONDS
batching._QUICK_SECONDS = 0  # every step has a message however many runs are waiting, and so every moment comes


def reach(moment, run):
    trap = _TRAP.fullmatch(run or "")
    if trap and trap[1] == moment and count_call(run) == int(trap[2]):
        log("sprung", run)
        os.kill(os.getpid(), signal.SIGKILL)


def _call(self, script, request, payloads=(), result=None, *, stock=Transitions.call):
    named = request.get("run") if isinstance(request, dict) else request.run
    reach(f"before-{script}", named)
    reply = stock(self, script, request, payloads, result)
    for run in {named, *(send.run for send in reply.sends)}:
        reach(f"after-{script}", run)
    return reply


def _shortcut(connection, lane, *step, stock=shortcut.commit):
    if taken := stock(connection, lane, *step):
        reach("after-commit", lane.run)
    return taken


Transitions.call, shortcut.commit = _call, _shortcut


@signals.after_task_publish.connect
def _published(headers, **_):
    reach("after-publish", headers["root_id"])
