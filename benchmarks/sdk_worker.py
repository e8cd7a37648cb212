"""A worker of Conductor's own SDK, for the server at CONDUCTOR_SERVER_URL."""

from conductor.client.automator.task_handler import TaskHandler
from conductor.client.configuration.configuration import Configuration
from conductor.client.worker.worker_task import worker_task


@worker_task(task_definition_name="polled_noop", thread_count=8)
def noop(i: int) -> dict:
    return {"i": i}


if __name__ == "__main__":
    with TaskHandler(configuration=Configuration()) as handler:
        handler.start_processes()
        handler.join_processes()
