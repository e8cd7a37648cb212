"""Our keys as JSON, which any version of Redis can load. `python -m tests.stored.dumps` makes this format's dump."""

import json
import tempfile
from pathlib import Path

import orchestrator
from tests.support import graphs, serverless, twinit
from tests.support.conductor import defined, fan_out, fork, loop, simple, sub, wait, work, workflow
from tests.support.fleet import Fleet

FOLDER = Path(__file__).parent
_CENTURY_SECONDS = str(100 * 365 * 24 * 3600)


def save(client):
    readers = {
        b"string": lambda key: client.get(key).decode(),
        b"hash": lambda key: {field.decode(): value.decode() for field, value in sorted(client.hgetall(key).items())},
        b"zset": lambda key: {name.decode(): int(score) for name, score in client.zrange(key, 0, -1, withscores=True)},
    }
    keys = sorted([*client.scan_iter("orchestrator:*"), *client.scan_iter("celery-task-meta-*")])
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
            client.hset(key, mapping=value)
        else:
            (client.set if kind == "string" else client.zadd)(key, value)
        if content["ttl"] > 0:
            client.expire(key, content["ttl"])


def half_done():
    """In each, one task has ended and another is running when its worker is killed."""

    def steps(name):
        return {"key": f"{name}_first"}, {"key": f"{name}_held", "hold": "go"}

    first, held = steps("conductor")
    branches = fork([simple("work", "first", **first), sub("call", "stored_child", **held)], wait("approval"))
    yield "conductor", workflow(loop("loop", branches, items=[1]), fan_out("echo", [1, 2]), name="stored")
    first, held = (serverless.call("work", **step) for step in steps("serverless"))
    guarded = {"try": serverless.tasks(held=held), "catch": {}}
    yield "serverless", serverless.specification(both=serverless.fork(first=first, guarded=guarded))
    first, held = (serverless.activity("work", step) for step in steps("zigflow"))
    yield "zigflow", serverless.zigflow(first=first, both=serverless.fork(held=held))
    first, held = (twinit.script(step["key"], "work", **step) for step in steps("twinit"))
    yield "twinit", twinit.workflow(twinit.fork("both", [first], [held]), twinit.script("last", "echo", done=True))
    first, held = (graphs.node(step["key"], "work", "join", **step) for step in steps("parallelfork"))
    lanes = graphs.fork("fork", f"{first['node_id']} {held['node_id']}")
    yield "parallelfork", graphs.graph(lanes, first, held, graphs.join("join", "last"), graphs.echo("last", done=True))


def make(fleet):
    worker = fleet.start_worker()
    held = simple("work", key="${workflow.input.key}", hold="${workflow.input.hold}")
    orchestrator.register(workflow(held, name="stored_child"), {"name": "echo", "retryCount": 1})
    finished = fleet.finish(fleet.start(workflow(work("a"), fan_out("echo", [1, 2])), task_id="finished"))
    fleet.finish(
        fleet.start(
            workflow(
                fork(
                    work("paid"),
                    defined(work("slow", hold="go"), timeoutSeconds=2, timeoutPolicy="RETRY"),
                    failFast=False,
                )
            ),
            task_id="failed",
        )
    )
    for name, definition in half_done():
        fleet.start(definition, task_id=name)
        fleet.await_starts(f"{name}_held")
        first = {"conductor": "first__1", "serverless": "first", "zigflow": "first"}.get(name, f"{name}_first")
        fleet.await_status(name, first, "COMPLETED")
    fleet.kill(worker)
    keys = save(fleet.client)
    path = FOLDER / f"format-{keys['orchestrator:format']['value']}.json"
    with path.open("x") as file:  # the dump of a released format is never made again
        json.dump({"finished": finished, "keys": keys}, file, indent=1)


if __name__ == "__main__":
    env = {"ORCHESTRATOR_RETENTION_SECONDS": _CENTURY_SECONDS}
    with tempfile.TemporaryDirectory() as folder, Fleet(Path(folder), env=env) as fleet:
        make(fleet)
