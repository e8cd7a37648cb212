"""When a poll that waits asks Redis. Here the engine is a list, and the time between routine asks is long."""

import asyncio

import pytest

from orchestrator.engine.client import polling
from orchestrator.record import TaskQueue
from orchestrator.server import long_polls

QUEUE, LONG = TaskQueue("pack"), 600


class Store:
    def __init__(self):
        self.tasks, self.asked, self.polls = [], 0, long_polls.LongPolls()

    def poll(self, engine, queue, worker, count, is_noted):
        taken, self.tasks, self.asked = self.tasks[:count], self.tasks[count:], self.asked + 1
        return polling.Poll(taken, bool(self.tasks))

    def wait(self, seconds=LONG, has_gone=False):
        return asyncio.ensure_future(self.polls.poll(QUEUE, "w1", 1, seconds, lambda: asyncio.sleep(0, has_gone)))

    async def offer(self, *tasks):
        await asyncio.sleep(0)  # so that the polls are waiting
        self.tasks += tasks
        self.polls.tell(QUEUE)


@pytest.fixture
def store(monkeypatch):
    monkeypatch.setattr(long_polls, "_ASK_SECONDS", LONG)
    monkeypatch.setattr(long_polls, "current_engine", lambda: None)
    monkeypatch.setattr(polling, "poll", (made := Store()).poll)
    return made


def test_polls_of_a_queue_that_is_known_to_be_empty_ask_nothing(store):
    async def scenario():
        assert await store.wait(0) == []
        assert await asyncio.gather(*(store.wait(0.06) for _ in range(50))) == [[]] * 50

    asyncio.run(scenario())
    assert store.asked == 1


def test_news_wakes_as_many_polls_as_there_are_tasks_and_passes_over_one_that_has_gone(store):
    async def scenario():
        await store.wait(0)
        gone, *waiting = [store.wait(has_gone=not number) for number in range(6)]
        await store.offer("a", "b")
        assert await asyncio.gather(gone, *waiting[:2]) == [[], ["a"], ["b"]]
        assert not any(one.done() for one in waiting[2:])

    asyncio.run(scenario())
    assert store.asked == 3
