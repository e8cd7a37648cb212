"""Celery's Redis result backend, taught to gather the branches of our forks. Other tasks see the stock one."""

from collections.abc import Callable
from typing import Any

from celery.backends.redis import RedisBackend

from orchestrator.store.format.ids import SEPARATOR, is_message

TASK_PREFIX = "orchestrator."
GROUP_SUFFIX = f"{SEPARATOR}fork"


def _is_ours(request: Any) -> bool:
    return str(getattr(request, "task", "")).startswith(TASK_PREFIX)


def defer_join(request: Any, publish: Callable[[], None]) -> None:
    """Have the backend publish the JOIN that this chord member's commit has made due."""
    request.publish_join = publish


class WorkflowBackend(RedisBackend):
    """A fork's size and count are part of the transitions that open it and end its branches, so the stock chord
    bookkeeping is skipped for it, and a run's result is written by the transition that ends the run."""

    def on_chord_part_return(self, request: Any, state: str, result: Any, **options: Any) -> None:
        """Celery calls this as a chord's member returns. Of ours it counts none, and sends the JOIN if that is due."""
        if not _is_ours(request):
            super().on_chord_part_return(request, state, result, **options)
        elif publish := getattr(request, "publish_join", None):
            publish()

    def set_chord_size(self, group_id: str, chord_size: int) -> None:
        if not group_id.endswith(GROUP_SUFFIX):
            super().set_chord_size(group_id, chord_size)

    def add_pending_result(self, result: Any, *args: Any, **options: Any) -> Any:
        # No result is ever stored for a step's message, so none is subscribed to.
        return result if is_message(result.id) else super().add_pending_result(result, *args, **options)

    def forget(self, task_id: str) -> None:
        """A run that has ended is erased with its result. One that is under way has no result, and is left whole."""
        engine = self.app.orchestrator
        if self.client.exists(f"{engine.connection.prefix}run:{task_id}"):
            engine.store.delete(str(task_id))
        super().forget(task_id)

    def store_result(self, task_id: str, result: Any, *args: Any, **options: Any) -> Any:
        return result if _is_ours(options.get("request")) else super().store_result(task_id, result, *args, **options)
