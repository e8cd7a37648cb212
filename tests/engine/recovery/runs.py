"""The run that most of these tests disturb, and what must be true of it afterwards."""

from collections import Counter

from tests.support.conductor import fan_out, simple, work, workflow
from tests.support.fleet import QUICK
from tests.support.waiting import until

POOLS = ("prefork", "threads", "gevent")
LEASE = int(QUICK["ORCHESTRATOR_LEASE_SECONDS"])


def start_batch(fleet, width, item=None, *, name="item", task_id=None, **policy):
    """A fork of `work` tasks with the keys `<name><index>`, and then the step `<name>-after`."""
    steps = fan_out("work", **policy), work(f"{name}-after"), simple("count", parts="${fan_join.output}")
    items = [{"key": f"{name}{index}", **(item or {})} for index in range(width)]
    return fleet.start(workflow(*steps), {"items": items}, task_id=task_id)


def once_each(width, name="item"):
    return Counter([f"{name}-after", *(f"{name}{index}" for index in range(width))])


def finish_batch(fleet, run, width):
    """Check that the batch ends right, and return the keys that ran more than once."""
    assert run.get(timeout=60) == {"count": width}
    await_quiet(fleet)
    starts = fleet.starts()
    assert starts.keys() == once_each(width).keys()
    assert starts["item-after"] == 1
    return starts - once_each(width)


def await_count(fleet, count):
    until(lambda: fleet.starts().total() >= count, what=f"{count} tasks to start")


def await_quiet(fleet):
    """Until no message is queued and no step is claimed, so that any wrong repeat has shown itself."""
    until(lambda: not fleet.client.llen("celery") and not fleet.client.keys("orchestrator:claims:*"), what="quiet")


def await_redis_time(fleet, seconds):
    """For showing that something does not happen."""
    end = redis_time(fleet) + seconds
    until(lambda: redis_time(fleet) > end)


def redis_time(fleet):
    seconds, microseconds = fleet.client.time()
    return seconds + microseconds / 1e6


def keys_on(fleet, worker):
    """The keys of the tasks that a worker has started and not ended."""
    ended = {(call["key"], call["pid"]) for call in fleet.calls("end")}
    mine = [call for call in fleet.calls() if call.get("worker") == worker.name]
    return Counter(call["key"] for call in mine if (call["key"], call["pid"]) not in ended)
