"""`await handle`."""

import asyncio
import threading
from decimal import Decimal

import pytest

import orchestrator
from tests.support.conductor import simple, wait, workflow
from tests.support.waiting import until

APPROVAL = workflow(wait("approve"), simple("echo", n="${workflow.input.n}"))


def watchers():
    return [thread for thread in threading.enumerate() if thread.name == "orchestrator-watcher"]


async def subscribed(fleet, count):
    await asyncio.to_thread(until, lambda: len(fleet.client.pubsub_channels("celery-task-meta-awaited-*")) == count)


def test_many_waits_share_one_thread_and_one_connection_and_leave_neither(fleet):
    runs = [fleet.start(APPROVAL, {"n": Decimal(n)}, task_id=f"awaited-{n}") for n in range(30)]

    async def serve():
        waits = asyncio.gather(*runs)
        await subscribed(fleet, 30)
        until(lambda: len(watchers()) == 1)  # that of an earlier test may yet have to end
        assert "30" in [client["sub"] for client in fleet.client.client_list("pubsub")]
        for run in runs:
            orchestrator.signal(run, "approve")
        return await waits, await runs[0]

    outputs, again = asyncio.run(serve())
    assert repr([*outputs, again]) == repr([{"n": Decimal(n)} for n in [*range(30), 0]])
    until(lambda: not watchers())


def test_a_wait_that_is_cancelled_leaves_the_run_and_its_other_waiters(fleet):
    run = fleet.start(APPROVAL, {"n": 1}, task_id="awaited-twice")

    async def serve():
        impatient, patient = asyncio.ensure_future(run), asyncio.ensure_future(run)
        await subscribed(fleet, 1)
        impatient.cancel()
        await asyncio.wait([impatient])
        orchestrator.signal(run, "approve")
        return await patient

    assert asyncio.run(serve()) == {"n": 1}


def test_a_wait_outlasts_redis_and_raises_what_get_would(bare_fleet):
    run = bare_fleet.use().start(APPROVAL, task_id="awaited-outage")

    async def serve():
        waiting = asyncio.ensure_future(run)
        await subscribed(bare_fleet, 1)
        bare_fleet.kill(bare_fleet.redis)
        bare_fleet.start_redis()
        orchestrator.cancel(run, "wrong batch")
        with pytest.raises(orchestrator.WorkflowFailed, match="wrong batch"):
            await waiting
        orchestrator.delete(run)
        with pytest.raises(orchestrator.NotFound, match="was deleted"):
            await run

    asyncio.run(serve())
