"""What 100,000 branches cost, whether long runs cost more per step, and how much one Redis can carry."""

import time
from contextlib import contextmanager

import orchestrator
from benchmarks.memory import peak_megabytes
from benchmarks.sides import Ours, noops, running, timed
from tests.support.conductor import fan_out, loop, simple, workflow
from tests.support.waiting import until

WIDTH = 100_000


@contextmanager
def slowest_call(client, found, name):
    client.config_set("slowlog-log-slower-than", 500)
    client.config_set("slowlog-max-len", 100_000)
    client.slowlog_reset()
    yield
    found[name] = max((entry["duration"] for entry in client.slowlog_get(100_000)), default=500) / 1000


def wide():
    with running(Ours) as side:
        client, slowest = side.fleet.client, {}
        tenth = timed(lambda: [side.fork("noop", noops(WIDTH // 10))])
        before, runs = client.info("memory")["used_memory"], []
        with slowest_call(client, slowest, "running"):
            whole = timed(lambda: runs.append(side.fork("noop", noops(WIDTH))) or runs, {"size": WIDTH})
        yield f"{WIDTH:,} branches: {whole:.1f} s, {whole / tenth:.1f}x the time of a tenth"
        yield f"Redis per branch, with payloads: {(client.info('memory')['used_memory'] - before) / WIDTH:.0f} bytes"
        with slowest_call(client, slowest, "showing"):
            orchestrator.get_run(runs[0].id)
        with slowest_call(client, slowest, "expiring"):
            client.zadd("orchestrator:ended", {runs[0].id: 0})
            until(lambda: not client.exists(f"orchestrator:run:{runs[0].id}"))
        # Branches that wait hold no slot, so all of them are under way at once: the worst case for both.
        waiting = side.fleet.start(workflow(fan_out("WAIT")), {"items": [{"duration": "1h"}] * WIDTH})
        for operation, timers in ((None, WIDTH), (orchestrator.cancel, 0), (orchestrator.retry, WIDTH)):
            with slowest_call(client, slowest, operation.__name__ if operation else "waiting"):
                operation and operation(waiting.id)
                until(lambda timers=timers: client.zcard("orchestrator:timers") == timers, timeout=600)
        yield "slowest Redis call: " + ", ".join(f"{name} {ms:.0f} ms" for name, ms in slowest.items())
        yield f"largest worker process: {peak_megabytes(side.worker):.0f} MB"


def fairness():
    with running(Ours) as side:
        side.fork("nap", [{"seconds": 0.02}] * 2000)
        time.sleep(1)
        yield f"a small run beside a 20 s batch, at worst: {max(timed(lambda: [side.small()]) for _ in range(9)):.2f} s"


def growth():
    child = workflow(simple("noop", "first"), simple("noop", "second"), name="two_steps")
    passes = loop("loop", simple("noop", i="${loop.output.loopIndex}"), items="${workflow.input.items}")
    shapes = {
        "two-step sub-workflows": (10_000, lambda size: workflow(fan_out(workflow="two_steps"), simple("noop"))),
        "steps of a chain": (5000, lambda size: workflow([simple("noop", f"s{i}", i=i) for i in range(size)])),
        "passes of a loop": (10_000, lambda size: workflow(passes)),
    }
    with running(Ours) as side:

        def each(definition, size):
            orchestrator.register(child, definition)
            return min(timed(lambda: [side.fleet.start("test", {"items": noops(size)})]) for _ in range(3)) / size * 1e6

        for name, (size, make) in shapes.items():
            small, large = each(make(size // 10), size // 10), each(make(size), size)
            yield f"{name}: {small:.0f} µs each of {size // 10:,}, {large:.0f} µs each of {size:,}"


def capacity():
    def redis_seconds(client):
        cpu = client.info("cpu")
        return cpu["used_cpu_sys"] + cpu["used_cpu_user"]

    def idle_percent(client):
        before = redis_seconds(client)
        time.sleep(25)
        return (redis_seconds(client) - before) / 25 * 100

    with running(Ours) as side:
        client = side.fleet.client
        for name, steps, start in (
            ("in a wide fork", 20_000, lambda: [side.fork("noop", noops(20_000))]),
            ("in small workflows", 5 * 400, lambda: [side.small() for _ in range(400)]),
        ):
            before = redis_seconds(client)
            timed(start)
            yield f"Redis CPU per step {name}: {(redis_seconds(client) - before) / steps * 1e6:.0f} µs"
        until(lambda: not client.exists("orchestrator:packing"), timeout=120)  # which is not idling
        with_worker = idle_percent(client)
        side.fleet.kill(side.worker)
        yield f"Redis CPU with an idle worker: {with_worker:.2f}% of a core, and {idle_percent(client):.2f}% with none"
    with running(Ours, "threads", 50) as side:
        for workers in (1, 2, 4):
            while len(side.fleet.app.orchestrator.workers.live()) < workers:
                side.fleet.start_worker("threads", 50, include="benchmarks.tasks")
            time.sleep(1)  # for the others to see them
            steps = 2500 * workers
            seconds = timed(lambda steps=steps: [side.fork("nap", [{"seconds": 0.1}] * steps)])
            yield f"{workers} x 50 slots on tasks of 0.1 s: {steps / seconds:,.0f} of {workers * 500:,} steps/s"
