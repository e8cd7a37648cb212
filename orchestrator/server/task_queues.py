"""How many tasks wait for pollers, and who has polled."""

from typing import Annotated

from fastapi import Query, Response

from orchestrator.api import current_engine
from orchestrator.record import PollData, TaskQueue
from orchestrator.server import answers
from orchestrator.server.routing import new_router

router = new_router("/api/tasks/queue")

TaskType = Annotated[str, Query(alias="taskType")]


@router.get("/sizes")
def sizes(names: Annotated[list[str] | None, Query(alias="taskType")] = None) -> Response:
    """A name may have its domain in front, as `all` gives it."""
    offers = current_engine().offers
    filled = {str(queue): queue for queue in offers.queues()}
    return answers.json({name: offers.size(filled[name]) if name in filled else 0 for name in names or ()})


@router.get("/size")
def size(name: TaskType, domain: str = "") -> Response:
    return answers.json(current_engine().offers.size(TaskQueue(name, domain)))


@router.get("/all")
def all_sizes() -> Response:
    offers = current_engine().offers
    queues = sorted({*offers.queues(), *(poll.queue for poll in offers.poll_data())})
    return answers.json({str(queue): offers.size(queue) for queue in queues})


@router.get("/polldata")
def poll_data(name: TaskType) -> Response:
    return _shaped(current_engine().offers.poll_data(name))


@router.get("/polldata/all")
def all_poll_data() -> Response:
    return _shaped(current_engine().offers.poll_data())


def _shaped(polls: list[PollData]) -> Response:
    return answers.json(
        [
            {"queueName": queue.task, "domain": queue.domain or None, "workerId": worker, "lastPollTime": time}
            for queue, worker, time in polls
        ]
    )
