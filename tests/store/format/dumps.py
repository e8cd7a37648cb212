"""Our keys as JSON, which any version of Redis can load.

`python -m tests.store.format.dumps [FILE]` makes this format's dump, of the runs in `runs.py`.
"""

import json
import sys
import tempfile
from collections import Counter
from pathlib import Path

import orchestrator
from tests.store.format import runs
from tests.support.fleet import Fleet
from tests.support.waiting import until

FOLDER = Path(__file__).parent
RELEASED_FORMAT = 1  # raise it with a release; dumps up to this format are never made again
KEEPING = {"ORCHESTRATOR_RETENTION_SECONDS": str(100 * 365 * 24 * 3600)}  # for a worker, however old the dump
_SLOTS = 32


def _text(value):
    """A packed run is not UTF-8."""
    return value.decode(errors="surrogateescape")


def save(client, *patterns):
    readers = {
        b"string": lambda key: client.get(key).decode(),
        b"hash": lambda key: {field.decode(): _text(value) for field, value in sorted(client.hgetall(key).items())},
        b"set": lambda key: sorted(member.decode() for member in client.smembers(key)),
        b"zset": lambda key: {name.decode(): int(score) for name, score in client.zrange(key, 0, -1, withscores=True)},
    }
    keys = sorted(key for one in patterns or ("orchestrator:*", "celery-task-meta-*") for key in client.scan_iter(one))
    return {
        key.decode(): {
            "type": client.type(key).decode(),
            "ttl": client.ttl(key),
            "value": readers[client.type(key)](key),
        }
        for key in keys
    }


def load(client, dump):
    for key, content in dump.items():
        kind, value = content["type"], content["value"]
        if kind == "hash":
            client.hset(key, mapping={field: text.encode(errors="surrogateescape") for field, text in value.items()})
        elif kind == "set":
            client.sadd(key, *value)
        else:
            (client.set if kind == "string" else client.zadd)(key, value)
        if content["ttl"] > 0:
            client.expire(key, content["ttl"])


def summary(record):
    """What a later release must still show of a run."""
    tasks = [
        f"{task['referenceTaskName']} {task['status']} {json.dumps(task['outputData'])}" for task in record["tasks"]
    ]
    return {key: record.get(key) for key in ("status", "output", "startTime", "endTime")} | {"tasks": tasks}


def _begin(fleet, names):
    for name in names:
        run = runs.RUNS[name]
        options = dict(run.options)
        keywords = {"correlation_id": options.pop("correlation_id", None)}
        orchestrator.start_workflow.apply_async((run.definition,), keywords, task_id=name, **options)
        for action in run.before:
            action(fleet, name)


def _summaries(fleet):
    for name in runs.RUNS:
        try:
            yield name, summary(fleet.record(name))
        except Exception as error:  # a release may store what it cannot read
            print(f"{name} cannot be read: {error!r}")
            yield name, None


def make(fleet):
    stopping = fleet.use().start_worker()
    orchestrator.register(*runs.REGISTERED)
    _begin(fleet, runs.FIRST)
    stopping.terminate()
    until(lambda: "Warm shutdown" in stopping.log.read_text())
    worker = fleet.start_worker("threads", _SLOTS)
    _begin(fleet, [name for name in runs.RUNS if name not in runs.FIRST | runs.LAST])
    until(lambda: len(fleet.calls()) - len(fleet.calls("end")) == _SLOTS + 1, what="every slot to hold a task")
    fleet.kill(worker)
    fleet.release("limit")
    stopping.wait(30)
    _begin(fleet, runs.LAST)
    ended = Counter(call["key"] for call in fleet.calls("end"))
    assert "delayed" not in fleet.starts() and "limit_granted" not in ended, "the runs have gone too far; try again"
    return {"keys": save(fleet.client), "calls": ended, "runs": dict(_summaries(fleet))}


def write(dump, path=None):
    number = int(dump["keys"]["orchestrator:format"]["value"])
    path = path or FOLDER / f"format-{number}.json"
    if path.exists() and int(json.loads(path.read_text())["keys"]["orchestrator:format"]["value"]) <= RELEASED_FORMAT:
        raise FileExistsError(f"{path} is of a released format, and is never made again")
    path.write_text(json.dumps(dump, indent=1) + "\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, Fleet(Path(folder), env=KEEPING) as fleet:
        write(make(fleet), *map(Path, sys.argv[1:]))
