"""Ordinary Celery tasks for the tests. They log to files, which outlive any worker and any Redis."""

import json
import os
import signal
import time
from pathlib import Path

from celery import shared_task, signature

import orchestrator


def folder():
    return Path(os.environ["TEST_FOLDER"])


def log(kind, key, **details):
    line = json.dumps({"kind": kind, "key": key, "at": time.time(), "pid": os.getpid(), **details})
    with (folder() / "calls.jsonl").open("a") as file:
        file.write(line + "\n")


def count_call(key):
    """How many times this has been called with the key, this time included."""
    with (folder() / f"count-{key.encode().hex()}").open("ab") as file:
        file.write(b".")
        return file.tell()


@shared_task(name="echo")
def echo(**given):
    return given


@shared_task(name="count")
def count(parts):
    return {"count": len(parts)}


@shared_task(name="become", bind=True)
def become(self, *given):
    """Replace itself with the canvas that is its last argument."""
    return self.replace(signature(given[-1]))


@shared_task(name="boom")
def boom(message="boom"):
    raise RuntimeError(message)


@shared_task(name="work", bind=True)
def work(self, key, seconds=0, fail=0, hold=None):
    """Log a start, wait for `fleet.release(hold)` and then `seconds`, log an end, and fail the first `fail` times."""
    log("start", key, id=self.request.id, worker=self.request.hostname)
    while hold and not any((folder() / f"released-{name}").exists() for name in (hold, "all")):
        time.sleep(0.01)
    time.sleep(seconds)
    log("end", key)
    if fail and count_call(key) <= fail:
        raise RuntimeError(f"{key} declined")
    return {"key": key}


@shared_task(name="log_result")
def log_result(result):
    log("undone", "", result=result)


@shared_task(name="work_and_become", bind=True)
def work_and_become(self, canvas, **inputs):
    work(**inputs)
    return self.replace(signature(canvas))


@shared_task(name="until_cancelled")
def until_cancelled(key):
    log("start", key)
    while not orchestrator.is_cancelled():
        time.sleep(0.01)
    log("end", key)
    return {"noticed": True}


@shared_task(name="die")
def die(key):
    log("start", key)
    os.kill(os.getpid(), signal.SIGKILL)
