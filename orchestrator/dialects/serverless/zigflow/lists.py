"""The named `do` lists of a file. Each is a workflow for `switch` and `run` to call; its entry is its pointer."""

from collections.abc import Iterator
from typing import NamedTuple

from orchestrator.dialects.serverless import models
from orchestrator.dialects.serverless.builder import pointer_to
from orchestrator.dialects.serverless.expressions import Path
from orchestrator.values import Json

_INNER_LISTS = (("do",), ("try",), ("catch", "do"), ("fork", "branches"))


class Named(NamedTuple):
    name: str
    path: Path
    written: Json

    @property
    def entry(self) -> str:
        return pointer_to(self.path)


def at(value: Json, path: tuple[str, ...]) -> Json:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _tasks(tasks: Json, path: Path) -> Iterator[Named]:
    for index, item in enumerate(tasks if isinstance(tasks, list) else ()):
        if isinstance(item, dict) and len(item) == 1:
            yield from (Named(name, (*path, index, name), written) for name, written in item.items())


def within(holder: Json, path: Path = ()) -> Iterator[Named]:
    """At any depth. A fork's branch is not one, though it may hold some."""
    for keys in _INNER_LISTS:
        for task in _tasks(at(holder, keys), (*path, *keys)):
            if models.kind_of(task.written) == "do" and "fork" not in keys:
                yield task
            yield from within(task.written, task.path)


def entries(document: Json) -> list[str]:
    """A top level of nothing but lists is that many workflows. The one that the header names comes first."""
    listed = at(document, ("do",))
    tasks = list(_tasks(listed, ("do",)))
    if not tasks or len(tasks) < len(listed) or any(models.kind_of(task.written) != "do" for task in tasks):
        return [""]
    name = at(document, ("document", "workflowType")) or at(document, ("document", "name"))
    return [task.entry for task in sorted(tasks, key=lambda task: task.name != name)]
